"""Heterogeneous graph transformer."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, ones, zeros
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import HGTConfig, Stage
from zoo.linen.layers import training_key
from zoo.linen.stack import Stack


class TypedLinear(nn.Module):
    """x W + b, with the W and b of each node's type."""

    features: int
    node_types: int

    @nn.compact
    def __call__(self, graph: GraphsTuple, x: ops.Nodes) -> Float[Array, "node feature"]:
        shape = (self.node_types, x.shape[1], self.features)
        kernel = self.param("kernel", glorot_uniform(batch_axis=0), shape, jnp.float32)
        bias = self.param("bias", zeros, shape[::2], jnp.float32)
        return ops.typed_project(graph, x, kernel) + ops.of_own_type(graph, bias)


class HGTConv(nn.Module):
    """Heterogeneous graph transformer layer (Hu et al. 2020, arXiv:2003.01332).

    Per head, for an edge j → i of relation r:  αᵢⱼ = softmax (kⱼ Aᵣ)·qᵢ μᵣ / √d,  over all edges
    into i, whatever their relation;  mᵢ = Σⱼ αᵢⱼ vⱼ Mᵣ;  h'ᵢ = LN(g Linear(GELU(mᵢ)) + (1 − g) hᵢ).
    The maps to q, k and v, the Linear, the gate g and the norm are those of the node's type.

    Heads of `features` each are concatenated. If h has another width, g is 1.
    """

    features: int
    heads: int = 1
    node_types: int = 1
    relations: int = 1
    dropout_rate: float = 0.0
    use_norm: bool = True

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
        h, types, width = graph.nodes, self.node_types, self.heads * self.features
        shape = (2, self.relations, self.heads, self.features, self.features)
        matrices = self.param("matrices", glorot_uniform(batch_axis=(0, 1, 2)), shape, jnp.float32)
        prior = self.param("prior", ones, shape[1:3], jnp.float32)
        key = training_key(self, train, rng, bool(self.dropout_rate))

        own = graph._replace(nodes=ops.own_rows(graph, h))
        q = TypedLinear(width, types, name="query")(own, own.nodes)
        k, v = (TypedLinear(width, types, name=name)(graph, h) for name in ("key", "value"))
        scoring = matrices[0] * prior[..., None, None] * self.features**-0.5
        m, attention = ops.relational_attention(graph, q, k, v, scoring, matrices[1], context)
        out = TypedLinear(width, types, name="merge")(own, ops.gelu(m))
        out = ops.dropout(out, self.dropout_rate, key, context)
        if h.shape[1] == width:
            gate = jax.nn.sigmoid(self.param("skip", ones, (types, 1), jnp.float32))
            gate = ops.of_own_type(own, gate)
            out = gate * out + (1 - gate) * ops.dense(own.nodes)
        if self.use_norm:
            scale = self.param("scale", ones, (types, width), jnp.float32)
            bias = self.param("bias", zeros, (types, width), jnp.float32)
            out = ops.typed_norm(own, out, scale, bias)
        graph = graph._replace(nodes=out)
        return (graph, attention) if return_attention else graph


class HGT(Stack):
    @staticmethod
    def make_conv(config: HGTConfig, stage: Stage) -> HGTConv:
        return HGTConv(**config.conv_options(), name="conv")
