"""JAX tracing state and batching, as both the ops and their GPU kernels need them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp


def get_matmul_precision() -> str | None:
    """Return the innermost `jax.default_matmul_precision`, or None for the platform's default."""
    return jax.default_matmul_precision.value


def move_mapped_axes(
    arrays: Sequence[jax.Array], axes: Sequence[int | None]
) -> tuple[list[jax.Array], tuple[bool, ...]]:
    """Move each mapped axis to the front, without broadcasting the arrays that have none.

    Args:
        arrays: The arguments of a batching rule.
        axes: The mapped axis of each array, or None.

    Returns:
        The arrays, and whether each one is mapped.
    """
    pairs = zip(arrays, axes, strict=True)
    moved = [array if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in pairs]
    return moved, tuple(axis is not None for axis in axes)
