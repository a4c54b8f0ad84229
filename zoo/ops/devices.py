"""Statistics of a batch that is divided among devices."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from zoo.ops.shapes import check_shapes

BATCH_AXIS = "zoo_batch"  # under a `jax.shard_map` over this axis, each device holds a part


def is_divided() -> bool:
    try:
        jax.lax.axis_size(BATCH_AXIS)
    except NameError:  # JAX's way to say that no such axis is mapped
        return False
    return True


def batch_sum(x: Any) -> Any:
    """The sum of x over the parts of the batch."""
    return jax.lax.psum(x, BATCH_AXIS) if is_divided() else x


def mean_of_parts(x: Any) -> Any:
    return jax.lax.pmean(x, BATCH_AXIS) if is_divided() else x


def batch_mean(x: Array, weights: Array) -> Array:
    """The weighted mean of all entries, in all parts of the batch; 0 if none has any weight."""
    check_shapes({"x": (x, "*shape"), "weights": (weights, "*shape")})
    weights = weights.astype(x.dtype)
    total, count = batch_sum((jnp.where(weights == 0, 0, x * weights).sum(), weights.sum()))
    return total / jnp.where(count == 0, 1, count)


def first_row(rows: int) -> Any:
    """Where this part starts, in a batch whose parts each have so many rows."""
    return rows * jax.lax.axis_index(BATCH_AXIS) if is_divided() else 0
