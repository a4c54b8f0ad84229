"""Graph attention network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GATConfig, Stage
from zoo.equinox.layers import Linear, add_bias, new_bias, training_key
from zoo.equinox.stack import Stack


class GATConv(eqx.Module):
    """Graph attention (Veličković et al. 2018, arXiv:1710.10903).

    h'ᵢ = Σⱼ αᵢⱼ zⱼ + b,  z = h W,  αᵢⱼ = softmaxⱼ LeakyReLU(aₛ·zⱼ + aᵣ·zᵢ),  over edges j → i.
    Each node also attends to itself, once, whether or not the graph holds that loop.

    Heads of `features` each are concatenated, or else averaged. `dropout_rate` acts on α, and
    `value_dropout_rate` on the z of the sum. `return_attention` also gives α, before dropout.
    """

    project: Linear
    attention: Float[Array, "2 head feature"]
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
        *,
        key: PRNGKeyArray,
    ) -> None:
        project_key, attention_key = jax.random.split(key)
        self.project = Linear(in_features, heads * features, use_bias=False, key=project_key)
        shape = (2, heads, features)
        self.attention = glorot_uniform(batch_axis=0)(attention_key, shape, jnp.float32)
        self.bias = new_bias(heads * features if concat else features, use_bias)
        self.dropout_rate, self.value_dropout_rate = dropout_rate, value_dropout_rate
        self.concat, self.inference = concat, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
        return_attention: bool = False,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.Attention]:
        graph, context = ops.validate_inputs(graph, context)
        width, shape = self.project.features, self.attention.shape[1:]
        key = training_key(self.inference, key, bool(self.dropout_rate or self.value_dropout_rate))
        attention_key, value_key = ops.split(key, 2)

        edges, weights = ops.with_self_loops(graph, context and context.edge_weight)
        z = self.project(graph.nodes)
        sent, received = ops.head_scores(z, self.attention)
        z = ops.dropout(z, self.value_dropout_rate, value_key, context).reshape(-1, *shape)
        received = ops.own_rows(graph, received)
        h = ops.attend(
            edges,
            sent,
            received,
            z,
            weights,
            rate=self.dropout_rate,
            key=attention_key,
            context=context,
        )
        h = h.reshape(-1, width) if self.concat else h.mean(1)
        graph = graph._replace(nodes=add_bias(h, self.bias))
        if return_attention:
            return graph, ops.attention_weights(edges, sent, received, weights)
        return graph


class GAT(Stack):
    @staticmethod
    def make_conv(config: GATConfig, stage: Stage, key: PRNGKeyArray) -> GATConv:
        return GATConv(stage.in_features, **config.conv_options(stage), key=key)
