"""Graph attention network."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GATConfig, Stage
from zoo.linen.layers import Linear, add_bias, training_key
from zoo.linen.stack import Stack


class GATConv(nn.Module):
    """Graph attention (Veličković et al. 2018, arXiv:1710.10903).

    h'ᵢ = Σⱼ αᵢⱼ zⱼ + b,  z = h W,  αᵢⱼ = softmaxⱼ LeakyReLU(aₛ·zⱼ + aᵣ·zᵢ),  over edges j → i.
    Each node also attends to itself, once, whether or not the graph holds that loop.

    Heads of `features` each are concatenated, or else averaged. `dropout_rate` acts on α, and
    `value_dropout_rate` on the z of the sum. `return_attention` also gives α, before dropout.
    """

    features: int
    heads: int = 1
    dropout_rate: float = 0.0
    value_dropout_rate: float = 0.0
    concat: bool = True
    use_bias: bool = True

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
        return_attention: bool = False,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.Attention]:
        graph, context = ops.validate_inputs(graph, context)
        width, shape = self.heads * self.features, (self.heads, self.features)
        project = Linear(width, use_bias=False, name="project")
        attention = self.param("attention", glorot_uniform(batch_axis=0), (2, *shape), jnp.float32)
        key = training_key(self, train, rng, bool(self.dropout_rate or self.value_dropout_rate))
        attention_key, value_key = ops.split(key, 2)

        edges, weights = ops.with_self_loops(graph, context and context.edge_weight)
        z = project(graph.nodes)
        sent, received = ops.head_scores(z, attention)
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
        graph = graph._replace(nodes=add_bias(self, h) if self.use_bias else h)
        if return_attention:
            return graph, ops.attention_weights(edges, sent, received, weights)
        return graph


class GAT(Stack):
    @staticmethod
    def make_conv(config: GATConfig, stage: Stage) -> GATConv:
        return GATConv(**config.conv_options(stage), name="conv")
