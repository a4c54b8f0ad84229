"""The GPU check's scheduling and reporting, with stub workers, and a rehearsal on CPU."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from harness.benchmarks.gpu_check import runner
from harness.benchmarks.gpu_check.__main__ import main
from harness.benchmarks.gpu_check.plan import STAGES, build_plan
from harness.benchmarks.gpu_check.processes import ProcessManager
from harness.benchmarks.gpu_check.speed import select_targets
from harness.peers import race
from zoo.configs import CONFIGS
from zoo.data.catalogue import SOURCES

# The model's name selects the behaviour.
STUB_JOB = """
import os, pickle, shutil, sys, time
from harness.benchmarks.gpu_check.records import CheckResult, Environment, TrainingResult

result_path, job, model, *_ = *sys.argv[1:], None
result = CheckResult("passed")
if job == "describe_environment":
    result = Environment("gpu: Stub", "abc123", {"jax": "1.2"})
elif job == "train_and_digest":
    is_repeatable = model == "gcn" and "ZOO_KERNELS" not in os.environ
    cache = os.environ["JAX_COMPILATION_CACHE_DIR"]
    result = TrainingResult(0.5, {"curves": "same", "kernel": "same" if is_repeatable else cache})
elif model == "gat":
    raise ValueError("stub failure")
elif model == "hgt":
    time.sleep(600)
elif model == "sage":
    shutil.copytree("OUTPUT_DIRECTORY", "OUTPUT_DIRECTORY.snapshot")
with open(result_path, "wb") as file:
    pickle.dump(result, file)
"""
# A behaviour is a step time in ms, or the way in which the worker fails.
STUB_WORKER = """
import json, sys, time

behaviour = sys.argv[1]
if behaviour == "raises":
    raise ValueError("stub failure")
if behaviour == "hangs":
    time.sleep(600)
print('REPLY "ready"', flush=True)
for request in sys.stdin:
    if request == "begin\\n":
        reply = {"parameters": 1, "versions": {"torch": "3.4"}, "first_ms": {"step": 1}}
    else:
        reply = {"peak_mb": 1} if request == "stop\\n" else float(behaviour)
    print("REPLY", json.dumps(reply), flush=True)
