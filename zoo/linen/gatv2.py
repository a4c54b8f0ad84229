"""Graph attention, second version."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GATv2Config, Stage
from zoo.linen.layers import Linear, add_bias, training_key
from zoo.linen.stack import Stack


class GATv2Conv(nn.Module):
    """Dynamic graph attention (Brody et al. 2022, arXiv:2105.14491).

    h'ᵢ = Σⱼ αᵢⱼ sⱼ + b,  αᵢⱼ = softmaxⱼ a·LeakyReLU(sⱼ + rᵢ),  s = h Wₛ + bₛ,  r = h Wᵣ + bᵣ,
    over edges j → i and i itself. `share_weights` makes r the same as s.

    The other options are those of `GATConv`.
    """

    features: int
    heads: int = 1
    dropout_rate: float = 0.0
    value_dropout_rate: float = 0.0
    concat: bool = True
    use_bias: bool = True
    share_weights: bool = False

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        return_attention: bool = False,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.Attention]:
        graph, context = ops.validate_inputs(graph, context)
        width, shape = self.heads * self.features, (self.heads, self.features)
        vector = self.param("attention", glorot_uniform(), shape, jnp.float32)
        key = training_key(self, train, rng, bool(self.dropout_rate or self.value_dropout_rate))
        attention_key, value_key = ops.split(key, 2)

        edges, weights = ops.with_self_loops(graph, context and context.edge_weight)
        sent = Linear(width, name="sender")(graph.nodes).reshape(-1, *shape)
        received = ops.own_rows(graph, sent)
        if not self.share_weights:
            own = ops.own_rows(graph, graph.nodes)
            received = Linear(width, name="receiver")(own).reshape(-1, *shape)
        values = ops.dropout(sent, self.value_dropout_rate, value_key, context)
        h = ops.attend_dynamically(
            edges,
            sent,
            received,
            vector,
            values,
            weights,
            rate=self.dropout_rate,
            key=attention_key,
            context=context,
        )
        h = h.reshape(-1, width) if self.concat else h.mean(1)
        graph = graph._replace(nodes=add_bias(self, h) if self.use_bias else h)
        if return_attention:
            return graph, ops.dynamic_attention(edges, sent, received, vector, weights)
        return graph


class GATv2(Stack):
    @staticmethod
    def make_conv(config: GATv2Config, stage: Stage) -> GATv2Conv:
        return GATv2Conv(**config.conv_options(stage), name="conv")
