"""Groups edges into rows, and walks the rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from numba import uint64
from numba.extending import register_jitable

from zoo.ops.kernels.cpu import ffi


def sort_edges(ends: tuple[jax.Array, jax.Array], *, size: int) -> tuple[jax.Array, ...]:
    starts = jax.ShapeDtypeStruct((size + 1,), jnp.int32)
    return tuple(ffi.call(_counting_sort, (), ends, (starts, *ends), chunks=1))


def _counting_sort() -> Callable:
    def body(
        _: int, __: int, rows: Any, others: Any, starts: Any, neighbours: Any, edges: Any
    ) -> None:
        spare = uint64(len(starts) - 1)  # the row that collects every index out of range
        for row in range(len(starts)):
            starts[row] = 0
        for edge in range(len(rows)):
            starts[min(uint64(rows[edge]), spare)] += 1
        total = 0
        for row in range(len(starts)):
            starts[row] = total = total + starts[row]
        # Filling backwards keeps the edges' order and leaves each counter at its row's start.
        for edge in range(len(rows) - 1, -1, -1):
            slot = min(uint64(rows[uint64(edge)]), spare)
            starts[slot] = place = starts[slot] - 1
            neighbours[uint64(place)], edges[uint64(place)] = others[uint64(edge)], edge

    return body


@register_jitable
def places(starts: Any, row: int, neighbours: Any) -> range:
    """Where a row's edges lie in the sorted arrays, cut to their bounds."""
    end = uint64(len(neighbours))
    return range(min(uint64(starts[row]), end), min(uint64(starts[row + 1]), end))


@register_jitable
def ahead(indices: Any, place: int) -> int:
    """The index some edges on: far enough for its row to arrive from memory in time."""
    return indices[min(place + uint64(12), uint64(len(indices) - 1))]
