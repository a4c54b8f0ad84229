"""The steps of a stack that own no parameters, for both frameworks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import Output, StackConfig, Stage
from zoo.ops.sharding import match_varying_axes
from zoo.trimming import trimmed


class Shared(NamedTuple):
    """What is the same for every block."""

    graph: GraphsTuple  # its nodes are the first block's input
    context: ops.Context | None


class Place(NamedTuple):
    """What each block has to itself, beside its weights. A scan runs along both."""

    layer: ArrayLike  # counted from 1
    key: PRNGKeyArray | None


class Layer(NamedTuple):
    """What one block gives; or, along a leading axis, all those of a scan."""

    hidden: Array
    attention: ops.Attention | None


def share(
    config: StackConfig, graph: GraphsTuple, context: ops.Context | None, key: PRNGKeyArray | None
) -> Shared:
    key = None if config.drop_edge_layerwise else key
    return Shared(graph, _drop_edges(config, graph, context, key))


def places(stages: list[Stage], key: PRNGKeyArray | None) -> list[Place]:
    found, layer = [], 1
    for stage, own in zip(stages, ops.split(key, len(stages)), strict=True):
        if stage.repeat == 1:
            found.append(Place(layer, own))
        else:
            keys = None if own is None else jax.random.split(own, stage.repeat)
            found.append(Place(layer + jnp.arange(stage.repeat), keys))
        layer += stage.repeat
    return found


def enter(
    config: StackConfig, stage: Stage, h: ops.Nodes, place: Place, shared: Shared
) -> tuple[GraphsTuple, ops.Context | None, PRNGKeyArray | None, dict[str, Any]]:
    """What a block calls its convolution with: graph, context, key and further keywords."""
    dropout_key, edge_key, conv_key = ops.split(place.key, 3)
    graph, context = trimmed(config, shared.graph._replace(nodes=h), shared.context, place.layer)
    graph = graph._replace(nodes=ops.dropout(h, stage.dropout, dropout_key, context))
    edge_key = edge_key if config.drop_edge_layerwise else None
    context = _drop_edges(config, graph, context, edge_key)
    offered = {"initial": ops.own_rows(graph, shared.graph.nodes), "layer": place.layer}
    return graph, context, conv_key, {name: offered[name] for name in stage.takes}


def pair_norm(config: StackConfig, h: Array, shared: Shared) -> Array:
    if config.pairnorm == "none":
        return h
    options: dict[str, Any] = {"mode": config.pairnorm, "scale": config.pairnorm_scale}
    return ops.pair_norm(shared.graph, h, shared.context, **options)


def leave(config: StackConfig, stage: Stage, h: Any, out: Array) -> Array:
    """The activation, then the residual. The previous layer is the last columns of `h`."""
    if stage.is_embedding:
        return ops.unit_rows(out)
    out = ops.ACTIVATIONS[config.activation](out)
    return out + h[: out.shape[0], -stage.features :] if stage.residual else out


def recall(h: Array, layer: Layer, number: int, shared: Shared) -> tuple[Array, Layer]:
    """What a block, counted from 0, gives; or its output from the context, so that XLA drops it."""
    given = (shared.context and shared.context.hidden) or ()
    known = given[number] if number < len(given) else None
    return (h, layer) if known is None else (known, Layer(known, None))


def pool(pooling: Callable, layer: Layer, shared: Shared) -> tuple[Array, Layer, Shared]:
    """Later blocks see only the nodes and edges that `pooling` leaves."""
    graph, context = pooling(shared.graph._replace(nodes=layer.hidden), shared.context)
    return graph.nodes, layer._replace(hidden=graph.nodes), shared._replace(context=context)


def input_of(stage: Stage, last_input: Any, last_output: Any) -> ops.Nodes:
    if not stage.reads_all:
        return last_output
    return ops.concatenate_layers([last_input[: last_output.shape[0]], last_output])


def prepare_carry(stage: Stage, h: ops.Nodes, *inputs: Any) -> ops.Nodes:
    """Return `h`, typed for `jax.shard_map` as a scanned stage that reads `inputs` returns it."""
    return h if stage.repeat == 1 else match_varying_axes(h, inputs)


def states(layers: list[Layer]) -> ops.States:
    """For the nodes that the last layer has."""
    return [layer.hidden[..., : layers[-1].hidden.shape[-2], :] for layer in layers]


def output(logits: Any, layers: list[Layer]) -> Output:
    each = [single for layer in layers for single in _unstack(layer)]
    attention = tuple(layer.attention for layer in each if layer.attention is not None)
    return Output(logits, tuple(layer.hidden for layer in each), attention=attention)


def inner_layers(output: Output) -> Sequence[Array]:
    """Without the layer that gives the logits, unless there is no other."""
    return [layer for layer in output.hidden if layer is not output.logits] or output.hidden


def _unstack(layer: Layer) -> list[Layer]:
    if layer.hidden.ndim == 2:
        return [layer]
    leaves, tree = jax.tree.flatten(layer)
    return [jax.tree.unflatten(tree, step) for step in zip(*map(jnp.unstack, leaves), strict=True)]


def _drop_edges(
    config: StackConfig, graph: GraphsTuple, context: ops.Context | None, key: PRNGKeyArray | None
) -> ops.Context | None:
    return ops.drop_edges(graph, config.drop_edge, key, context, directed=config.drop_edge_directed)
