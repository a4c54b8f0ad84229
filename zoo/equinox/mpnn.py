"""Message passing with any message and update."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MPNNConfig, Stage
from zoo.equinox.gilmer import GilmerConv
from zoo.equinox.layers import Linear
from zoo.equinox.stack import Stack


class MessagePassing(eqx.Module):
    """The general message-passing layer (Gilmer et al. 2017, arXiv:1704.01212).

    h'ᵢ = update(hᵢ, ⊕ⱼ message(hⱼ, hᵢ, eⱼᵢ)),  over edges j → i,  ⊕ = sum, mean or max.
    Both are functions or modules on whole arrays: `message` gets a row per edge (its third
    argument is `graph.edges`, which may be None) and `update` a row per node.
    """

    message: Callable[[Array, Array, Any], Array]
    update: Callable[[Array, Array], Array]
    aggregator: ops.Reduction = eqx.field(static=True, default="sum")

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context, "node *feature")
        h, edges = ops.dense(graph.nodes), ops.adjacency_of(graph)
        own = ops.own_rows(graph, h)
        messages = self.message(ops.at_senders(edges, h), ops.at_receivers(edges, own), graph.edges)
        weights = context and context.edge_weight
        received = ops.aggregate_edges(edges, messages, self.aggregator, weights)
        return graph._replace(nodes=self.update(own, received))


class Message(eqx.Module):
    """ReLU([hⱼ ‖ hᵢ ‖ eⱼᵢ] W + b), without e if `edge_features` is 0."""

    project: Linear
    edge_features: int = eqx.field(static=True)

    def __init__(
        self, in_features: int, features: int, edge_features: int, *, key: PRNGKeyArray
    ) -> None:
        self.project = Linear(2 * in_features + edge_features, features, key=key)
        self.edge_features = edge_features

    def __call__(self, sender: Array, receiver: Array, edge: Any) -> Array:
        parts = [sender, receiver, edge] if self.edge_features else [sender, receiver]
        return jax.nn.relu(self.project(jnp.concatenate(parts, -1)))


class Update(eqx.Module):
    """[hᵢ ‖ mᵢ] W + b"""

    project: Linear

    def __call__(self, h: Array, received: Array) -> Array:
        return self.project(jnp.concatenate([h, received], -1))


class MPNN(Stack):
    @staticmethod
    def make_conv(
        config: MPNNConfig, stage: Stage, key: PRNGKeyArray
    ) -> MessagePassing | GilmerConv:
        if config.form == "gilmer":
            options = (stage.features, config.steps, config.edge_hidden)
            return GilmerConv(*options, edge_features=config.edge_features, key=key)
        message_key, update_key = jax.random.split(key)
        message = Message(stage.in_features, config.hidden, config.edge_features, key=message_key)
        joined = stage.in_features + config.hidden
        update = Update(Linear(joined, stage.features, stage.use_bias, key=update_key))
        return MessagePassing(message, update, config.aggregator)
