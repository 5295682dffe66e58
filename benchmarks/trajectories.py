"""Error rates, known biology and speed of `trajectories`, for docs/validation.md.

python -m benchmarks.trajectories DATA
"""

import tempfile

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from q2_mvae.core.analysis.trajectories.analysis import follow_subjects
from q2_mvae.core.analysis.trajectories.schedule import read_schedule
from q2_mvae.core.data.table import make_table
from q2_mvae.core.settings import Scenario
from q2_mvae.core.simulation import simulate

from . import peers
from .common import VALIDATION, as_artifacts, fit_model, main, publish, timed
from .planted import deep_samples, plant, random_effects
from .processes import QIIME, measure

STUDIES = {  # subject, time, group
    "ecam": ("host_subject_id", "month", "delivery"),
    "shao-infants": ("subject", "timepoint", "delivery"),
    "farmm": ("subject", "day", "diet"),
    "ibd-2538": ("host_subject_id", "timepoint", "ibd"),
    "infant-diet": ("subject", "month", "diet"),
}
TRIALS = 200


def _study(data, name):
    table, metadata = deep_samples(data, name)
    frame = metadata[list(STUDIES[name])].set_axis(["subject", "time", "group"], axis=1)
    kept = (frame != "").all(axis=1) & ~frame.index.str.startswith("10249.M")  # ecam's mothers
    return table.take(np.flatnonzero(kept)), frame[kept].astype({"time": float})


def _follow(placed, frame):
    schedule = read_schedule(placed.table.sample_ids, frame.to_dict(), "subject", "time", "group")
    return follow_subjects(placed.coordinates, placed.coordinate_sds, schedule, 0)


def _fit(table, compute):
    return fit_model(table, compute, rank="auto", min_feature_prevalence=2)


def _auc(found):
    """Of the group, from the subjects' first three axes."""
    points, groups = found.places[:, :3] / found.places.std(0).max(), found.schedule.groups
    chances = cross_val_predict(LogisticRegression(), points, groups, method="predict_proba")
    chances = chances[:, 1] if chances.shape[1] == 2 else chances
    return roc_auc_score(groups, chances, multi_class="ovr")


def _shuffled(frame, generator, later):
    """If `later`, one group loses most of its early samples, and the other most of its late."""
    codes = pd.factorize(frame.subject)[0]
    second = (generator.permutation(codes.max() + 1) % 2 == 1)[codes]
    stage = frame.time.rank(pct=True)
    kept = generator.random(len(frame)) < np.where(second, stage, 1 - stage) + 0.15
    return frame.assign(group=np.where(second, "b", "a"))[kept | (not later)]


def studies(data, compute):
    rows = []
    for name in STUDIES:
        table, frame = _study(data, name)
        placed, generator = _fit(table, compute), np.random.default_rng(7)
        found = _follow(placed, frame)
        row = {"study": f"`{name}`", "group": STUDIES[name][2], "AUC": _auc(found)}
        row |= {f"p, {test}": p for test, p in found.tests.items()}
        for later, title in [(False, "shuffled"), (True, "and one group later")]:
            tests = [
                _follow(placed, _shuffled(frame, generator, later)).tests for _ in range(TRIALS)
            ]
            row[title] = " / ".join(
                f"{share:.1%}" for share in (pd.DataFrame(tests) <= 0.05).mean()
            )
        rows.append(row)
        print(row, flush=True)
    publish(VALIDATION, "trajectories", rows)


def opposite_courses(data, compute):
    """Real samples are dealt to 40 subjects. Features rise in half, and fall in the others."""
    table, _ = deep_samples(data, "hcc")
    generator, rows = np.random.default_rng(7), []
    subjects = np.repeat(np.arange(40), 8)
    for share, sets in [("an eighth", 1), ("about two fifths", 4)] * 20:
        part = table.take(np.sort(generator.permutation(len(table.sample_ids))[: len(subjects)]))
        counts, times = (
            generator.permutation(part.counts.toarray()),
            generator.random(len(subjects)),
        )
        x = 2 * np.where(subjects % 2, times, 1 - times)
        counts = plant(
            counts, x, sum(random_effects(counts, generator) for _ in range(sets)), generator
        )
        frame = pd.DataFrame(
            {"subject": subjects, "time": times, "group": subjects % 2}, part.sample_ids
        )
        placed = _fit(make_table(counts, part.sample_ids, part.feature_ids), compute)
        found = _follow(placed, frame.astype(float))
        rows.append({f"{test} significant": p <= 0.05 for test, p in found.tests.items()})
        rows[-1] |= {"AUC": _auc(found), "common features that change": share}
    publish(
        VALIDATION,
        "opposite",
        pd.DataFrame(rows).groupby("common features that change").mean().reset_index(),
    )


def _ours(counts, metadata):
    from qiime2.plugins import mvae

    fit = mvae.actions.fit_vae(counts)
    mvae.actions.trajectories(
        fit.model, fit.coordinates, metadata, "subject", "time", group="group"
    )


def speed(data, _compute):
    from qiime2.plugins import mvae

    table, frame = _study(data, "ecam")
    ours = np.median([timed(_ours, *as_artifacts(table, **frame))[1] for _ in range(3)])
    theirs = timed(peers.ctf, table, frame, "subject", "time")[1]
    rows = [
        (
            "`ecam`, with the fit",
            f"{ours:.1f} s",
            f"gemelli CTF: {theirs:.1f} s, {theirs / ours:.1f} times as long",
        )
    ]
    for n_subjects, each in [(200, 10), (2000, 10), (200, 100)]:
        table, samples = (
            simulate(Scenario(n_subjects * each, 300, 10)).table,
            np.arange(n_subjects * each),
        )
        counts, metadata = as_artifacts(
            table,
            subject=samples // each,
            time=samples % each + samples % 7 / 7,
            group=samples // each % 2,
        )
        fit = mvae.actions.fit_vae(counts)
        inputs = fit.model, fit.coordinates, metadata, "subject", "time"
        seconds = timed(mvae.actions.trajectories, *inputs, group="group")[1]
        with tempfile.TemporaryDirectory() as folder:
            _, peak, _ = measure(
                *(QIIME, "mvae", "trajectories", "--output-dir", f"{folder}/out"),
                *("--i-model", fit.model.save(f"{folder}/model")),
                *("--i-coordinates", fit.coordinates.save(f"{folder}/coordinates")),
                *("--m-metadata-file", metadata.save(f"{folder}/metadata.tsv")),
                *("--p-subject", "subject", "--p-time", "time", "--p-group", "group"),
            )
        size = f"{n_subjects:,} subjects × {each} samples"
        rows.append((size, f"{seconds:.1f} s", f"{peak:.0f} MB by command"))
    publish("performance.md", "trajectories", pd.DataFrame(rows, columns=["study", "time", ""]))


if __name__ == "__main__":
    main(__doc__, [studies, opposite_courses, speed])
