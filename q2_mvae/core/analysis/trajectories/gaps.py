"""The groups' mean courses, when they are furthest apart, and the features behind that."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from q2_mvae.core.model import Parameters

from .curves import Curve, smooth_course
from .schedule import Schedule

_MOST_KNOTS = 8
_MOST_STAGES = 60
_Z_90 = 1.645


class GroupCourses:
    """With no groups, all the subjects are one."""

    def __init__(self, schedule: Schedule) -> None:
        stages, groups = schedule.stages, schedule.groups[schedule.subjects]
        distinct = np.unique(stages)
        spaced = np.linspace(0, len(distinct) - 1, min(len(distinct), _MOST_STAGES))
        self.stages = distinct[np.rint(spaced).astype(int)]
        self.members = [groups == code for code in range(len(schedule.group_names))]
        self.members = self.members or [np.ones(len(stages), bool)]
        self._courses = [
            smooth_course(stages[rows], schedule.subjects[rows], _MOST_KNOTS)
            for rows in self.members
        ]
        self._sampled = [
            (stages[rows].min() <= self.stages) & (self.stages <= stages[rows].max())
            for rows in self.members
        ]

    def curves(self, points: np.ndarray) -> list[Curve]:
        """At `stages`, with gaps before a group's first sample and after its last."""
        curves = []
        for course, rows, sampled in zip(self._courses, self.members, self._sampled, strict=True):
            curve = course.curve(points[rows], self.stages)
            curves.append(Curve._make(np.where(sampled[:, None], part, np.nan) for part in curve))
        return curves


class Gap(NamedTuple):
    first: int  # a group
    second: int
    differences: np.ndarray  # stages x axes: the second's curve less the first's
    distances: np.ndarray  # by stage, less what the curves' errors add

    @property
    def widest(self) -> int:
        return int(np.nanargmax(self.distances))


def gaps_between(curves: list[Curve]) -> list[Gap]:
    """For each two groups that were sampled at some common time. One is set against its start."""
    pairs = list(combinations(range(len(curves)), 2))
    ends = [(curves[first], curves[second]) for first, second in pairs]
    if not pairs:
        pairs, ends = [(0, 0)], [(Curve._make(part[:1] for part in curves[0]), curves[0])]
    gaps = []
    for pair, (first, second) in zip(pairs, ends, strict=True):
        differences = second.values - first.values
        squares = (differences**2 - first.variances - second.variances).sum(1)
        if not np.isnan(squares).all():
            gaps.append(Gap(*pair, differences, np.sqrt(squares.clip(min=0))))
    return gaps


def features_behind(
    difference: np.ndarray, parameters: Parameters, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features that most surely change with a difference in coordinates, and their changes."""
    changes = parameters.axes @ difference
    in_sds = difference / parameters.scales.clip(min=1e-12)
    sure = abs(changes) - _Z_90 * np.sqrt(parameters.loading_variances @ in_sds**2)
    top = np.argsort(-sure, kind="stable")[:count]
    top = top[sure[top] > 0]
    return top, changes[top]
