"""Graph attention, second version."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GATv2Config, Stage
from zoo.equinox.layers import (
    Linear,
    add_bias,
    new_bias,
    training_key,
)
from zoo.equinox.stack import Stack


class GATv2Conv(eqx.Module):
    """Dynamic graph attention (Brody et al. 2022, arXiv:2105.14491).

    h'ᵢ = Σⱼ αᵢⱼ sⱼ + b,  αᵢⱼ = softmaxⱼ a·LeakyReLU(sⱼ + rᵢ),  s = h Wₛ + bₛ,  r = h Wᵣ + bᵣ,
    over edges j → i and i itself. `share_weights` makes r the same as s.

    The other options are those of `GATConv`.
    """

    sender: Linear
    receiver: Linear | None
    attention: Float[Array, "head feature"]
    bias: Float[Array, " width"] | None
    dropout_rate: float = eqx.field(static=True)
    value_dropout_rate: float = eqx.field(static=True)
    concat: bool = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        in_features: int,
        features: int,
        heads: int = 1,
        dropout_rate: float = 0.0,
        value_dropout_rate: float = 0.0,
        concat: bool = True,
        use_bias: bool = True,
        share_weights: bool = False,
        *,
        key: PRNGKeyArray,
    ) -> None:
        sender_key, receiver_key, attention_key = jax.random.split(key, 3)
        width = heads * features
        self.sender = Linear(in_features, width, key=sender_key)
        self.receiver = None if share_weights else Linear(in_features, width, key=receiver_key)
        self.attention = glorot_uniform()(attention_key, (heads, features), jnp.float32)
        self.bias = new_bias(width if concat else features, use_bias)
        self.dropout_rate, self.value_dropout_rate = dropout_rate, value_dropout_rate
        self.concat, self.inference = concat, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        return_attention: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.Attention]:
        graph, context = ops.validate_inputs(graph, context)
        width, shape = self.sender.features, self.attention.shape
        key = training_key(self.inference, key, bool(self.dropout_rate or self.value_dropout_rate))
        attention_key, value_key = ops.split(key, 2)

        edges, weights = ops.with_self_loops(graph, context and context.edge_weight)
        sent = self.sender(graph.nodes).reshape(-1, *shape)
        received = ops.own_rows(graph, sent)
        if self.receiver is not None:
            received = self.receiver(ops.own_rows(graph, graph.nodes)).reshape(-1, *shape)
        values = ops.dropout(sent, self.value_dropout_rate, value_key, context)
        h = ops.attend_dynamically(
            edges,
            sent,
            received,
            self.attention,
            values,
            weights,
            rate=self.dropout_rate,
            key=attention_key,
            context=context,
        )
        h = h.reshape(-1, width) if self.concat else h.mean(1)
        graph = graph._replace(nodes=add_bias(h, self.bias))
        if return_attention:
            return graph, ops.dynamic_attention(edges, sent, received, self.attention, weights)
        return graph


class GATv2(Stack):
    @staticmethod
    def make_conv(config: GATv2Config, stage: Stage, key: PRNGKeyArray) -> GATv2Conv:
        return GATv2Conv(stage.in_features, **config.conv_options(stage), key=key)
