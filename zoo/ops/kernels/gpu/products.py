"""Small products of node features, as those of a single segment.

Without autotuning, XLA reserves 32 MB for cuBLAS, which is more than a small graph's whole step.
"""

import jax
import jax.numpy as jnp

from zoo.ops.kernels.errors import KernelNotApplicable
from zoo.ops.kernels.gpu.segments import segment_outer, segment_project

MAX_ROWS = 2**16
MAX_WIDTH = 128


def project(_: None, x: jax.Array, kernel: jax.Array) -> list[jax.Array]:
    """x @ kernel."""
    starts = _make_starts(x, kernel)
    return [segment_project(starts, x[:, None], kernel[None, None])[0][:, 0]]


def outer_sum(_: None, x: jax.Array, y: jax.Array) -> list[jax.Array]:
    """xᵀ @ y."""
    return [segment_outer(_make_starts(x, y), x[:, None], y[:, None])[0][0, 0]]


def _make_starts(x: jax.Array, y: jax.Array) -> jax.Array:
    if len(x) > MAX_ROWS or max(x.shape[1], y.shape[1]) > MAX_WIDTH:
        raise KernelNotApplicable
    # The kernels clamp -1 to 0. XLA would rewrite [0, n] as an iota, which costs a launch.
    return jnp.array([-1, len(x)], jnp.int32)
