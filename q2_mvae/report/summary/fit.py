"""The sections about the fit itself."""

import numpy as np
import pandas as pd

from q2_mvae.core.model import Model
from q2_mvae.report.page import Section, figure, numbers


def variance(model: Model) -> Section:
    shares = model.proportion_explained
    frame = pd.DataFrame(
        {"axis": model.axis_names, "variance": model.parameters.scales**2, "share": shares}
    )
    bars = {"type": "bar", "x": model.axis_names, "y": numbers(shares)}
    return Section(
        "Variance by axis",
        "What features do on their own counts too, so the shares sum to less than 100%.",
        figures=[figure("variance", [bars], "", "Share of variance", yaxis={"tickformat": ".0%"})],
        downloads={"variance.tsv": frame},
        half_width=True,
    )


def progress(model: Model) -> Section:
    is_bound = model.method.loss_is_bound
    name = "Bound per sample" if is_bound else "Loss per sample"
    values = np.array(model.record.trace) * (-1 if is_bound else 1)
    frame = pd.DataFrame({"epoch": np.arange(len(values)) + 1, name.lower(): values})
    line = {"x": frame["epoch"].tolist(), "y": values.tolist(), "mode": "lines+markers"}
    return Section(
        "Progress of the fit",
        f"The {'bound' if is_bound else 'error'} by epoch. A fit that has converged ends flat.",
        figures=[figure("progress", [line], "Epoch", name)],
        downloads={"trace.tsv": frame},
        half_width=True,
    )
