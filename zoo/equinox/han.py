"""Heterogeneous graph attention network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import HANConfig, Stage
from zoo.equinox.layers import Linear, add_bias, training_key
from zoo.equinox.stack import Stack


class HANConv(eqx.Module):
    """Heterogeneous graph attention (Wang et al. 2019, arXiv:1903.07293).

    zᵢₚ = ELU(GATₚ(h)ᵢ) on the edges of each metapath p, with one self-loop per node;
    βₚ = softmaxₚ meanᵢ q·tanh(zᵢₚ W + b), over the nodes of i's type and graph;  h'ᵢ = Σₚ βₚ zᵢₚ.

    `graph.edges` holds each edge's p, as `zoo.metapath_graph` gives it. Heads of `features` each
    are concatenated. `dropout_rate` acts on GAT's α. `return_attention` gives both α and β.
    """

    project: Linear
    attention: Float[Array, "2 metapath head feature"]
    bias: Float[Array, " metapath*head*feature"]
    semantic: Linear
    query: Linear
    dropout_rate: float = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        in_features: int,
        features: int,
        heads: int = 1,
        metapaths: int = 1,
        semantic_features: int = 128,
        dropout_rate: float = 0.0,
        *,
        key: PRNGKeyArray,
    ) -> None:
        project_key, attention_key, semantic_key, query_key = jax.random.split(key, 4)
        width, shape = heads * features, (2, metapaths, heads, features)
        self.project = Linear(in_features, metapaths * width, use_bias=False, key=project_key)
        self.attention = glorot_uniform(batch_axis=(0, 1))(attention_key, shape, jnp.float32)
        self.bias = jnp.zeros(metapaths * width, jnp.float32)
        self.semantic = Linear(width, semantic_features, key=semantic_key)
        self.query = Linear(semantic_features, 1, use_bias=False, key=query_key)
        self.dropout_rate, self.inference = dropout_rate, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
        return_attention: bool = False,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.MetapathAttention]:
        graph, context = ops.validate_inputs(graph, context)
        _, count, heads, features = self.attention.shape
        key = training_key(self.inference, key, bool(self.dropout_rate))

        edges, weights = ops.metapath_copies(graph, count, context)
        z = self.project(graph.nodes)
        scores = ops.head_scores(z, self.attention.reshape(2, -1, features))
        sent, received = (side.reshape(-1, heads) for side in scores)
        z = z.reshape(-1, heads, features)
        z = ops.attend(
            edges, sent, received, z, weights, rate=self.dropout_rate, key=key, context=context
        )
        z = add_bias(z.reshape(-1, len(self.bias)), self.bias)
        z = ops.ACTIVATIONS["elu"](z).reshape(-1, heads * features)

        votes = self.query(jnp.tanh(self.semantic(z))).reshape(-1, count)
        beta = ops.semantic_weights(graph, votes, context)
        graph = graph._replace(nodes=ops.mix_metapaths(z, beta))
        if return_attention:
            return graph, ops.both_levels(
                ops.attention_weights(edges, sent, received, weights), beta
            )
        return graph


class HAN(Stack):
    @staticmethod
    def make_conv(config: HANConfig, stage: Stage, key: PRNGKeyArray) -> HANConv:
        return HANConv(stage.in_features, **config.conv_options(), key=key)
