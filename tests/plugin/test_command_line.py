"""The tutorial and the guide as they are written, and what an interrupted command leaves behind."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import artifacts as make
import numpy as np
import pytest
from manual import QIIME, code, run_commands
from studies import study

needs_the_command = pytest.mark.skipif(not QIIME.exists(), reason="q2cli is not installed")


@pytest.fixture
def folder(tmp_path):
    """The tutorial's files: the real ones if they are at hand, or else simulated ones."""
    if "MVAE_DATA" in os.environ:
        source = Path(os.environ["MVAE_DATA"], "moving-pictures")
        for path in source.glob("*.qza"):
            shutil.copyfile(path, tmp_path / path.name)
        shutil.copyfile(source / "metadata.tsv", tmp_path / "sample-metadata.tsv")
        return tmp_path
    columns = {"subject": ["a", "b"] * 30, "days-since-experiment-start": range(0, 180, 3)}
    make.metadata(**columns, **{"body-site": ["gut", "tongue", "palm"] * 20}).save(
        str(tmp_path / "sample-metadata.tsv")
    )
    make.table().save(str(tmp_path / "table"))
    make.tree(study().model.tree.newick(study().table.feature_ids)).save(
        str(tmp_path / "rooted-tree")
    )
    make.taxonomy().save(str(tmp_path / "taxonomy"))
    return tmp_path


def test_the_tutorials_commands(folder):
    run_commands(code("tutorial.md", "bash"), folder)
    for name in ["first-look/summary", "sites/report", "courses/report", "within-subject/emperor"]:
        assert (folder / f"{name}.qzv").exists()


def test_the_guides_commands(tmp_path):
    rows = np.arange(60)
    diets = np.where(rows // 4 % 2, "control", "fibre")
    make.metadata(mouse=rows // 4, week=rows % 4, diet=diets).save(str(tmp_path / "metadata.tsv"))
    make.table().save(str(tmp_path / "table"))
    make.table(make.counts()[:, ::2] * 1.37).save(str(tmp_path / "metabolites"))
    run_commands(code("guide.md", "bash"), tmp_path)
    for name in ["diet/differentials", "courses/subject_distances", "joint/associations"]:
        assert (tmp_path / f"{name}.qza").exists()


def test_the_tutorials_python(folder):
    subprocess.run([sys.executable, "-c", code("tutorial.md", "python")], cwd=folder, check=True)
    assert (folder / "scores.qzv").exists() and (folder / "denoised.qza").exists()


def start_fit(folder, *options, **popen):
    command = [
        QIIME,
        "mvae",
        "fit-vae",
        "--i-table",
        "table.qza",
        "--output-dir",
        "out",
        "--verbose",
    ]
    return subprocess.Popen([*command, *options], cwd=folder, stderr=subprocess.PIPE, **popen)


@needs_the_command
def test_ctrl_c_stops_a_fit_and_leaves_nothing(tmp_path):
    make.run("simulate", n_samples=2000, n_features=3000).table.save(str(tmp_path / "table"))
    as_in_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start_fit(tmp_path, "--p-objective", "stochastic", **as_in_a_terminal) as command:
        shown = b""
        while b"loss" not in shown and command.poll() is None:
            shown += command.stderr.read1()
        command.send_signal(signal.SIGINT)
        command.communicate(timeout=60)
    assert b"Fitting stochastic" in shown and command.returncode != 0
    assert list(tmp_path.glob("out/*")) == []


@needs_the_command
def test_running_out_of_room_is_an_error_and_leaves_nothing(tmp_path):
    make.run("simulate", n_samples=20, n_features=5000).table.save(str(tmp_path / "table"))
    room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))}
    options = "--p-n-components", "19", "--p-min-feature-prevalence", "1"
    with start_fit(tmp_path, *options, **room) as command:
        errors = command.communicate(timeout=120)[1]
    assert command.returncode != 0 and b"Fitting" in errors and b"File too large" in errors
    assert list(tmp_path.glob("out/*")) == []
