"""On a sampled graph, each layer of a stack computes only the rows that the targets depend on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import StackConfig
from zoo.hops import hops_of


def trimmed(
    config: StackConfig, graph: GraphsTuple, context: ops.Context | None, layer: ArrayLike
) -> tuple[GraphsTuple, ops.Context | None]:
    """What a layer, counted from 1, sees. The context's mask then covers only the receivers."""
    hops = hops_of(graph)
    if hops is None or config.sampling_obstacle:
        return graph, context
    context, n_senders = context or ops.Context(), graph.nodes.shape[0]
    last = config.layers if context.hidden is None else len(context.hidden) + 1
    if isinstance(layer, int):
        n_receivers, n_edges = hops.within(max(last - layer, 0))
        mask = _first(context.node_mask, n_receivers)
    else:  # the steps of a scan have one shape, so the mask alone leaves rows out
        n_receivers, n_edges = n_senders, len(graph.senders)
        needed = jnp.array([hops.within(left)[0] for left in range(last)])[last - layer]
        mask = jnp.arange(n_senders) < needed
        mask = mask if context.node_mask is None else mask & context.node_mask[:n_senders]
    edges = _first(graph[1:4], n_edges)
    hops = dataclasses.replace(hops, receivers=n_receivers)
    return GraphsTuple(graph.nodes, *edges, hops, graph.n_node, graph.n_edge), ops.Context(
        node_mask=mask,
        edge_weight=_first(context.edge_weight, n_edges),
        degree=_first(context.degree, n_senders),
        numbers=_first(context.numbers, n_senders),
    )


def _first(arrays: Any, count: int) -> Any:
    return jax.tree.map(lambda array: array[:count], arrays)
