"""Time every action through the command line and the Artifact API, for docs/performance.md.

python -m benchmarks.actions
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from .common import publish
from .processes import QIIME, measure

SIZES = {"small": (100, 400), "tall": (5000, 600), "wide": (150, 30_000)}
MODEL, TABLE = {"i-model": "fit-vae/model.qza"}, {"i-table": "simulate/table.qza"}
COORDINATES, METADATA = (
    {"i-coordinates": "fit-vae/coordinates.qza"},
    {"m-metadata-file": "metadata.tsv"},
)
SUBJECT = {"p-subject": "subject"}
CALLS = {
    "simulate": {},
    "fit-vae": TABLE | {"i-phylogeny": "simulate/phylogeny.qza"},
    "fit-coda-pca": TABLE,
    "fine-tune": {"i-pretrained-model": MODEL["i-model"]} | TABLE,
    "project": MODEL | TABLE,
    "denoise": MODEL | TABLE,
    "sample-distances": COORDINATES,
    "proportionality": MODEL | TABLE,
    "balances": MODEL,
    "summarize": MODEL | COORDINATES | METADATA,
    "evaluate": {"i-models": MODEL["i-model"]} | TABLE | METADATA | {"p-label": "group"},
    "explore": TABLE | METADATA,
    "differential": TABLE
    | METADATA
    | SUBJECT
    | {"i-phylogeny": "simulate/phylogeny.qza", "p-column": "group"},
    "trajectories": MODEL
    | COORDINATES
    | METADATA
    | SUBJECT
    | {"p-time": "time", "p-group": "group"},
    "integrate": {"i-tables": TABLE["i-table"]},
}
THROUGH_THE_API = """
import json, sys, time, qiime2, torch
from qiime2.plugins import mvae
action, options = json.loads(sys.argv[1])
load = {"i": qiime2.Artifact.load, "m": qiime2.Metadata.load, "p": lambda value: value}
inputs = {k[2:].removesuffix("-file").replace("-", "_"): load[k[0]](v) for k, v in options.items()}
for name, copies in [("models", 1), ("tables", 2)]:
    if name in inputs:
        inputs[name] = [inputs[name]] * copies
start = time.perf_counter()
getattr(mvae.actions, action.replace("-", "_"))(**inputs)
print("seconds", time.perf_counter() - start)
"""
THE_ESTIMATOR = """
import sys, time, biom, qiime2
from q2_mvae import MultinomialVAE
table = qiime2.Artifact.load(sys.argv[1]).view(biom.Table)
start = time.perf_counter()
MultinomialVAE().fit_transform(table)
print(time.perf_counter() - start)
"""


def _time_all(folder, n_samples, n_features):
    rows = (
        f"S{i + 1:0{len(str(n_samples))}}\t{'ab'[i // 5 % 2]}\tm{i // 5}\t{i % 5 * 7}\n"
        for i in range(n_samples)
    )
    (folder / "metadata.tsv").write_text("id\tgroup\tsubject\ttime\n" + "".join(rows))
    scenario = {
        "p-n-samples": n_samples,
        "p-n-features": n_features,
        "p-rank": 6,
        "p-random-seed": 41,
    }
    for action, options in CALLS.items():
        options = {k: v if k[0] == "p" else str(folder / v) for k, v in options.items()} or scenario
        flags = [part for key, value in options.items() for part in (f"--{key}", value)]
        flags += flags * (action == "integrate")  # the table with itself
        seconds, peak, _ = measure(QIIME, "mvae", action, *flags, "--output-dir", folder / action)
        *_, output = measure(sys.executable, "-c", THROUGH_THE_API, json.dumps([action, options]))
        api_seconds = float(re.search(r"seconds (\S+)", output)[1])
        yield action, f"{seconds:.1f} s, {peak:.0f} MB", f"{api_seconds:.2f} s"
    *_, output = measure(sys.executable, "-c", THE_ESTIMATOR, folder / TABLE["i-table"])
    yield "MultinomialVAE", "", f"{float(output.split()[-1]):.2f} s"


if __name__ == "__main__":
    rows = {action: {"action": f"`{action}`"} for action in [*CALLS, "MultinomialVAE"]}
    measure(QIIME, "mvae", "--help")  # fills the command line's cache
    for size, shape in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            for action, *cells in _time_all(Path(scratch), *shape):
                rows[action] |= dict(zip([f"{size}, command", f"{size}, API"], cells, strict=True))
    publish("performance.md", "actions", list(rows.values()))
