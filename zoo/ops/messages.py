"""Messages that depend on the features of edges."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from jraph import GraphsTuple

from zoo.ops.adjacency import Adjacency, Edges, adjacency_of, ends_of
from zoo.ops.aggregate import aggregate, aggregate_edges, at_senders, check_rows
from zoo.ops.linear import project
from zoo.ops.primitive import Arrays, accumulator
from zoo.ops.rules import fused
from zoo.ops.shapes import check_shapes
from zoo.ops.validation import validate_operands


def edge_features(graph: GraphsTuple) -> Float[Array, "edge feature"]:
    if getattr(graph.edges, "ndim", None) != 2:
        raise ValueError("The layer takes edge features, so graph.edges must have a row per edge")
    check_rows("graph.edges", graph.edges, ends_of(graph)[0].shape[0], "edges")
    return graph.edges


@validate_operands
def rectified_sum(
    graph: Edges,
    x: Float[Array, "node feature"],
    codes: Float[Array, "edge code"] | None,
    kernel: Float[Array, "code feature"] | None,
    bias: Float[Array, " feature"] | None,
    weights: Float[Array, " edge"] | None = None,
) -> Float[Array, "node feature"]:
    """Σⱼ wᵢⱼ ReLU(xⱼ + codesᵢⱼ kernel + bias) over the edges j → i; without codes, of ReLU(xⱼ)."""
    if codes is None or kernel is None or bias is None:
        return aggregate(graph, jax.nn.relu(x), "sum", weights)
    edges, dtype = adjacency_of(graph), accumulator(x, codes, kernel)
    operands = (jnp.asarray(a, dtype) for a in (x, codes, jnp.vstack([kernel, bias[None]])))
    run: Callable = _rectified if weights is None else functools.partial(_in_turn, weights=weights)
    return run(edges, *operands)[0].astype(jnp.result_type(x, kernel))


@validate_operands
def matrix_messages(
    graph: Edges,
    x: Float[Array, "node in"],
    codes: Float[Array, "edge code"] | None,
    matrices: Float[Array, "code+1 in out"],
    weights: Float[Array, " edge"] | None = None,
) -> Float[Array, "node out"]:
    """Σⱼ wᵢⱼ xⱼ Mᵢⱼ, where Mᵢⱼ is matrices[-1] plus the others weighted by the edge's codes.

    Neighbours are summed once per code and then multiplied, so no edge has a matrix of its own.
    """
    edges = adjacency_of(graph)
    if codes is None:
        check_shapes({"matrices": (matrices, "1 in out")})
    shares = jnp.ones((edges.n_edges, 1), x.dtype)
    if codes is not None:
        shares = jnp.hstack([codes, shares])
    shares = shares if weights is None else shares * weights[:, None]
    sums = aggregate(edges, x[:, None].repeat(len(matrices), axis=1), "sum", shares)
    return project(jax.lax.collapse(sums, 1), jax.lax.collapse(matrices, 0, 2))


def _in_turn(
    edges: Adjacency, x: Array, codes: Array, affine: Array, weights: Array | None = None
) -> Arrays:
    messages = at_senders(edges, x) + project(codes, affine[:-1]) + affine[-1:]
    return (aggregate_edges(edges, jax.nn.relu(messages), "sum", weights),)


_rectified = fused("rectified", _in_turn)
