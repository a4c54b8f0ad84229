"""The steps from layers to whole graphs that own no parameters, for both frameworks."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import DiffPoolConfig, GraphOutput, StackConfig
from zoo.ops.graphs import first_numbers
from zoo.stacking import Layer, output


class Level(NamedTuple):
    """Nodes to read out, with the mask that holds for them."""

    graph: GraphsTuple
    context: ops.Context | None


def without_padding_edges(
    config: StackConfig, graph: GraphsTuple, context: ops.Context | None
) -> GraphsTuple:
    """A batch hangs its spare edges on a few nodes, whose sums a deep stack would overflow."""
    if (
        config.readout == "none"
        or not context
        or context.node_mask is None
        or graph.senders is None
    ):
        return graph
    real = ops.between_real_nodes(graph, context)
    return graph._replace(senders=jnp.where(real, jnp.asarray(graph.senders, jnp.int32), -1))


def levels(
    config: StackConfig, raw: Level, last: Array, layers: list[Layer], pooled: list[ops.Context]
) -> list[Level]:
    """What a stack reads out. `pooled` holds the context after each top-k pooling."""
    if config.readout == "gated" and config.reads_last:
        last = ops.concatenate_layers([last, ops.dense(raw.graph.nodes)])
    hidden = [*output(None, layers).hidden[:-1], last]
    contexts = [*pooled] if pooled else [raw.context] * len(hidden)
    pairs = zip(hidden, contexts, strict=True)
    return chosen(config, raw, [Level(raw.graph._replace(nodes=h), mask) for h, mask in pairs])


def chosen(config: StackConfig, raw: Level, found: list[Level]) -> list[Level]:
    return {"last": found[-1:], "all": [raw, *found]}.get(config.readout_layers, found)


def reduce_nodes(graph: GraphsTuple, mode: str, context: ops.Context | None) -> Array:
    """The readouts that own no parameters: one reduction, or several side by side."""
    h, names = ops.dense(graph.nodes), list[Any](mode.split("_"))
    return jnp.hstack([ops.readout(graph, h, name, context) for name in names])


def embed(config: StackConfig, readouts: list[Array]) -> Array:
    return (
        sum(readouts[1:], readouts[0]) if config.readout_layers == "sum" else jnp.hstack(readouts)
    )


def dropout(x: Array, rate: float, key: PRNGKeyArray | None, level: Level) -> Array:
    """On a row for each graph."""
    return ops.dropout(x, rate, key, ops.Context(numbers=first_numbers(*level)))


def vote(logits: list[Array], rate: float, key: PRNGKeyArray | None, level: Level) -> Array:
    """The sum of several heads' logits, after dropout on each."""
    return dropout(jnp.stack(logits, axis=1), rate, key, level).sum(1)


def graph_output(
    logits: Array, embeddings: Array, layers: list[Layer], pooled: list[ops.Context]
) -> GraphOutput:
    kept = tuple(jnp.asarray(context.node_mask) for context in pooled)
    return GraphOutput(*output(logits, layers), embeddings, kept)


def clustered_output(
    config: DiffPoolConfig,
    logits: Array,
    embeddings: Array,
    found: list[Level],
    coarse: list[ops.Coarse],
) -> GraphOutput:
    losses = (config.link_weight * c.link + config.entropy_weight * c.entropy for c in coarse)
    hidden, assignments = tuple(f.graph.nodes for f in found), tuple(c.assignments for c in coarse)
    return GraphOutput(logits, hidden, sum(losses), (), embeddings, assignments=assignments)
