"""What a GPU program depends on: the device, XLA's options and the source of the kernels."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import jax

# Autotuning picks each matrix product's algorithm by timing it, so two compilations of one program
# could round differently. Without it, XLA's own products use 16 × 8 tiles, hence cuBLAS.
GPU_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def get_cuda_device() -> Any | None:
    """Return this process's first CUDA device, or None if JAX has none."""
    try:
        return jax.local_devices(backend="cuda")[0]
    except RuntimeError:
        return None


def get_compute_capability() -> int | None:
    """Return that of `get_cuda_device` as an integer, such as 90 for an H100."""
    device = get_cuda_device()
    return device and int(device.compute_capability.replace(".", ""))


@functools.cache
def get_source_digest() -> str:
    """Return a digest that changes with the GPU kernels and with their self-test."""
    package = Path(__file__).parent
    paths = sorted([*package.glob("kernels/gpu/*.py"), *package.glob("self_test/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]
