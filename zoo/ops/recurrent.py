"""LSTMs along each node's neighbours and layers, with gates as i, f, g, o; and a GRU's step."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from zoo.ops.adjacency import Adjacency, Context, Edges, adjacency_of, rows_at
from zoo.ops.gather import take_rows
from zoo.ops.layers import States, stack_layers
from zoo.ops.random import edge_numbers, random_bits
from zoo.ops.shapes import check_shapes
from zoo.ops.sharding import match_varying_axes
from zoo.ops.validation import validate_operands


@validate_operands
def lstm_aggregate(
    graph: Edges,
    inputs: Float[Array, "sender 4*hidden"],
    kernel: Float[Array, "hidden 4*hidden"],
    bias: Float[Array, " 4*hidden"],
    weights: Float[Array, " edge"] | None = None,
    *,
    limit: int,
    key: PRNGKeyArray | None = None,
    context: Context | None = None,
) -> Float[Array, "receiver hidden"]:
    """The last output of an LSTM over at most `limit` neighbours of each node; 0 without any.

    `inputs` are the senders' features times the input kernel.
    Neighbours come in the order of the edges or, given a key, in a random one.
    """
    adjacency = adjacency_of(graph)
    if weights is not None:
        adjacency = adjacency.keeping(weights != 0)

    @jax.checkpoint
    def step(carry: tuple[Array, Array], edges: Array) -> tuple[tuple[Array, Array], None]:
        def advance(h: Array, c: Array) -> tuple[Array, Array]:
            x = take_rows(inputs, rows_at(adjacency.senders, edges))
            x = x if weights is None else x * rows_at(weights, edges)[:, None].astype(x.dtype)
            new_h, new_c = _cell(x + h @ kernel + bias[None], c)
            return jnp.where(running, new_h, h), jnp.where(running, new_c, c)

        running = (edges < adjacency.n_edges)[:, None]
        return jax.lax.cond(running.any(), advance, lambda h, c: (h, c), *carry), None

    zeros = jnp.zeros((adjacency.n_receivers, kernel.shape[0]), jnp.result_type(inputs, kernel))
    sequences = _sequences(adjacency, limit, key, context)
    zeros = match_varying_axes(zeros, sequences, inputs, kernel, bias, weights)
    (h, _), _ = jax.lax.scan(step, (zeros, zeros), sequences)
    return h


@validate_operands
def attend_to_layers(
    states: States,
    kernels: Float[Array, "2 feature+hidden 4*hidden"],
    biases: Float[Array, "2 4*hidden"],
    vectors: Float[Array, "2 hidden"],
) -> Float[Array, "node feature"]:
    """Each node's mean over its layers, weighted by a softmax of scores from two LSTMs.

    The first runs forward and the second backward. A kernel acts on the input and the last output
    side by side, and a layer's score is the sum of both outputs' dot products with `vectors`.
    """
    stacked = stack_layers(states)
    check_shapes({"kernels": (kernels, f"2 {stacked.shape[2] + vectors.shape[1]} gate")})
    zeros = jnp.zeros((stacked.shape[1], vectors.shape[1]), jnp.result_type(stacked, kernels))
    zeros = match_varying_axes(zeros, stacked, kernels, biases)

    def scores(side: int) -> Float[Array, "layer node"]:
        @jax.checkpoint
        def step(carry: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
            h, c = _cell(jnp.hstack([x, carry[0]]) @ kernels[side] + biases[side, None], carry[1])
            return (h, c), h @ vectors[side]

        return jax.lax.scan(step, (zeros, zeros), stacked, reverse=bool(side))[1]

    return (jax.nn.softmax(scores(0) + scores(1), axis=0)[..., None] * stacked).sum(0)


@validate_operands
def gru(
    h: Float[Array, "node hidden"],
    from_input: Float[Array, "node 3*hidden"],
    from_state: Float[Array, "node 3*hidden"],
) -> Float[Array, "node hidden"]:
    """A GRU's next state, given the linear maps of its input and of h, each as r, z, n."""
    (r, z, n), (own_r, own_z, own_n) = (jnp.split(x, 3, axis=1) for x in (from_input, from_state))
    candidate = jnp.tanh(n + jax.nn.sigmoid(r + own_r) * own_n)
    return candidate + jax.nn.sigmoid(z + own_z) * (h - candidate)


def _cell(gates: Array, c: Array) -> tuple[Array, Array]:
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def _sequences(
    adjacency: Adjacency, limit: int, key: PRNGKeyArray | None, context: Context | None
) -> Int[Array, "limit receiver"]:
    """The edge that each node reads at each step; the number of edges once it has run out."""
    starts, _, edges = adjacency.by_receiver
    if key is not None:
        draws = random_bits(key, edge_numbers(adjacency, context))
        edges = jnp.lexsort((draws, adjacency.receivers)).astype(jnp.int32)
    places = starts[None, :-1] + jnp.arange(limit, dtype=jnp.int32)[:, None]
    return jnp.where(places < starts[None, 1:], rows_at(edges, places), adjacency.n_edges)
