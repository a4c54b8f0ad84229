import functools
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from harness import hosts, storage
from harness.devices import high_half
from tests.files import blobs, rings_and_chains, save, save_tu
from tests.graphs import assert_close
from tests.tiers import exhaustive
from zoo import checkpoint

# Each has dropout, and batches that do not divide evenly. All but the last two have batch norm.
SMALL = "--set epochs=2 --set hidden=8 --set monitor=loss --set norm=batch"
RUNS = {
    "graphs": f"gin rings {SMALL} --set batch_size=11 --set layers=1 --set dropout=0.2 --seeds 1"
    " --framework equinox",
    "pooled": f"diffpool rings {SMALL} --set batch_size=11 --set layers=1 --set levels=1"
    " --set dropout=0.2 --seeds 1 --framework equinox",
    "sampled": f"gat blobs.npz {SMALL} --set fanout=2,3 --set batch_size=11 --set heads=2",
    "walks": f"sage blobs.npz {SMALL} --set loss=walks --set fanout=2 --set dropout=0.2",
    "triples": "rotate triples.tsv --set epochs=2 --set hidden=8 --set batch_size=25",
    "seeds": "gcn blobs.npz --set epochs=9 --seeds 4",
}


def start(names, folder, out, *options, devices=1):
    lines = [f"train {RUNS[name]} --out {out}/{name} {' '.join(options)}" for name in names]
    command = [sys.executable, Path(__file__).with_name("on_devices.py"), *lines]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)


def finished(process):
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return out


@pytest.mark.parametrize(
    "names", [("graphs", "sampled"), exhaustive(("triples", "seeds", "pooled", "walks"))]
)
@pytest.mark.slow
def test_the_same_command_gives_the_same_weights_on_devices_and_in_processes(tmp_path, names):
    save(tmp_path / "blobs.npz", blobs())
    tables = rings_and_chains()
    # No constant feature: before batch norm, its gradient is noise that Adam inflates.
    n_nodes = len(tables.pop("node_labels"))
    tables["node_attributes"] = np.random.default_rng(0).normal(size=(n_nodes, 2))
    save_tu(tmp_path / "rings", tables)
    triples = np.random.default_rng(0).integers(0, [20, 3, 20], (120, 3))
    np.savetxt(tmp_path / "triples.tsv", triples, "e%d\tr%d\te%d")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        cluster = f"--coordinator 127.0.0.1:{spare.getsockname()[1]} --processes 2"

    run = functools.partial(start, names, tmp_path)
    finished(run("one"))
    assert "3 devices" in finished(run("three", devices=3))
    pair = [run(out, cluster, f"--process-id {n}") for n, out in enumerate(("pair", "no"))]
    lead, other = map(finished, pair)
    assert ("2 devices in 2 processes" in lead, other) == (True, "")
    assert not (tmp_path / "no").exists()

    for name in names:
        folders = [checkpoint.find(tmp_path / out / name) for out in ("one", "three", "pair")]
        alone, *others = (checkpoint.load(folder).weights for folder in folders)
        assert_close(others, [alone] * 2, 1e-5)
        scores = [storage.read_record(folder.parent / "run.json")["runs"] for folder in folders]
        tests = [[run["test"] for run in runs] for runs in scores]
        assert_close(tests[1:], tests[:1] * 2, 1e-4)


@pytest.mark.parametrize(
    ("tasks", "flags", "joined"),
    [
        ("4", (None, None, None), [(None, None, None)]),
        ("1", (None, None, None), []),
        ("4", (None, 1, None), []),
        ("1", ("lead:1", 2, 1), [("lead:1", 2, 1)]),
    ],
)
def test_several_tasks_of_srun_are_left_to_jax_to_join(monkeypatch, tasks, flags, joined):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *given, **_: calls.append(given))
    monkeypatch.setenv("SLURM_STEP_NODELIST", "a[1-4]")
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    hosts.join(*flags)
    assert calls == joined


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--processes 2", "Give all of"),
        ("--coordinator lead --processes 2 --process-id 0", "HOST:PORT"),
        ("--coordinator lead:1 --processes 2 --process-id 2", "counts from 0"),
    ],
)
def test_incomplete_flags_are_refused(cli, flags, message):
    assert message in cli(f"train gcn blobs.npz {flags}").err


@pytest.mark.parametrize("dtype", ["u4", "i4"])
def test_the_stand_in_for_mulhi_is_exact(dtype):
    x, y = jax.numpy.asarray(
        np.random.default_rng(0).integers(0, 2**32, (2, 999), "u4").view(dtype)
    )
    assert np.array_equal(high_half(x, y), jax.lax.mulhi(x, y))
