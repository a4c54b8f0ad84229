"""One contender on one workload. It does one thing for each line of input, so all take turns."""

import ctypes
import importlib
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness.peers.contender import KERNELS_OFF, MEASURES, Contender, Run
from harness.peers.workloads import ARRAYS, Workload
from harness.timing import ms_per_call

_MS_PER_SAMPLE = {"cpu": {"step": 300, "inference": 100}, "cuda": {"step": 40, "inference": 15}}
_JAX = {"ours": "ours", "plain": "ours", KERNELS_OFF: "ours", "loop": "own_loop"}  # their modules
_ENDINGS = {
    "batched": "_batched",
    "sampled": "_sampled",
    "sampling": "_sampled",
    "typed": "_typed",
    "triples": "_triples",
    "ranking": "_triples",
}


def serve(
    library: str, style: str, workload: Workload, data: Path, device: str, steps_only: bool
) -> None:
    name = _JAX.get(library, library + _ENDINGS.get(workload.family, ""))
    module = importlib.import_module(f"harness.peers.{name}")
    with np.load(data) as arrays:
        job = (workload, ARRAYS[workload.family](**arrays), style)
    on_card = device == "cuda" and library not in _JAX
    contender: Contender = _on_card(module.build, *job) if on_card else module.build(*job)
    measures = MEASURES[:1] if steps_only else MEASURES
    runs = {what: run for what in measures if (run := getattr(contender, what))}
    memory = {}
    if steps_only and contender.measure_program_mb:
        memory["program_mb"] = contender.measure_program_mb()
    for run in runs.values():
        run(1)
    _reply("ready")
    if not sys.stdin.readline():  # the parent has exited
        return
    fewest = {"step": contender.fewest_steps, "inference": 1}
    if device == "cpu":  # sandboxed GPU hosts may lack these /proc entries
        peak = _megabytes("VmHWM")
        # Hand freed memory back and restart the high-water mark, to see what steps alone take.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        resting = _megabytes("VmRSS")
    last = {what: ms_per_call(run, fewest[what]) for what, run in runs.items()}
    memory |= {"step_mb": _megabytes("VmHWM") - resting} if device == "cpu" else {}
    _reply(contender.facts | memory | {"first_ms": last})
    for what in map(str.strip, iter(sys.stdin.readline, "stop\n")):
        count = max(int(_MS_PER_SAMPLE[device][what] / last[what]), fewest[what])
        last[what] = ms_per_call(runs[what], count)
        _reply(last[what])
    peak = max(peak, _megabytes("VmHWM")) if device == "cpu" else _card_peak(library)
    _reply(
        {"peak_mb": peak} | (contender.explain() if library == "ours" and not steps_only else {})
    )


def _on_card(build: Callable, *job: Any) -> Contender:
    import torch

    torch.set_float32_matmul_precision("high")  # TensorFloat-32, as JAX has by default
    with torch.device("cuda"):  # only while building, since it slows every call
        contender = build(*job)

    def waiting(launch: Run) -> Run:
        def run(count: int) -> None:
            launch(count)
            torch.cuda.synchronize()

        return run

    inference = contender.inference and waiting(contender.inference)
    return contender._replace(step=waiting(contender.step), inference=inference)


def _card_peak(library: str) -> float:
    if library in _JAX:
        return sys.modules["jax"].devices()[0].memory_stats()["peak_bytes_in_use"] / 2**20
    return sys.modules["torch"].cuda.max_memory_allocated() / 2**20


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def _reply(value: Any) -> None:
    print("REPLY", json.dumps(value), flush=True)


if __name__ == "__main__":
    library, style, workload, data, device, steps_only = json.loads(sys.argv[1])
    serve(library, style, Workload(*workload), Path(data), device, steps_only)
