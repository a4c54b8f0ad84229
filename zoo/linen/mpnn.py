"""Message passing with any message and update."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import MPNNConfig, Stage
from zoo.linen.gilmer import GilmerConv
from zoo.linen.layers import Linear
from zoo.linen.stack import Stack


class MessagePassing(nn.Module):
    """The general message-passing layer (Gilmer et al. 2017, arXiv:1704.01212).

    h'ᵢ = update(hᵢ, ⊕ⱼ message(hⱼ, hᵢ, eⱼᵢ)),  over edges j → i,  ⊕ = sum, mean or max.
    Both are functions or modules on whole arrays: `message` gets a row per edge (its third
    argument is `graph.edges`, which may be None) and `update` a row per node.
    """

    message: Callable[[Array, Array, Any], Array]
    update: Callable[[Array, Array], Array]
    aggregator: ops.Reduction = "sum"

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context, "node *feature")
        h, edges = ops.dense(graph.nodes), ops.adjacency_of(graph)
        own = ops.own_rows(graph, h)
        messages = self.message(ops.at_senders(edges, h), ops.at_receivers(edges, own), graph.edges)
        weights = context and context.edge_weight
        received = ops.aggregate_edges(edges, messages, self.aggregator, weights)
        return graph._replace(nodes=self.update(own, received))


class Message(nn.Module):
    """ReLU([hⱼ ‖ hᵢ ‖ eⱼᵢ] W + b), without e if `edge_features` is 0."""

    features: int
    edge_features: int

    @nn.compact
    def __call__(self, sender: Array, receiver: Array, edge: Any) -> Array:
        parts = [sender, receiver, edge] if self.edge_features else [sender, receiver]
        return jax.nn.relu(Linear(self.features, name="project")(jnp.concatenate(parts, -1)))


class Update(nn.Module):
    """[hᵢ ‖ mᵢ] W + b"""

    features: int
    use_bias: bool

    @nn.compact
    def __call__(self, h: Array, received: Array) -> Array:
        project = Linear(self.features, self.use_bias, name="project")
        return project(jnp.concatenate([h, received], -1))


class MPNN(Stack):
    @staticmethod
    def make_conv(config: MPNNConfig, stage: Stage) -> MessagePassing | GilmerConv:
        if config.form == "gilmer":
            options = (config.steps, config.edge_hidden, bool(config.edge_features))
            return GilmerConv(stage.features, *options, name="conv")
        # Without a parent, the two are stored under the layer that takes them.
        message = Message(config.hidden, config.edge_features, parent=None)
        update = Update(stage.features, stage.use_bias, parent=None)
        return MessagePassing(message, update, config.aggregator, name="conv")
