"""Fit the default VAE on several workers, each of which reads only its own samples.

    torchrun --nproc-per-node 4 -m q2_mvae.distributed feature-table.biom model
    qiime tools import --type MVAEModel --input-path model --output-path model.qza

It needs torch, numpy, scipy, h5py and tqdm, and no QIIME 2.
"""

import argparse
import os
import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from q2_mvae.core.data.newick import read_newick
from q2_mvae.core.engine.compute import open_compute
from q2_mvae.core.engine.device import choose_device
from q2_mvae.core.fitting import fit
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import AUTO, OPTIONS, Settings
from q2_mvae.core.storage import require_new_folder, save_new_model
from q2_mvae.core.wording import counted

from .biom_file import read_biom
from .progress import progress_bar

_FITTING = [
    "n_components",
    "min_sample_reads",
    "min_feature_prevalence",
    "max_epochs",
    "random_seed",
]
_DEFAULTS = {name: getattr(Settings, name) for name in _FITTING} | {"device": AUTO}


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="BIOM 2.1, as `qiime tools export` writes it")
    parser.add_argument("output", type=Path, help="a new folder for the model")
    parser.add_argument("--phylogeny", type=Path, help="a Newick file")
    parser.add_argument("--checkpoint", type=Path, help="saved each epoch; resumed if it exists")
    parser.add_argument("--timeout", type=float, default=600, help="seconds to wait for a worker")
    for name, default in _DEFAULTS.items():
        flag, option = f"--{name.replace('_', '-')}", OPTIONS[name]
        parser.add_argument(flag, type=_number_or_word, default=default, help=option.help)
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun, even for one worker")
    require_new_folder(options.output)
    return options


def _take_a_gpu() -> None:
    workers, gpus = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
    if workers > gpus:
        sys.exit(
            f"This machine has {counted(workers, 'worker')} and {counted(gpus, 'GPU')}, and each "
            "worker needs its own. Lower --nproc-per-node, or add --device cpu."
        )
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


def main() -> None:
    options = _options()
    settings = Settings.among(vars(options))
    if options.device != "cpu" and torch.cuda.is_available():
        _take_a_gpu()
    device, notices = choose_device(options.device)
    on_gpu = device.type == "cuda"
    timeout = timedelta(seconds=options.timeout)
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=timeout)
    worker, workers = distributed.get_rank(), distributed.get_world_size()

    phylogeny = read_newick(options.phylogeny) if options.phylogeny else None
    inputs = Inputs(read_biom(options.table, worker, workers), phylogeny)
    with (
        open_compute(device.type, sharded=True) as compute,
        progress_bar(settings.kind, hidden=worker > 0) as progress,
    ):
        fitted = fit(inputs, settings, compute, progress, options.checkpoint)
    if worker == 0:
        save_new_model(fitted.model, options.output)
        print(*notices, *fitted.model.notices(), *fitted.notices(), sep="\n", file=sys.stderr)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
