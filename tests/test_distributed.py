"""Real workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import biom
import h5py
import numpy as np
import pytest
import torch
from studies import CPU, fit_table, study, table_of

from q2_mvae import distributed
from q2_mvae.biom_file import read_biom
from q2_mvae.core.fitting import fit
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import Settings
from q2_mvae.core.storage import load_model

MARK = 123_456
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def write_biom(table, path):
    with h5py.File(path, "w") as file:
        biom.Table(table.counts.T, table.feature_ids, table.sample_ids).to_hdf5(file, "tests")
    return path


def mark_first_loss(checkpoint):
    """So that a fit that resumed can be told from one that started again."""
    with np.load(checkpoint) as saved:
        arrays = dict(saved)
    header = json.loads(arrays["state"].tobytes())
    header["notes"]["trace"][0] = MARK
    with checkpoint.open("wb") as file:
        np.savez(file, **arrays | {"state": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_worker_reads_only_its_own_rows(tmp_path):
    table = study().table
    part = read_biom(write_biom(table, tmp_path / "table.biom"), 1, 3)
    assert list(part.sample_ids) == list(table.sample_ids[20:40])
    assert (part.counts != table.counts[20:40]).nnz == 0


def test_two_workers_resume_one_process_and_match_it(tmp_path):
    counts = study(201, 300, 4).table.counts.toarray()
    counts[[3, 150]] = 0
    table, checkpoint = table_of(counts), tmp_path / "checkpoint"
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += [
        "--master-addr=127.0.0.1",
        "--master-port",
        free_port(),
        "-m",
        "q2_mvae.distributed",
    ]
    command += [write_biom(table, tmp_path / "table.biom"), "--device=cpu"]
    fit(Inputs(table), Settings(max_epochs=3), CPU, checkpoint=checkpoint)
    mark_first_loss(checkpoint)
    alone = fit_table(table, rank="auto").model

    for name, options in [("fresh", []), ("resumed", ["--checkpoint", checkpoint])]:
        subprocess.run([*command, tmp_path / name, *options], check=True, env=LOOPBACK, timeout=200)
        shared = load_model(tmp_path / name)
        assert (shared.record.trace[0] == MARK) == (name == "resumed")
        np.testing.assert_allclose(shared.record.trace[1:], alone.record.trace[1:], rtol=1e-4)
        np.testing.assert_allclose(shared.parameters.loadings, alone.parameters.loadings, atol=0.01)
        np.testing.assert_allclose(
            shared.parameters.encoder[0][0], alone.parameters.encoder[0][0], atol=0.01
        )
        np.testing.assert_allclose(shared.depth_effect.shifts, alone.depth_effect.shifts, atol=0.01)
        assert abs(np.log(shared.parameters.noise / alone.parameters.noise)).mean() < 0.01
        assert shared.familiar.typical == pytest.approx(alone.familiar.typical)
        assert shared.notices() == alone.notices()
    qiime2 = pytest.importorskip("qiime2")
    qiime2.Artifact.import_data("MVAEModel", str(tmp_path / "fresh")).validate()


def test_a_lost_worker_ends_the_job_with_an_error(tmp_path):
    checkpoint, output = tmp_path / "checkpoint", tmp_path / "model"
    table = write_biom(study(1500, 1500, 30).table, tmp_path / "table.biom")
    command = [sys.executable, "-m", "q2_mvae.distributed", table, output, "--device=cpu"]
    command += ["--checkpoint", checkpoint, "--timeout=30"]
    job = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    job["OMP_NUM_THREADS"] = "1"
    survivor, lost = (subprocess.Popen(command, env=job | {"RANK": rank}) for rank in "01")
    try:
        deadline = time.monotonic() + 120
        while not checkpoint.exists() and survivor.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        lost.kill()
        assert checkpoint.exists()
        assert survivor.wait(timeout=90) != 0
    finally:
        survivor.kill()
        lost.wait()
    assert not output.exists()


def test_resuming_at_any_epoch_of_a_growing_rank_changes_nothing(tmp_path):
    inputs = Inputs(study(40, 400, 14, 50_000).table)
    whole = fit(inputs, Settings(), CPU).model
    run = []
    for epochs in range(1, len(whole.record.trace) + 1):
        settings, saved = Settings(max_epochs=epochs), tmp_path / "saved"
        resumed = fit(inputs, settings, CPU, lambda epoch, _: run.append(epoch), saved).model
    assert run == list(range(1, len(whole.record.trace) + 1))  # so no epoch was run twice
    assert whole.parameters.rank > 10  # where it started
    np.testing.assert_allclose(resumed.record.trace, whole.record.trace, rtol=1e-6)


@pytest.mark.parametrize(
    "other",
    [study(seed=1).table, replace(study().table, sample_ids=study().table.sample_ids[::-1])],
    ids=["other counts", "the same counts under other IDs"],
)
def test_a_checkpoint_of_another_table_is_refused(other, tmp_path):
    fit(Inputs(study().table), Settings(max_epochs=2), CPU, checkpoint=tmp_path / "saved")
    with pytest.raises(ValueError, match="another table"):
        fit(Inputs(other), Settings(), CPU, checkpoint=tmp_path / "saved")


def test_more_workers_than_gpus_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(sys, "argv", ["distributed", "table.biom", str(tmp_path / "model")])
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match="2 workers and 1 GPU.*--nproc-per-node"):
        distributed.main()
