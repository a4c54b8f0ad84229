"""The plain JAX forms of the ops on edges: the references for the kernels, and sorted variants.

A sorted variant takes the edges in the order of `by_receiver`, and tells XLA so. Its gradients are
the same ops on the reversed edges, which `by_sender` has sorted. TPUs use these variants.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from zoo.ops.adjacency import Adjacency, rows_at
from zoo.ops.primitive import Arrays, accumulator

# On an H100, with fewer edges per node or fewer numbers to add, unsorted atomic adds are faster.
_MIN_SORTED_DEGREE = 8
_MIN_SORTED_SIZE = 2**25


def sum_messages(edges: Adjacency, x: Array, *weights: Array, is_sorted: bool = False) -> Arrays:
    """Σⱼ wᵢⱼ xⱼ, accumulated in at least float32 and returned in the dtype of `x`."""
    messages = rows_at(x, edges.senders).astype(accumulator(x))
    if weights:
        messages = messages * jnp.where(edges.present[:, None], weights[0], 0)[..., None]
    if not edges.is_gather:
        messages = _reduce(jax.ops.segment_sum, edges, messages, is_sorted)
    return (messages.astype(x.dtype),)


def dot_endpoints(
    edges: Adjacency, sent: Array, received: Array, is_sorted: bool = False
) -> Arrays:
    """sentⱼ · receivedᵢ for each edge, in at least float32."""
    sent_rows = rows_at(sent, edges.senders).astype(accumulator(sent))
    return ((sent_rows * _gather_receivers(edges, received, is_sorted)).sum(-1),)


def exponentiate_logits(edges: Adjacency, logits: Array, is_sorted: bool = False) -> Arrays:
    """Each receiver's largest logit, each edge's exp(logit − that), and their sum by receiver."""
    logits = jnp.where(edges.present[:, None], logits, -jnp.inf)
    maximum = _reduce(jax.ops.segment_max, edges, jax.lax.stop_gradient(logits), is_sorted)
    maximum = jnp.where(maximum == -jnp.inf, 0, maximum)
    powers = jnp.exp(logits - _gather_receivers(edges, maximum, is_sorted))
    return maximum, powers, _reduce(jax.ops.segment_sum, edges, powers, is_sorted)


def normalise_logits(edges: Adjacency, logits: Array, is_sorted: bool = False) -> Arrays:
    """The softmax over each receiver's edges."""
    _, powers, totals = exponentiate_logits(edges, logits, is_sorted)
    totals = _gather_receivers(edges, totals, is_sorted)
    return (powers / jnp.where(totals == 0, 1, totals),)


def find_winners(
    operands: tuple[Adjacency, Array, Array | None], is_sorted: bool = False
) -> Arrays:
    """The first edge that has each maximum; the number of edges where there is none."""
    edges, x, weights = operands
    values = rows_at(x, edges.senders)
    values = values if weights is None else values * weights[:, None]
    values = jnp.where(jnp.isnan(values), jnp.inf, values)
    best = _reduce(jax.ops.segment_max, edges, values, is_sorted)
    is_winner = (values == _gather_receivers(edges, best, is_sorted)) & (values > -jnp.inf)
    indices = jnp.arange(edges.n_edges, dtype=jnp.int32)[:, None]
    candidates = jnp.where(is_winner, indices, edges.n_edges)
    return (jnp.minimum(_reduce(jax.ops.segment_min, edges, candidates, is_sorted), edges.n_edges),)


def read_winners(fixed: tuple[Adjacency, Array], x: Array) -> Arrays:
    """The entry of `x` at the sender of each winning edge; 0 where there is none."""
    return (jnp.take_along_axis(x, _get_winning_senders(*fixed), 0, mode="fill", fill_value=0),)


def sum_at_winners(fixed: tuple[Adjacency, Array], d_out: Array) -> Arrays:
    """The transpose of `read_winners`."""
    zeros = jnp.zeros((fixed[0].n_senders, d_out.shape[1]), d_out.dtype)
    columns = jnp.arange(d_out.shape[1])[None]
    return (zeros.at[_get_winning_senders(*fixed), columns].add(d_out, mode="drop"),)


def sum_sorted_messages(edges: Adjacency, x: Array, *weights: Array) -> Arrays:
    if edges.is_gather:
        return sum_messages(edges, x, *weights)
    sorted_weights = (_sort_values(edges, values) for values in weights)
    return sum_messages(_sort_edges(edges), x, *sorted_weights, is_sorted=True)


def sum_messages_on_gpu(edges: Adjacency, x: Array, *weights: Array) -> Arrays:
    """Told that the receivers are sorted, XLA adds up each run before it writes to memory."""
    is_symbolic = any(map(jax.export.is_symbolic_dim, (edges.n_edges, edges.n_receivers)))
    is_large = (
        not is_symbolic
        and edges.n_edges >= _MIN_SORTED_DEGREE * edges.n_receivers
        and edges.n_edges * math.prod(x.shape[1:]) >= _MIN_SORTED_SIZE
    )
    return (sum_sorted_messages if is_large else sum_messages)(edges, x, *weights)


def dot_sorted_endpoints(edges: Adjacency, sent: Array, received: Array) -> Arrays:
    return _unsort_values(edges, *dot_endpoints(_sort_edges(edges), sent, received, True))


def normalise_sorted_logits(edges: Adjacency, logits: Array) -> Arrays:
    sorted_logits = _sort_values(edges, logits)
    return _unsort_values(edges, *normalise_logits(_sort_edges(edges), sorted_logits, True))


def find_sorted_winners(operands: tuple[Adjacency, Array, Array | None]) -> Arrays:
    edges, x, weights = operands
    weights = None if weights is None else _sort_values(edges, weights)
    (positions,) = find_winners((_sort_edges(edges), x, weights), True)  # the sort is stable
    return (jnp.append(edges.by_receiver.edges, edges.n_edges)[positions],)


def sum_sorted_at_winners(fixed: tuple[Adjacency, Array], d_out: Array) -> Arrays:
    edges, winners = fixed
    by_sender = _sort_edges(edges.reversed)
    is_winner = rows_at(winners, by_sender.senders) == edges.by_sender.edges[:, None]
    terms = jnp.where(is_winner, rows_at(d_out, by_sender.senders), 0)
    return (_reduce(jax.ops.segment_sum, by_sender, terms, True),)


def _get_winning_senders(edges: Adjacency, winners: Array) -> Array:
    return rows_at(edges.senders, winners, fill=jnp.iinfo(jnp.int32).max)


def _reduce(segment_op: Callable, edges: Adjacency, values: Array, is_sorted: bool) -> Array:
    return segment_op(values, edges.receivers, edges.n_receivers, is_sorted)


def _gather_receivers(edges: Adjacency, x: Array, is_sorted: bool) -> Array:
    if not is_sorted:
        return rows_at(x, edges.receivers)
    return x.at[edges.receivers].get(mode="fill", fill_value=0, indices_are_sorted=True)


def _sort_edges(edges: Adjacency) -> Adjacency:
    """The endpoints in sorted order. Its indices still refer to the given order."""
    receivers = _sort_values(edges, edges.receivers)
    return dataclasses.replace(edges, senders=edges.by_receiver.neighbours, receivers=receivers)


def _sort_values(edges: Adjacency, values: Array) -> Array:
    return values.at[edges.by_receiver.edges].get(mode="clip", unique_indices=True)


def _unsort_values(edges: Adjacency, values: Array) -> Arrays:
    return (jnp.zeros_like(values).at[edges.by_receiver.edges].set(values, unique_indices=True),)
