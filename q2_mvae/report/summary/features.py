"""What features do apart from the axes: by covariate, in pairs, and on their own."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from q2_mvae.core.model import Model
from q2_mvae.core.wording import counted
from q2_mvae.report.page import Section, figure, numbers, wrapped

from .study import Study

_LISTED = 10
_PAIRS = 12
_SEARCHED = 500  # of the best-determined features. The closest pairs are among them.
_PARTNERS = 3
_LINK_COLOUR = "#0f5f66"


def covariates(study: Study) -> list[Section]:
    model, rows = study.model, []
    if not model.covariates:
        return []
    by_chance = (model.parameters.scales**2).sum() / len(model.record.sample_hashes)
    ends = np.cumsum([covariate.width for covariate in model.covariates])
    for covariate, effects in zip(
        model.covariates, np.split(model.parameters.effects, ends[:-1], 1), strict=True
    ):
        variances = effects.var(1) if covariate.levels else effects[:, 0] ** 2
        rows.append(
            {
                "covariate": covariate.name,
                "kind": counted(covariate.width, "level") if covariate.levels else "numbers",
                "size": np.sqrt(variances.sum()),
                "size by chance": np.sqrt(by_chance * max(covariate.width - 1, 1)),
                "features that it moves most": ", ".join(
                    study.names.iloc[np.argsort(-variances)[:3]]
                ),
            }
        )
    frame = pd.DataFrame(rows)
    text = (
        "These were kept out of the axes. Size is how far one spreads the samples, as a standard "
        f"deviation in Aitchison distance. PC1's is {model.parameters.scales[0]:.1f}. Any grouping "
        "takes in a little of the axes by chance, so these are not tests: for those, run "
        "qiime mvae differential."
    )
    return [
        Section("What the covariates do", text, frame.round(1), downloads={"covariates.tsv": frame})
    ]


def own_variation(study: Study) -> list[Section]:
    if "own_sd" not in study.loadings or not np.ptp(study.model.parameters.noise):
        return []
    frame = pd.DataFrame(
        {
            "feature": study.names,
            "own SD": study.loadings["own_sd"],
            "training samples with it": study.model.record.prevalence,
        }
    )
    frame = frame.sort_values(["own SD", "training samples with it"], ascending=False)
    text = (
        "These come and go without the rest of the community, as a lone bloom does, so no axis "
        f"shows them. The typical own SD of a log-ratio is {frame['own SD'].median():.1f}."
    )
    return [
        Section(
            "Features that vary most on their own", text, frame[:_LISTED].round(1), half_width=True
        )
    ]


def network(study: Study) -> list[Section]:
    """Features down the side, with an arc for each pair. Linked features stand together."""
    pairs = _pairs_of(study.model) if study.pairs is None else study.pairs
    pairs = pairs.nsmallest(_PAIRS, "variation")
    if study.model.parameters.is_empty and study.pairs is None:
        return []
    codes, ids = pd.factorize(pairs[["feature_a", "feature_b"]].to_numpy().ravel())
    links = sp.coo_matrix((np.ones(len(pairs)), (codes[::2], codes[1::2])), (len(ids), len(ids)))
    order = np.argsort(connected_components(links)[1], kind="stable")
    heights, names = -np.argsort(order), study.names[ids].to_numpy()
    turn, traces = np.linspace(0, np.pi, 21), []
    for (a, b), variation in zip(codes.reshape(-1, 2), pairs["variation"], strict=True):
        radius = abs(heights[a] - heights[b]) / 2
        fold = np.exp(np.sqrt(variation))
        traces.append(
            {
                "x": numbers(np.sqrt(radius) * np.sin(turn)),
                "y": numbers((heights[a] + heights[b]) / 2 + radius * np.cos(turn)),
                "mode": "lines",
                "line": {"color": _LINK_COLOUR, "width": 1 + 4 / (1 + variation)},
                "hoverinfo": "text",
                "text": wrapped(f"{names[a]}\n{names[b]}\nTheir ratio varies {fold:.1f}-fold", 36),
            }
        )
    nodes = {"x": [0] * len(ids), "y": heights.tolist(), "mode": "markers", "hoverinfo": "skip"}
    plot = figure(
        "pairs",
        [*traces, nodes | {"marker": {"size": 9, "color": _LINK_COLOUR}}],
        "",
        "",
        showlegend=False,
        height=70 + 22 * len(ids),
        margin={"t": 20, "b": 10, "r": 10},
        xaxis={"visible": False, "range": [-0.1, 3]},
        yaxis={
            "tickvals": heights.tolist(),
            "ticktext": [*map(wrapped, names)],
            "showgrid": False,
            "zeroline": False,
        },
    )
    low, high = np.exp(np.sqrt(pairs["variation"].agg(["min", "max"])))
    text = (
        f"The {counted(len(pairs), 'pair')} whose ratio is steadiest. It typically varies "
        f"{low:.1f}-fold to {high:.1f}-fold between samples, and over about 3-fold a link is weak. "
        "A thicker link is steadier. Two that barely vary may be copies of a gene in one genome."
    )
    text += " These are from the model alone; explore measures them in the table." * (
        study.pairs is None
    )
    named = pairs.assign(
        **{f"taxon_{end}": study.names[pairs[f"feature_{end}"]].to_numpy() for end in "ab"}
    )
    return [
        Section(
            "Features that move together",
            text,
            figures=[plot],
            downloads={"strongest-pairs.tsv": named},
            half_width=True,
        )
    ]


def _pairs_of(model: Model) -> pd.DataFrame:
    from q2_mvae.core.analysis import proportionality
    from q2_mvae.core.engine.compute import open_compute

    with open_compute("cpu", 1) as compute:
        variation = proportionality.expected_variation(model, compute)
        best = proportionality.best_determined(variation, _SEARCHED)
        pairs = proportionality.mutual_pairs(variation.among(best, compute), _PARTNERS, compute)
    ids = model.feature_ids[best]
    return pd.DataFrame(
        {
            "feature_a": ids[pairs.first],
            "feature_b": ids[pairs.second],
            "variation": pairs.variation,
        }
    )
