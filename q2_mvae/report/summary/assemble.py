"""Put the parts of the summary on a page, under its verdict."""

from pathlib import Path

from q2_mvae.core.wording import counted
from q2_mvae.report.page import Finding, numbers, write_page

from . import drivers, features, fit, samples
from .depth import DepthCheck
from .meaning import Meaning
from .study import Study
from .verdict import lead_sentence, verdict


def write_summary(folder: Path, study: Study, notices: list[str]) -> None:
    model, meaning, depth = study.model, Meaning(study), DepthCheck(study)
    findings = verdict(study, depth) + [Finding(text, needs_attention=True) for text in notices]
    sections = [
        *meaning.sections(),
        samples.map_section(study),
        drivers.section(study),
        *features.covariates(study),
        *features.network(study),
        *features.own_variation(study),
        *depth.sections(),
        *samples.strangers(study),
        fit.variance(model),
        fit.progress(model),
        samples.left_out(study),
    ]
    data = {
        "axes": model.axis_names,
        "shares": numbers(model.proportion_explained),
        "samples": samples.plot_data(study, meaning.best_for_map)
        | {"deepestAxis": depth.strongest},
        **drivers.plot_data(study),
    }
    size = counted(len(study.coordinates), "sample")
    title = (
        f"Projection of {size} onto a fitted model"
        if study.is_projection
        else f"Ordination of {size}"
    )
    lead = lead_sentence(study, meaning, findings)
    write_page(folder, title, lead, findings, sections, ["map.js", "summary.js"], data)
