"""Checks the GPU kernels against XLA's forms before their first use, and caches the verdict.

The checks run in a child process, because a bad launch can ruin a CUDA context.
"""

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from zoo.cache import cache_folder
from zoo.ops.gpu_environment import get_source_digest

MODULES = (
    "sums",
    "pairs",
    "maxima",
    "softmax",
    "attention",
    "segments",
    "products",
    "transformer",
    "sort",
)
MAX_RELATIVE_ERROR = 1e-4  # float32 sums in another order differ by about 1e-6
MAX_SLOWDOWN = 2.0
TIMEOUT_SECONDS = 300.0
CHILD_COMMAND = (sys.executable, "-P", "-m", "zoo.ops.self_test")
MESSAGE_PREFIX = "self-test: "


class KernelReport(NamedTuple):
    """One module's values and gradients, compared with those of XLA's form."""

    relative_error: float | None = None
    kernel_ms: float | None = None
    reference_ms: float | None = None
    failure: str | None = None  # why the module is not used


class _Outcome(NamedTuple):
    reports: dict[str, KernelReport]
    is_conclusive: bool  # False if the machine's state, not a kernel, may be the cause of a failure


def get_reports(platform: str) -> dict[str, KernelReport]:
    """Return the cached verdict for this device and these libraries, or run the self-test.

    Args:
        platform: "cuda", or "cpu" to check the CPU kernels in the same way.

    Returns:
        A report for each of `MODULES`.
    """
    if platform == "cuda" and importlib.util.find_spec("triton") is None:
        failure = 'Triton is not installed; the "cuda" and "cuda12" extras include it'
        return dict.fromkeys(MODULES, KernelReport(failure=failure))
    path = _get_cache_path(platform)
    with filelock.FileLock(path.with_suffix(".lock")):  # so that parallel workers run it once
        try:
            return {name: KernelReport(**row) for name, row in json.loads(path.read_text()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            print("Checking the GPU kernels, once for this device.", file=sys.stderr)
            return run_self_test(platform)


def run_self_test(platform: str) -> dict[str, KernelReport]:
    """Run the self-test, and cache its verdict unless that may not hold for the next run.

    Args:
        platform: "cuda", or "cpu" to check the CPU kernels in the same way.

    Returns:
        A report for each of `MODULES`.
    """
    reports: dict[str, KernelReport] = {}
    is_conclusive = True
    while remaining := [name for name in MODULES if name not in reports]:
        outcome = _run_child(platform, remaining)
        reports |= outcome.reports
        is_conclusive &= outcome.is_conclusive
    if is_conclusive:
        rows = {name: report._asdict() for name, report in reports.items()}
        _get_cache_path(platform).write_text(json.dumps(rows, indent=1))
    return reports


def judge_measurement(error: float, kernel_ms: float, reference_ms: float) -> KernelReport:
    """Return the report of a module with this relative error and these times."""
    failure = None
    if not error <= MAX_RELATIVE_ERROR:
        failure = f"the relative error in the self-test is {error:.2g}, above {MAX_RELATIVE_ERROR}"
    elif kernel_ms > MAX_SLOWDOWN * reference_ms:
        failure = f"the self-test took {kernel_ms:.3g} ms, and {reference_ms:.3g} ms without them"
    return KernelReport(error, kernel_ms, reference_ms, failure)


def _run_child(platform: str, names: list[str]) -> _Outcome:
    """Check these modules in order, up to the first that ends the process."""
    environment = os.environ | {
        "JAX_PLATFORMS": platform,
        "JAX_ENABLE_X64": "0",
        "ZOO_KERNELS": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the parent has most of the GPU's memory
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [
        *CHILD_COMMAND,
        str(jax.local_devices(backend=platform)[0].local_hardware_id),
        *names,
    ]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            stdout, stderr = child.communicate(timeout=TIMEOUT_SECONDS)
            last_line = stderr.strip().rpartition("\n")[2]
            cause = f"the self-test ended with status {child.returncode} ({last_line})"
            is_conclusive = "RESOURCE_EXHAUSTED" not in stderr and "OUT_OF_MEMORY" not in stderr
        except subprocess.TimeoutExpired:
            child.kill()
            stdout, _ = child.communicate()
            cause = f"the self-test did not finish in {TIMEOUT_SECONDS:g} s"
            is_conclusive = False
    lines = (line for line in stdout.splitlines() if line.startswith(MESSAGE_PREFIX))
    # The first message says that the device works; each later one is a module's measurement.
    messages = [json.loads(line.removeprefix(MESSAGE_PREFIX)) for line in lines]
    reports = {
        name: judge_measurement(*row) for name, row in zip(names, messages[1:], strict=False)
    }
    remaining = names[len(reports) :]
    if not remaining:
        return _Outcome(reports, True)
    is_conclusive &= bool(messages)
    failed = remaining[:1] if is_conclusive else remaining
    return _Outcome(reports | dict.fromkeys(failed, KernelReport(failure=cause)), is_conclusive)


def _get_cache_path(platform: str) -> Path:
    device = jax.local_devices(backend=platform)[0]
    triton = importlib.metadata.version("triton") if platform == "cuda" else None
    key = (device.device_kind, device.client.platform_version, jax.__version__, triton)
    digest = hashlib.sha256(f"{key} {get_source_digest()}".encode()).hexdigest()[:16]
    directory = cache_folder("self-test")
    directory.mkdir(parents=True, exist_ok=True)
    return directory / f"{digest}.json"
