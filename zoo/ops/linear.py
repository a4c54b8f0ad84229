"""Linear maps of node features."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float
from jraph import GraphsTuple

from zoo.ops.adjacency import count_receivers
from zoo.ops.primitive import Arrays
from zoo.ops.rules import multilinear
from zoo.ops.sparse import Nodes, Selected, SparseFeatures, TypedFeatures, dense
from zoo.ops.validation import validate_inputs, validate_operands

_EDGE_COST = 3  # of a multiply-add along an edge, in those of a matrix product


@validate_operands
def project(
    x: Float[Array, "*row feature"] | Nodes, kernel: Float[Array, "input out"]
) -> Float[Array, "node out"]:
    """`x @ kernel`. On CPU it skips the zeros in `x`, and in the gradients, when that is faster."""
    if x.shape[-1] != kernel.shape[0]:
        raise ValueError(f"The kernel takes {kernel.shape[0]} features, but x has shape {x.shape}")
    dtype = jnp.result_type(x.dtype, kernel)
    x = dense(x) if isinstance(x, Selected) and x.is_dense else x
    if (
        isinstance(x, SparseFeatures | TypedFeatures | Selected)
        or x.ndim != 2
        or dtype.itemsize < 4
    ):
        return x @ kernel
    return _project(None, jnp.asarray(x, dtype), jnp.asarray(kernel, dtype))[0]


def narrow_side(
    graph: GraphsTuple,
    project: Callable[[Nodes], Array],
    mix: Callable[[Array], Array],
    widest: int,
) -> Float[Array, "node out"]:
    """Apply a linear map of features and one of nodes: `mix` first, up to `widest` features.

    On a sampled graph, where `mix` leaves fewer rows, the cheaper order is taken.
    """
    graph, _ = validate_inputs(graph)
    x, n_receivers = graph.nodes, count_receivers(graph)
    n_senders, width = x.shape
    if isinstance(x, SparseFeatures | TypedFeatures) or not getattr(x, "is_dense", True):
        return mix(project(x))
    mix_first = width <= widest
    if n_receivers < n_senders:
        spared = (n_senders - n_receivers) * width * widest
        mix_first = spared >= _EDGE_COST * len(graph.senders) * (width - widest)
    return project(mix(x)) if mix_first else mix(project(x))


def _transpose_project(_: None, operands: Any, d_results: Arrays) -> Any:
    x, kernel = operands
    if x is None:
        return *_project(None, *d_results, kernel.T), None
    return None, *_outer_sum(None, x, *d_results)


def _transpose_outer_sum(_: None, operands: Any, d_results: Arrays) -> Any:
    (x, y), (d_sum,) = operands, d_results
    return (*_project(None, y, d_sum.T), None) if x is None else (None, *_project(None, x, d_sum))


_project = multilinear(
    "project", lambda _, x, kernel: (x @ kernel,), _transpose_project, gpu_kernel="products.project"
)
_outer_sum = multilinear(
    "outer_sum", lambda _, x, y: (x.T @ y,), _transpose_outer_sum, gpu_kernel="products.outer_sum"
)
