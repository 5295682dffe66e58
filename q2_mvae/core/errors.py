"""Errors whose remedy depends on the interface that the user called."""

from enum import Enum, auto


class Remedy(Enum):
    TRANSPOSE = auto()
    FILTER_SAMPLES = auto()
    LEARN_LEVELS = auto()
    MARK_COLUMN_TYPE = auto()


class InputError(ValueError):
    """The message suits any interface. One that has a command for the `remedy` adds it."""

    def __init__(self, message: str, remedy: Remedy | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


def mismatch(problem: str, advice: str, seems_transposed: bool) -> InputError:
    """For IDs that do not meet, which is often because a table is the wrong way round."""
    if seems_transposed:
        swapped = "The table seems to have samples and features swapped: transpose it."
        return InputError(f"{problem} {swapped}", Remedy.TRANSPOSE)
    return InputError(f"{problem} {advice}")