"""


def read_items(output_directory):
    items = json.loads((output_directory / "results.json").read_bytes())["items"]
    return {item["name"]: item["result"] for item in items}


def wait_until(condition, timeout=10):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_with_stubs(output_directory, monkeypatch):
    """Runs the command with stub jobs, and with stub timing workers that have `behaviours`."""
    script = STUB_JOB.replace("OUTPUT_DIRECTORY", str(output_directory))
    monkeypatch.setattr(runner, "JOB_COMMAND", (sys.executable, "-c", script))
    monkeypatch.setattr(runner, "save_data", lambda workload, path: None)
    monkeypatch.setenv("ZOO_KERNELS", "0")  # which must not reach the workers
    spawn = ProcessManager.spawn

    def run(arguments, behaviours=None):
        def spawn_stub(self, command, env, **options):
            if "harness.peers.worker" in command:
                library, style, *_ = json.loads(command[-1])
                assert env.get("ZOO_KERNELS") == ("0" if library == "kernels_off" else None)
                behaviour = behaviours.get(f"{library}.{style}", 10)
                command = [sys.executable, "-c", STUB_WORKER, str(behaviour)]
            return spawn(self, command, env, **options)

        monkeypatch.setattr(ProcessManager, "spawn", spawn_stub)
        status = main(["--pyg", sys.executable, "--out", str(output_directory), *arguments.split()])
        return status, read_items(output_directory)

    return run


def test_full_plan_covers_all_models_and_needs_no_download():
    plan = build_plan(STAGES)
    assert sorted(plan.agreement) == sorted(CONFIGS)
    names = {case.dataset for case in plan.repeatability + plan.fixture}
    names |= {workload.data for workload in plan.speed} - set(race.GENERATED)
    assert all(SOURCES[name].embedded for name in names)
    assert len(set(plan.list_items())) == len(plan.list_items())


def test_unknown_name_is_rejected_before_anything_is_written(output_directory, capsys):
    with pytest.raises(SystemExit):
        main(["--pyg", sys.executable, "--out", str(output_directory), "--only", "gcn", "gnc"])
    assert "--only gnc matches no item" in capsys.readouterr().err
    assert not output_directory.exists()


def test_cuda_graph_styles_are_selected_only_on_cuda():
    workload = build_plan(["speed"]).speed[0]
    on_cpu = select_targets(workload, "cpu", ())
    assert ("kernels_off", "linen") in on_cpu
    graphed = [("pyg", "graphed"), ("pyg", "compiled_graphed")]
    assert select_targets(workload, "cuda", ()) == on_cpu + graphed


def test_failure_and_timeout_do_not_stop_later_items(run_with_stubs, output_directory):
    status, items = run_with_stubs("--stages agreement --only gat hgt gcn --jobs 1 --timeout 2")
    assert status == 1
    assert [items[name]["status"] for name in ("gat", "hgt", "gcn")] == ["failed"] * 2 + ["passed"]
    assert "Timed out after 2 s" in items["hgt"]["error"]
    assert "ValueError: stub failure" in (output_directory / "README.md").read_text("utf-8")


def test_deadline_kills_workers_and_marks_items_unfinished(run_with_stubs):
    children = set(psutil.Process().children())
    status, items = run_with_stubs("--stages agreement --only hgt gcn --jobs 1 --deadline 2")
    assert status == 1
    assert [result["status"] for result in items.values()] == ["passed", "unfinished", "unfinished"]
    assert set(psutil.Process().children()) <= children


def test_results_are_written_after_each_item(run_with_stubs, output_directory):
    status, _ = run_with_stubs("--stages kernels agreement --only sage")
    assert status == 0
    snapshot_directory = output_directory.with_suffix(".snapshot")  # copied by sage's job
    items = read_items(snapshot_directory)
    assert (items["self-test"]["status"], items["sage"]["status"]) == ("passed", "unfinished")
    assert "gpu: Stub. Commit: abc123" in (snapshot_directory / "README.md").read_text("utf-8")
    assert sorted(path.name for path in output_directory.iterdir()) == ["README.md", "results.json"]


@pytest.mark.parametrize(("model", "expected_status"), [("gcn", 0), ("gat", 1)])
def test_different_digests_fail_except_in_controls(run_with_stubs, model, expected_status):
    status, items = run_with_stubs(f"--stages repeatability --only {model}")
    assert status == expected_status
    assert items[f"{model}.citeseer"]["error"] == ("Arrays differ: kernel" if status else None)
    assert items[f"{model}.citeseer.kernels_off"]["status"] == "reported"


def test_speedup_uses_fastest_baseline_that_finished(run_with_stubs, output_directory):
    behaviours = {
        "ours.linen": 1,
        "ours.equinox": 2,
        "kernels_off.linen": 0.5,
        "pyg.documented": "crashes in its first sample",
        "pyg.tuned": 5,
        "pyg.graphed": "raises",
        "pyg.compiled_graphed": "hangs",
    }
    status, items = run_with_stubs("--stages speed --only hubs --timeout 2", behaviours)
    assert status == 0
    assert items["gcn.hubs.64"]["speedup"] == 2.5
    errors = {target["style"]: target["error"] for target in items["gcn.hubs.64"]["targets"]}
    assert "could not convert" in errors["documented"]
    assert "stub failure" in errors["graphed"]
    assert "Timed out" in errors["compiled_graphed"]
    report = (output_directory / "README.md").read_text("utf-8")
    assert "1 reach 2× or more, and the geometric mean is 2.50×" in report
    assert "torch 3.4" in report


@pytest.mark.parametrize("failing", [["ours.equinox"], ["pyg.documented", "pyg.tuned"]])
def test_row_fails_without_both_frameworks_and_a_baseline(run_with_stubs, failing):
    status, items = run_with_stubs("--stages speed --only mutag", dict.fromkeys(failing, "raises"))
    assert status == 1
    assert items["gin.mutag.64.32"]["speedup"] is None


def test_other_processes_and_their_children_are_suspended_during_timing():
    manager = ProcessManager("cpu")
    command = ["sh", "-c", "sleep 600 & wait"]
    try:
        timed, other = (manager.spawn(command, {"PATH": "/usr/bin:/bin"}) for _ in range(2))
        parent = psutil.Process(other.pid)
        wait_until(parent.children)
        group = [parent, *parent.children()]
        with manager.suspend_others([timed]):
            wait_until(lambda: all(p.status() == psutil.STATUS_STOPPED for p in group))
            assert psutil.Process(timed.pid).status() != psutil.STATUS_STOPPED
        wait_until(lambda: all(p.status() != psutil.STATUS_STOPPED for p in group))
    finally:
        manager.close()
    assert timed.wait(10) < 0 and other.wait(10) < 0


@pytest.mark.slow
def test_rehearsal_on_cpu_passes(output_directory):
    command = [sys.executable, "-m", "harness.benchmarks.gpu_check", "--pyg", sys.executable]
    command += ["--out", str(output_directory), "--device", "cpu", "--only", "complex"]
    command += ["--stages", "repeatability", "agreement"]
    process = subprocess.run(command, cwd=race.CHECKOUT, capture_output=True, text=True)
    assert process.returncode == 0, (output_directory / "README.md").read_text("utf-8")
    items = read_items(output_directory)
    first, second = items["complex.umls"]["runs"]
    assert first == second and {"curves", "params/entities"} <= set(first["digests"])
    assert items["complex"]["agreement"]["outputs"] < 1e-5
