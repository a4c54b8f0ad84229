"""Heterogeneous graph attention network."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import HANConfig, Stage
from zoo.linen.layers import Linear, add_bias, training_key
from zoo.linen.stack import Stack


class HANConv(nn.Module):
    """Heterogeneous graph attention (Wang et al. 2019, arXiv:1903.07293).

    zᵢₚ = ELU(GATₚ(h)ᵢ) on the edges of each metapath p, with one self-loop per node;
    βₚ = softmaxₚ meanᵢ q·tanh(zᵢₚ W + b), over the nodes of i's type and graph;  h'ᵢ = Σₚ βₚ zᵢₚ.

    `graph.edges` holds each edge's p, as `zoo.metapath_graph` gives it. Heads of `features` each
    are concatenated. `dropout_rate` acts on GAT's α. `return_attention` gives both α and β.
    """

    features: int
    heads: int = 1
    metapaths: int = 1
    semantic_features: int = 128
    dropout_rate: float = 0.0

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
        return_attention: bool = False,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.MetapathAttention]:
        graph, context = ops.validate_inputs(graph, context)
        count, width = self.metapaths, self.heads * self.features
        shape = (2, count, self.heads, self.features)
        attention = self.param("attention", glorot_uniform(batch_axis=(0, 1)), shape, jnp.float32)
        key = training_key(self, train, rng, bool(self.dropout_rate))

        edges, weights = ops.metapath_copies(graph, count, context)
        z = Linear(count * width, use_bias=False, name="project")(graph.nodes)
        scores = ops.head_scores(z, attention.reshape(2, -1, self.features))
        sent, received = (side.reshape(-1, self.heads) for side in scores)
        z = z.reshape(-1, *shape[2:])
        z = ops.attend(
            edges, sent, received, z, weights, rate=self.dropout_rate, key=key, context=context
        )
        z = ops.ACTIVATIONS["elu"](add_bias(self, z.reshape(-1, count * width))).reshape(-1, width)

        inner = jnp.tanh(Linear(self.semantic_features, name="semantic")(z))
        votes = Linear(1, use_bias=False, name="query")(inner).reshape(-1, count)
        beta = ops.semantic_weights(graph, votes, context)
        graph = graph._replace(nodes=ops.mix_metapaths(z, beta))
        if return_attention:
            return graph, ops.both_levels(
                ops.attention_weights(edges, sent, received, weights), beta
            )
        return graph


class HAN(Stack):
    @staticmethod
    def make_conv(config: HANConfig, stage: Stage) -> HANConv:
        return HANConv(**config.conv_options(), name="conv")
