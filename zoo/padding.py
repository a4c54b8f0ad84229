"""Recognises what `jraph.pad_with_graphs` appends to a batch, for both frameworks."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool
from jraph import GraphsTuple

from zoo import ops
from zoo.hops import hops_of
from zoo.ops.adjacency import ends_of, find_last_graph
from zoo.ops.validation import validate_inputs


def prepare_inputs(
    graph: GraphsTuple, context: ops.Context | None, is_training: bool
) -> tuple[GraphsTuple, ops.Context | None]:
    """Validate the arguments of a model, and mask the padding of a batch that has no mask.

    Args:
        graph: One graph or a batch.
        context: Its `node_mask`, if it has one, is kept.
        is_training: Whether the model computes batch statistics.

    Returns:
        The graph and the context that the model runs on.
    """
    graph, context = validate_inputs(graph, context)
    has_mask = context is not None and context.node_mask is not None
    if has_mask or hops_of(graph) or jnp.shape(graph.n_node) in ((), (0,), (1,)):
        return graph, context
    precedes_last_graph = jnp.asarray(ops.Context.from_padded_batch(graph).node_mask)
    node_mask = precedes_last_graph | ~_is_padded(graph, is_training)
    return graph, (context or ops.Context())._replace(node_mask=node_mask)


def _is_padded(graph: GraphsTuple, is_training: bool) -> Bool[Array, ""]:
    """Whether the last graph with nodes has only zero features and loops on its first node."""
    node_counts = jnp.asarray(graph.n_node)
    index, first_node = find_last_graph(graph)
    senders, receivers = ends_of(graph)
    edge_count = jnp.asarray(graph.n_edge)[index]
    first_edge = senders.shape[0] - edge_count
    is_loop = (senders == first_node) & (receivers == first_node)
    touches_last_graph = (senders >= first_node) | (receivers >= first_node)
    is_last_edge = jnp.arange(senders.shape[0]) >= first_edge
    matches = (
        (first_node > 0)
        & jnp.where(is_last_edge, is_loop, ~touches_last_graph).all()
        & _is_zero_from(graph.nodes, first_node)
        & _is_zero_from(graph.edges, first_edge)
        & _is_zero_from(graph.globals, index)
    )
    # Isolated nodes with zero features could be real, unless empty graphs follow them. They count
    # as padding only where they would distort the batch statistics: several nodes, in training.
    is_single_node = node_counts[index] == 1
    could_be_real = jnp.where(
        is_single_node, edge_count <= 1, (edge_count == 0) & (not is_training)
    )
    return matches & ((index < node_counts.shape[0] - 1) | ~could_be_real)


def _is_zero_from(features: Any, first_row: Array) -> Bool[Array, ""]:
    """Whether every array of a pytree is zero from `first_row` on."""
    if isinstance(features, ops.SparseFeatures):
        is_inside = features.entries.present & (features.entries.receivers >= first_row)
        return ~(is_inside & (features.values != 0)).any()
    is_zero = jnp.array(True)
    for leaf in jax.tree.leaves(ops.dense(features)):
        if getattr(leaf, "ndim", 0) and (
            jnp.issubdtype(leaf.dtype, jnp.number) or leaf.dtype == bool
        ):
            is_nonzero = jnp.any(leaf != 0, axis=tuple(range(1, leaf.ndim)))
            is_zero &= ~(is_nonzero & (jnp.arange(leaf.shape[0]) >= first_row)).any()
    return is_zero
