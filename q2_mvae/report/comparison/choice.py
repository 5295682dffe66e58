"""Which model is best for one purpose, and how sure that is."""

from typing import NamedTuple

import numpy as np

from q2_mvae.report.page import Finding

_STANDARD_ERRORS = 2


class Choice(NamedTuple):
    purpose: str
    winner: str | None  # None: no lead is clear
    finding: Finding


def choose(
    purpose: str, measure: str, scores: dict[str, np.ndarray], units: str, higher_is_better: bool
) -> list[Choice]:
    """Compare the best two. Each model has a score for each of the same independent `units`."""
    if len(scores) < 2 or len(next(iter(scores.values()))) < 2:
        return []
    best, second, *_ = sorted(
        scores, key=lambda name: scores[name].mean(), reverse=higher_is_better
    )
    gaps = scores[best] - scores[second]
    gap, error = abs(gaps.mean()), gaps.std(ddof=1) / len(gaps) ** 0.5
    detail = (
        f"{measure} ({'higher' if higher_is_better else 'lower'} is better): model "
        f"{number_of(best)} leads model {number_of(second)} by {gap:.2g}, with a standard error of "
        f"{error:.2g} over the {units}."
    )
    if gap <= _STANDARD_ERRORS * error:
        return [Choice(purpose, None, Finding(f"To {purpose}, no model is clearly best.", detail))]
    return [Choice(purpose, best, Finding(f"To {purpose}, use model {best}.", detail))]


def number_of(name: str) -> str:
    return name.partition(":")[0]


def in_a_sentence(choices: list[Choice], n_models: int) -> str:
    if n_models == 1:
        return "Here is how the model scores, beside what you would get with no model."
    wins: dict[str, list[str]] = {}
    for choice in choices:
        if choice.winner:
            wins.setdefault(number_of(choice.winner), []).append(choice.purpose)
    advice = [f"model {number} to {' and to '.join(uses)}" for number, uses in wins.items()]
    return (
        f"Use {'; and '.join(advice)}."
        if advice
        else "This table shows no model to be clearly best."
    )
