"""The stopping rule that every fit shares, and the record of how a fit went."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, pstdev

Progress = Callable[[int, float], None]  # told each epoch's number and loss

TOLERANCE = 1e-4
_NEGLIGIBLE_LOSS = 1e-2  # lets a perfect fit settle
_STANDARD_ERRORS = 5  # generous, since the best of many noisy windows is low by chance
_ROUGH_EPOCHS = 2  # a stage's first losses rest on variances that are still guesses


@dataclass
class Monitor:
    """A stage of a fit has settled when its loss stops moving by a set share of itself.

    Losses are means over samples and never negative, so the share means the same on any table.
    """

    max_epochs: int
    progress: Progress | None = None
    trace: list[float] = field(default_factory=list)
    stage_start: int = 0

    @property
    def exhausted(self) -> bool:
        return len(self.trace) >= self.max_epochs

    @property
    def stage(self) -> list[float]:
        return self.trace[self.stage_start :]

    def record(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The fit diverged in epoch {len(self.trace) + 1}. This is a fault in q2-mvae: "
                "please report it. Another random_seed may avoid it."
            )
        self.trace.append(loss)
        if self.progress:
            self.progress(len(self.trace), loss)

    def gain(self, window: int = 1) -> float:
        """The share by which the last `window` epochs improved on as many before them."""
        stage = self.stage
        if len(stage) < 2 * window:
            return math.inf
        before, now = sum(stage[-2 * window : -window]), sum(stage[-window:])
        return (before - now) / (abs(now) + _NEGLIGIBLE_LOSS * window)

    def has_risen(self, window: int, tolerance: float) -> bool:
        """Whether the last `window` epochs are worse than the fit's best, beyond their noise."""
        ends = range(window, len(self.trace) + 1)
        means = [fmean(self.trace[end - window : end]) for end in ends]
        jumps = [now - before for before, now in pairwise(self.trace[-window - 1 :])]
        standard_error = pstdev(jumps) / math.sqrt(2 * window)
        allowed = min(means) + _STANDARD_ERRORS * standard_error
        return means[-1] > allowed + tolerance * (allowed + _NEGLIGIBLE_LOSS)

    def is_settled(self, tolerance: float = TOLERANCE) -> bool:
        return abs(self.gain()) <= tolerance

    def damping(self) -> float:
        """A step length that halves each time the loss has risen, which ends any oscillation."""
        stage = self.stage[_ROUGH_EPOCHS:]
        return 0.5 ** sum(now > before for before, now in pairwise(stage))

    def next_stage(self) -> None:
        """The model or the step size has changed, so earlier losses no longer compare."""
        self.stage_start = len(self.trace)
