"""What the page on `trajectories` opens with."""

from datetime import datetime, timedelta

import numpy as np

from q2_mvae.core.analysis.contrast import LEAST_SUBJECTS
from q2_mvae.core.analysis.trajectories.analysis import Trajectories
from q2_mvae.core.analysis.trajectories.schedule import NO_GROUP, Schedule
from q2_mvae.core.wording import counted, some
from q2_mvae.report.page import Finding, p_value

LEVEL = 0.05
_LITTLE_OVERLAP = 0.5
_MEANINGS = {
    "level": "Averaged over time, are the groups' communities apart?",
    "shape": "Do the groups change in different ways, whatever their levels?",
}


def time_text(time: float, schedule: Schedule) -> str:
    if not schedule.is_dated:
        return f"{time:.10g}"
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(time))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def any_difference(found: Trajectories) -> bool:
    return any(p <= LEVEL for p in found.tests.values())


def lead_sentence(found: Trajectories, group: str | None) -> str:
    if not found.tests:
        size = counted(len(found.places), "subject")
        return f"{size} are placed by their whole courses. Name a group to test for differences."
    level, shape = (found.tests[name] for name in _MEANINGS)

    def answer(p: float, what: str) -> str:
        if np.isnan(p):
            return f"could not be compared in {what}"
        return f"{'differ' if p <= LEVEL else 'were not shown to differ'} in {what} ({p_value(p)})"

    return (
        f"The groups of {group} {answer(level, 'level')}, and "
        f"{answer(shape, 'the shape of their course')}."
    )


def cautions(found: Trajectories, group: str | None) -> list[str]:
    schedule = found.schedule
    notices = [str(unused) for unused in schedule.unused]
    ungrouped = np.array(schedule.subject_names, object)[schedule.groups == NO_GROUP]
    if group and len(ungrouped):
        notices.append(
            f"{counted(len(ungrouped), 'subject')} with no {group} left out of the tests: "
            f"{some(ungrouped)}."
        )
    if group and (schedule.groups != NO_GROUP).sum() == 2 * LEAST_SUBJECTS:
        notices.append(
            f"With {LEAST_SUBJECTS} subjects in each group, no test can reach p < {LEVEL}."
        )
    if group and _share_in_common_period(schedule) < _LITTLE_OVERLAP:
        notices.append(
            "The groups were mostly sampled over different periods, so a difference between them "
            "can hardly be told from the passing of time. The tests may miss it."
        )
    if np.isnan(found.tests.get("shape", 0)):
        notices.append(
            f"The test of shape needs {LEAST_SUBJECTS} subjects in each group with samples at two "
            "times or more."
        )
    return notices


def _share_in_common_period(schedule: Schedule) -> float:
    groups = schedule.groups[schedule.subjects]
    times = [schedule.times[groups == code] for code in range(len(schedule.group_names))]
    start, end, pooled = max(map(np.min, times)), min(map(np.max, times)), np.concatenate(times)
    return float(np.mean((start <= pooled) & (pooled <= end)))


def verdict(found: Trajectories) -> list[Finding]:
    sizes = np.bincount(found.schedule.subjects)
    findings = [
        Finding(f"{name.capitalize()}, {p_value(p)}.", _MEANINGS[name])
        for name, p in found.tests.items()
        if not np.isnan(p)
    ]
    return [
        *findings,
        Finding(
            f"{counted(int(sizes.sum()), 'sample')} of {counted(len(sizes), 'subject')},",
            f"with {sizes.min()} to {sizes.max()} each. Each subject counts once, and is judged "
            "against the others at its own times.",
        ),
    ]
