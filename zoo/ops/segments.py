"""Matrix products within each graph of a batch, with no padding to the largest graph.

Graph g has rows starts[g] to starts[g + 1]. The two products are each other's derivatives.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from zoo.ops.adjacency import rows_at
from zoo.ops.primitive import Arrays, accumulator
from zoo.ops.rules import multilinear
from zoo.ops.validation import validate_operands

_ROWS_PER_TILE = 32


@validate_operands
def segment_project(
    sizes: Int[ArrayLike, " graph"],
    x: Float[Array, "node *block a"],
    matrices: Float[Array, "graph *block a b"],
) -> Float[Array, "node b"]:
    """Each row times its own graph's matrix.

    For block-diagonal matrices, give x and `matrices` a second axis of blocks. Rows beyond the
    sum of `sizes` belong to the last graph.
    """
    if x.ndim > 3:
        raise ValueError(f"x has shape {x.shape}, but can have at most one axis of blocks")
    if x.ndim == 2:
        return segment_project(sizes, x[:, None], matrices[:, None])[:, 0]
    return _run(_project, sizes, x, matrices)


@validate_operands
def segment_outer(
    sizes: Int[ArrayLike, " graph"], x: Float[Array, "node a"], y: Float[Array, "node b"]
) -> Float[Array, "graph a b"]:
    """xᵀ y over the rows of each graph."""
    return _run(_outer, sizes, x[:, None], y[:, None])[:, 0]


def _run(op: Any, sizes: ArrayLike, x: Array, y: Array) -> Array:
    if not isinstance(sizes, jax.core.Tracer):
        counts = np.asarray(sizes)
        if (counts < 0).any() or (isinstance(x.shape[0], int) and counts.sum() > x.shape[0]):
            raise ValueError(
                f"sizes must be non-negative and sum to at most the {x.shape[0]} rows of x, "
                f"not {counts}"
            )
    sizes = jnp.asarray(sizes, jnp.int32)
    if sizes.shape == (0,):
        raise ValueError("sizes must have at least one segment")
    # Offsets that ascend and cover x, so that a kernel writes every row exactly once.
    ends = jnp.cumsum(jnp.maximum(sizes, 0)).clip(0, x.shape[0]).at[-1].set(x.shape[0])
    dtype = accumulator(x, y)
    (out,) = op(jnp.pad(ends, (1, 0)), jnp.asarray(x, dtype), jnp.asarray(y, dtype))
    return out.astype(jnp.result_type(x, y))


def _tiles(starts: Array, n_rows: int) -> tuple[Int[Array, " tile"], Int[Array, "tile row"]]:
    """Each graph cut into tiles of one size: their graphs, and their rows or else `n_rows`."""
    n_graphs, counts = starts.shape[0] - 1, -(-jnp.diff(starts) // _ROWS_PER_TILE)
    n_tiles = n_rows // _ROWS_PER_TILE + n_graphs
    owners = jnp.arange(n_graphs).repeat(counts, total_repeat_length=n_tiles)
    place = jnp.arange(n_tiles) - (counts.cumsum() - counts)[owners]
    rows = (starts[owners] + place * _ROWS_PER_TILE)[:, None] + jnp.arange(_ROWS_PER_TILE)[None]
    return owners, jnp.where(rows < starts[owners + 1, None], rows, n_rows)


def _plain_project(starts: Array, x: Array, matrices: Array) -> Arrays:
    owners, rows = _tiles(starts, x.shape[0])
    out = jnp.zeros((*x.shape[:2], matrices.shape[3]), x.dtype)
    products = jnp.einsum("trka,tkab->trkb", rows_at(x, rows), matrices[owners])
    return (out.at[rows].add(products, mode="drop"),)


def _plain_outer(starts: Array, x: Array, y: Array) -> Arrays:
    owners, rows = _tiles(starts, x.shape[0])
    products = jnp.einsum("trka,trkb->tkab", rows_at(x, rows), rows_at(y, rows))
    return (jax.ops.segment_sum(products, owners, starts.shape[0] - 1),)


def _transpose_project(starts: Array, operands: Any, d_results: Arrays) -> Any:
    x, matrices = operands
    if x is None:
        return *_project(starts, *d_results, matrices.mT), None
    return None, *_outer(starts, x, *d_results)


def _transpose_outer(starts: Array, operands: Any, d_results: Arrays) -> Any:
    (x, y), (d_sums,) = operands, d_results
    if x is None:
        return *_project(starts, y, d_sums.mT), None
    return None, *_project(starts, x, d_sums)


_project = multilinear(
    "segment_project", _plain_project, _transpose_project, gpu_kernel="segments.segment_project"
)
_outer = multilinear(
    "segment_outer", _plain_outer, _transpose_outer, gpu_kernel="segments.segment_outer"
)
