"""From coordinates and a schedule to the subjects' places, and the tests between their groups."""

from dataclasses import dataclass

import numpy as np

from q2_mvae.core.analysis.community import compare_communities
from q2_mvae.core.analysis.contrast import LEAST_SUBJECTS, Contrast
from q2_mvae.core.data.columns import averaging, summing, varies_within

from .curves import MeanCourse, knots_needed, smooth_course
from .schedule import NO_GROUP, Schedule
from .smoothing import shapes_at, whole_courses

_SMOOTH_KNOTS = 6
_LEAST_SPREAD = 1e-6  # an axis may be empty


@dataclass(frozen=True)
class Trajectories:
    schedule: Schedule
    points: np.ndarray  # of the schedule's samples
    places: np.ndarray  # of the subjects, on their principal axes
    tests: dict[str, float]  # p for level and for shape, or NaN if too few subjects can tell

    @property
    def variances(self) -> np.ndarray:
        return np.asarray(np.mean(self.places**2, axis=0))

    @property
    def shares(self) -> np.ndarray:
        return np.asarray(self.variances / (self.variances.sum() or 1))


def follow_subjects(
    points: np.ndarray, sds: np.ndarray, schedule: Schedule, random_seed: int
) -> Trajectories:
    points, sds, stages = points[schedule.rows], sds[schedule.rows], schedule.stages
    residuals = smooth_course(stages, schedule.subjects, _SMOOTH_KNOTS).residuals(points)
    # Each axis counts by the root of its spread, or the first would drown what sets groups apart.
    weights = residuals.std(0).clip(min=_LEAST_SPREAD) ** -0.5
    courses = whole_courses(residuals * weights, (sds * weights) ** 2, stages, schedule.subjects)
    tests = compare_groups(points * weights, schedule, random_seed) if schedule.group_names else {}
    return Trajectories(schedule, points, _on_principal_axes(courses), tests)


def _on_principal_axes(rows: np.ndarray) -> np.ndarray:
    left, scales, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    places = (left * scales)[:, : max((scales > 1e-6 * scales[0]).sum(), 1)]
    return np.asarray(places * np.where((places**3).sum(0) < 0, -1, 1))


def compare_groups(points: np.ndarray, schedule: Schedule, random_seed: int) -> dict[str, float]:
    """Each subject is judged against the others at its own times, and then subjects are shuffled.

    Its level is its mean departure from the common course. Its shape is how the departures change.
    """
    generator, grouped = np.random.default_rng(random_seed), schedule.groups != NO_GROUP
    followed = grouped & varies_within(schedule.subjects, schedule.times)
    knots, tests = knots_needed(points, schedule.stages, schedule.subjects), {}
    for name, chosen, within in [("level", grouped, False), ("shape", followed, True)]:
        sizes = np.bincount(schedule.groups[chosen], minlength=len(schedule.group_names))
        if sizes.min() < LEAST_SUBJECTS:
            tests[name] = np.nan
            continue
        rows = np.flatnonzero(chosen[schedule.subjects])
        stages, subjects = schedule.stages[rows], np.cumsum(chosen)[schedule.subjects[rows]] - 1
        course = MeanCourse(stages, subjects, knots, within)
        departures = course.residuals(points[rows])
        scores = [averaging(subjects) @ departures]
        if within:
            shapes = shapes_at(stages).T[1:]
            scores = [summing(subjects) @ (departures * shape[:, None]) for shape in shapes]
        terms = np.eye(len(sizes))[schedule.groups[chosen], 1:]
        each = np.arange(len(terms))
        contrast = Contrast("the groups", each, terms, terms[:, :0], each)
        tests[name] = compare_communities(np.hstack(scores), contrast, generator).p
    return tests
