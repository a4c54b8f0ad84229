"""What the self-test computes for each module of kernels, on a graph with every kind of row."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from zoo import ops

NODE_COUNT = 20_000
EDGE_COUNT = 300_000  # enough for the two-launch form of a reduction
HEAD_COUNT = 4
FEATURE_COUNT = 16
_SEGMENT_SIZES = (7, 0, 12_000, 993, 7_000)
_GRAPH_SIZES = (30, 1, 700, 269)
_SORTED_EDGE_COUNT = 5_000
_SORTED_NODE_COUNT = 1_000


class Inputs(NamedTuple):
    edges: ops.Adjacency
    nodes: jax.Array  # (node, head, feature)
    weights: jax.Array  # (edge, head)


def make_inputs() -> Inputs:
    """Return a graph with a hub, long, short and empty rows, and absent edges."""
    random = np.random.default_rng(0)
    endpoints = (NODE_COUNT * random.random((2, EDGE_COUNT)) ** 3).astype(np.int32)
    endpoints[0, ::101] = -1
    with ops.use_kernels(False):
        edges = jax.jit(ops.Adjacency.build, static_argnums=(2, 3))(*endpoints, *[NODE_COUNT] * 2)
    nodes = random.standard_normal((NODE_COUNT, HEAD_COUNT, FEATURE_COUNT), np.float32)
    weights = random.standard_normal((EDGE_COUNT, HEAD_COUNT), np.float32)
    # Rounded, so that their products are exact in TensorFloat-32 too.
    return Inputs(edges, *(jnp.asarray(np.round(64 * x) / 64) for x in (nodes, weights)))


def _add_gradient(function: Callable) -> Callable:
    def run(edges: ops.Adjacency, x: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        out, pull_back = jax.vjp(lambda x: function(edges, x, weights), x)
        cotangent = jnp.resize(weights, out.shape)
        return out, *pull_back(cotangent)

    return run


def _sum(edges: ops.Adjacency, x: jax.Array, weights: jax.Array) -> jax.Array:
    """The second launch gets one buffer twice."""
    return ops.aggregate(edges, x, "sum", weights) + ops.aggregate_edges(edges, weights)[..., None]


def _attend(edges: ops.Adjacency, x: jax.Array, _: jax.Array) -> jax.Array:
    out = ops.attend(edges, x[..., 0], x[..., 1], x, rate=0.5, key=jax.random.key(0))
    return out + ops.attend_dynamically(edges, x, x[::-1], x[0] / 4, x)


def _score_pairs(edges: ops.Adjacency, x: jax.Array, _: jax.Array) -> jax.Array:
    alpha = ops.dynamic_attention(edges, x, x[::-1], x[0] / 4).weights
    return alpha + ops.edge_dot(edges, x, x[::-1]) / FEATURE_COUNT


def _project(_: ops.Adjacency, x: jax.Array, __: jax.Array) -> jax.Array:
    rows = x.reshape(NODE_COUNT, -1)
    return ops.project(rows, rows[: rows.shape[1]])


def _multiply_segments(_: ops.Adjacency, x: jax.Array, weights: jax.Array) -> jax.Array:
    rows = x.reshape(NODE_COUNT, -1)
    matrices = rows[: len(_SEGMENT_SIZES) * rows.shape[1]].reshape(-1, *[rows.shape[1]] * 2)
    return ops.segment_project(np.array(_SEGMENT_SIZES), rows, matrices)


def _attend_globally(_: ops.Adjacency, x: jax.Array, __: jax.Array) -> jax.Array:
    sizes = np.array(_GRAPH_SIZES)
    x = x[: sizes.sum()]
    graph = jraph.GraphsTuple(x, None, None, None, None, sizes, None)
    return ops.global_attention(graph, x, jnp.cos(x), x, rate=0.5, key=jax.random.key(0))


def _sort(edges: ops.Adjacency, *_: jax.Array) -> tuple[jax.Array, ...]:
    endpoints = (edges.senders[:_SORTED_EDGE_COUNT], edges.receivers[:_SORTED_EDGE_COUNT])
    return tuple(ops.Adjacency.build(*endpoints, *[_SORTED_NODE_COUNT] * 2).by_receiver)


CASES: dict[str, Callable] = {
    "sums": _add_gradient(_sum),
    "pairs": _add_gradient(_score_pairs),
    "maxima": _add_gradient(lambda edges, x, _: ops.aggregate(edges, x, "max")),
    "softmax": lambda edges, _, weights: (ops.edge_softmax(edges, weights),),
    "attention": _add_gradient(_attend),
    "segments": _add_gradient(_multiply_segments),
    "products": _add_gradient(_project),
    # The softmax's weights are not exact in TensorFloat-32.
    "transformer": jax.default_matmul_precision("highest")(_add_gradient(_attend_globally)),
    "sort": _sort,
}
