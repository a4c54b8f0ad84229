"""The self-test's child process: `python -m zoo.ops.self_test DEVICE_ID MODULE...`."""

import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from zoo import ops
from zoo.ops.gpu_dispatch import FallbackWarning
from zoo.ops.gpu_environment import GPU_OPTIONS
from zoo.ops.self_test import MESSAGE_PREFIX, cases

_ROUND_COUNT = 7
_CALLS_PER_ROUND = 5


def measure_case(name: str, inputs: cases.Inputs) -> tuple[float, float, float]:
    """Return the largest relative error of a module, its time and the reference's, in ms."""
    programs = []
    for uses_kernels in (True, False):
        with ops.use_kernels(uses_kernels):
            programs.append(jax.jit(cases.CASES[name]).lower(*inputs).compile(GPU_OPTIONS))
    actual, expected = (jax.device_get(program(*inputs)) for program in programs)
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(actual, expected, strict=True)]
    # Interleaved minima, since another process may be using the device.
    rounds = [[_time_ms(program, inputs) for program in programs] for _ in range(_ROUND_COUNT)]
    kernel_ms, reference_ms = np.min(rounds, axis=0).tolist()
    return float(np.max(errors)), kernel_ms, reference_ms


def _time_ms(program: Callable, inputs: cases.Inputs) -> float:
    start = time.perf_counter()
    jax.block_until_ready([program(*inputs) for _ in range(_CALLS_PER_ROUND)])
    return 1e3 * (time.perf_counter() - start) / _CALLS_PER_ROUND


def _send(message: Any) -> None:
    print(MESSAGE_PREFIX + json.dumps(message), flush=True)


def main(device_id: str, *names: str) -> None:
    jax.config.update("jax_cuda_visible_devices", device_id)
    warnings.simplefilter("error", FallbackWarning)  # or XLA's form would be compared with itself
    inputs = jax.block_until_ready(cases.make_inputs())
    _send("ready")
    for name in names:
        _send(measure_case(name, inputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
