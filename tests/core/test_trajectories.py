import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from q2_mvae.core.analysis.distances import distances_between
from q2_mvae.core.analysis.trajectories.analysis import compare_groups, follow_subjects
from q2_mvae.core.analysis.trajectories.curves import MeanCourse
from q2_mvae.core.analysis.trajectories.schedule import read_schedule
from q2_mvae.core.analysis.trajectories.smoothing import _Subjects, shapes_at


def schedule_of(subjects, times, groups=None):
    ids = np.arange(len(times)).astype(str).astype(object)
    columns = {
        "who": subjects * 1.0,
        "when": times,
        "group": subjects if groups is None else groups,
    }
    metadata = {
        name: dict(zip(ids, np.asarray(values).tolist(), strict=True))
        for name, values in columns.items()
    }
    return read_schedule(ids, metadata, "who", "when", None if groups is None else "group")


def cohort(seed, later=False, n_subjects=30, each=6):
    """Subjects have levels and slopes of their own, on a common course with a sharp turn."""
    generator, subjects = np.random.default_rng(seed), np.arange(n_subjects * each) // each
    groups = subjects % 2
    times = generator.random(len(subjects)) + 0.5 * later * groups
    level, slope = generator.normal(size=(2, n_subjects, 3))[:, subjects]
    points = level + slope * (times[:, None] - 0.5) + generator.normal(0, 0.5, (len(times), 3))
    return points + 8 * np.tanh(6 * (times[:, None] - 0.7)), subjects, times, groups


def test_the_posterior_matches_a_gaussian_process_written_out():
    generator = np.random.default_rng(0)
    stages, values, noise = generator.random((3, 12))
    subjects, grid = np.arange(12) // 4, np.linspace(0, 1, 7)
    prior = np.r_[2, np.full(5, 0.7)]
    weights = _Subjects(shapes_at(stages), subjects).posterior(values, prior, noise + 0.1)[0]

    def kernel(left, right):
        return 2 + 0.7 * np.exp(-(((left[:, None] - right) / 0.3) ** 2) / 2)

    for subject in range(3):
        at, own = stages[subjects == subject], subjects == subject
        solved = np.linalg.solve(kernel(at, at) + np.diag(noise[own] + 0.1), values[own])
        np.testing.assert_allclose(
            shapes_at(grid) @ weights[subject], kernel(grid, at) @ solved, atol=0.01
        )


def test_distances_match_their_definition():
    points = np.random.default_rng(0).normal(1000, 1, (30, 7))
    found = distances_between(points)
    np.testing.assert_allclose(found, np.linalg.norm(points[:, None] - points, axis=2), atol=1e-9)
    assert (found == found.T).all() and not found.diagonal().any()


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("level", [0, 3])
def test_each_test_keeps_its_level_whatever_the_times_and_the_other_difference(later, level):
    p_values = []
    for seed in range(60):
        points, subjects, times, groups = cohort(seed, later)
        schedule = schedule_of(subjects, times, groups)
        p_values.append([*compare_groups(points + level * groups[:, None], schedule, 0).values()])
    of_level, of_shape = np.mean(np.array(p_values) <= 0.05, axis=0)
    assert of_shape <= 0.12 and (of_level > 0.9 if level else of_level <= 0.12)


def test_opposite_courses_differ_in_shape_alone_and_part_the_subjects():
    points, subjects, times, groups = cohort(0)
    points[:, 0] += 8 * (2 * groups - 1) * (times - 0.5)
    found = follow_subjects(points, 0 * points, schedule_of(subjects, times, groups), 0)
    assert found.tests["shape"] < 0.01 and found.tests["level"] > 0.05
    assert (
        max(abs(roc_auc_score(np.arange(30) % 2, axis) - 0.5) for axis in found.places.T[:3]) > 0.4
    )


def test_a_sample_counts_less_if_it_is_alone_or_uncertain():
    generator = np.random.default_rng(0)
    subjects = np.r_[np.arange(240) // 8, 30:60, 60, 60]
    times = np.r_[generator.random(270), 0.5, 0.5]
    points = generator.normal(size=(61, 4))[subjects] + generator.normal(0, 2, (272, 4))
    sds = np.zeros_like(points)
    sds[subjects == 0], points[subjects == 0] = 20, 15
    sizes = np.linalg.norm(
        follow_subjects(points, sds, schedule_of(subjects, times), 0).places, axis=1
    )
    assert len(sizes) == 61 and sizes[30:60].mean() < sizes[1:30].mean()
    assert sizes[0] < sizes[1:].max()


def test_bands_cover_the_true_course():
    grid, covered = np.linspace(0, 1, 5), []
    for seed in range(40):
        points, subjects, times, _ = cohort(seed, n_subjects=12)
        points += times[:, None] - 8 * np.tanh(6 * (times[:, None] - 0.7))
        curve = MeanCourse(times, subjects, 8).curve(points, grid)
        covered.append(abs(curve.values - grid[:, None]) < curve.margins)
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    "times",
    [
        ["1", "2.5", "1e1", "20"],
        ["2023-12-31", "2024-01", "2024-01-01T10:00:00Z", "2024-01-01 09:00-05:00"],
        [-3.0, 0.0, 20240101.0, 20240102.0],
    ],
)
def test_times_are_numbers_or_dates(times):
    np.testing.assert_allclose(schedule_of(np.arange(4) // 2, times).stages, np.arange(4) / 3)


@pytest.mark.parametrize("design", ["a step between alternate days", "few dense, many sparse"])
def test_unequal_schedules_are_no_difference(design):
    generator, p_values = np.random.default_rng(0), []
    sizes = [10] * 20 if "step" in design else [10] * 5 + [2] * 35
    subjects = np.repeat(np.arange(len(sizes)), sizes)
    groups = subjects % 2 if "step" in design else 1 * (subjects < 5)
    for _ in range(100):
        days = np.concatenate([generator.permutation(10)[:size] for size in sizes])
        times = 2.0 * days + groups * ("step" in design)
        points = generator.normal(size=(len(sizes), 3))[subjects] + 8 * (times[:, None] > 7)
        points += generator.normal(0, 0.5, points.shape)
        p_values.append([*compare_groups(points, schedule_of(subjects, times, groups), 0).values()])
    assert (np.mean(np.array(p_values) <= 0.05, axis=0) <= 0.09).all()


def test_groups_sampled_on_alternate_days_can_be_compared():
    generator, subjects = np.random.default_rng(0), np.arange(200) // 10
    groups, times = subjects % 2, 2.0 * (np.arange(200) % 10) + subjects % 2
    points = generator.normal(size=(200, 3)) + times[:, None] / 5 + groups[:, None]
    assert compare_groups(points, schedule_of(subjects, times, groups), 0)["level"] < 0.01
