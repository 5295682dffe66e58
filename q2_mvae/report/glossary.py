"""The technical words of the pages. Each page explains those that it uses."""

import re

_TERMS = {
    "Aitchison distance": (
        "How far apart two samples are in the ratios between their features, on a log scale."
    ),
    "AUC": "The chance that a class's own sample outranks another's: 0.5 by luck, 1 at best.",
    "Balance": "The log-ratio of one branch of the tree to its sister branch.",
    "Bound": "A score of how well the model explains the table. Higher is better.",
    "Clade": "A branch of the tree, with all the features on it.",
    "Depth": "The number of reads in a sample.",
    "Epoch": "One pass of the fit over the table.",
    "F1": "Accuracy that gives small classes as much weight as large ones; 1 at best.",
    "Feature": "A row of the table: a sequence variant, a taxon or a compound.",
    "Jensen-Shannon divergence": "How unlike two sets of proportions are, from 0 to 0.69.",
    "Loading": "How much a feature's log-ratio changes for one standard deviation along an axis.",
    "Log-ratio": (
        "The natural log of a feature's abundance over that of the typical feature. A change of "
        "0.7 is a doubling, and one of 2.3 is tenfold."
    ),
    "Misfit": "How unlike the training samples a sample is. Three in four of those are under 1.",
    "NLL": (
        "Negative log likelihood: how surprised a model is by reads that it has not seen. Lower is "
        "better."
    ),
    "p": "The chance of a result at least this strong if there were no real difference.",
    "q": (
        "p, adjusted for the number of tests. Of the results with q under 0.05, about one in "
        "twenty at most is expected to be false."
    ),
    "Rank": "A model's number of axes.",
    "Total variation": "The share of reads that would have to move to match the prediction.",
    "known_share": "The share of a sample's reads that are in features the model knows.",
}


def terms_in(*parts: object) -> dict[str, str]:
    text = " ".join(map(str, parts))
    return {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)
    }
