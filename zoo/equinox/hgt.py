"""Heterogeneous graph transformer."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import HGTConfig, Stage
from zoo.equinox.layers import training_key
from zoo.equinox.stack import Stack


class TypedLinear(eqx.Module):
    """x W + b, with the W and b of each node's type."""

    kernel: Float[Array, "type in out"]
    bias: Float[Array, "type out"]

    def __init__(self, in_features: int, features: int, node_types: int, key: PRNGKeyArray) -> None:
        shape = (node_types, in_features, features)
        self.kernel = glorot_uniform(batch_axis=0)(key, shape, jnp.float32)
        self.bias = jnp.zeros(shape[::2], jnp.float32)

    def __call__(self, graph: GraphsTuple, x: ops.Nodes) -> Float[Array, "node out"]:
        return ops.typed_project(graph, x, self.kernel) + ops.of_own_type(graph, self.bias)


class HGTConv(eqx.Module):
    """Heterogeneous graph transformer layer (Hu et al. 2020, arXiv:2003.01332).

    Per head, for an edge j → i of relation r:  αᵢⱼ = softmax (kⱼ Aᵣ)·qᵢ μᵣ / √d,  over all edges
    into i, whatever their relation;  mᵢ = Σⱼ αᵢⱼ vⱼ Mᵣ;  h'ᵢ = LN(g Linear(GELU(mᵢ)) + (1 − g) hᵢ).
    The maps to q, k and v, the Linear, the gate g and the norm are those of the node's type.

    Heads of `features` each are concatenated. If h has another width, g is 1.
    """

    query: TypedLinear
    key: TypedLinear
    value: TypedLinear
    merge: TypedLinear
    matrices: Float[Array, "2 relation head feature feature"]
    prior: Float[Array, "relation head"]
    skip: Float[Array, "type 1"] | None
    scale: Float[Array, "type width"] | None
    bias: Float[Array, "type width"] | None
    dropout_rate: float = eqx.field(static=True)
    inference: bool

    def __init__(
        self,
        in_features: int,
        features: int,
        heads: int = 1,
        node_types: int = 1,
        relations: int = 1,
        dropout_rate: float = 0.0,
        use_norm: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        width, (matrix_key, merge_key, *keys) = heads * features, jax.random.split(key, 5)
        self.query, self.key, self.value = (
            TypedLinear(in_features, width, node_types, own) for own in keys
        )
        self.merge = TypedLinear(width, width, node_types, merge_key)
        shape = (2, relations, heads, features, features)
        self.matrices = glorot_uniform(batch_axis=(0, 1, 2))(matrix_key, shape, jnp.float32)
        self.prior = jnp.ones((relations, heads), jnp.float32)
        self.skip = jnp.ones((node_types, 1), jnp.float32) if in_features == width else None
        self.scale = jnp.ones((node_types, width), jnp.float32) if use_norm else None
        self.bias = jnp.zeros((node_types, width), jnp.float32) if use_norm else None
        self.dropout_rate, self.inference = dropout_rate, False

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
        return_attention: bool = False,
    ) -> GraphsTuple | tuple[GraphsTuple, ops.Attention]:
        graph, context = ops.validate_inputs(graph, context)
        h, features = graph.nodes, self.matrices.shape[-1]
        key = training_key(self.inference, key, bool(self.dropout_rate))

        own = graph._replace(nodes=ops.own_rows(graph, h))
        q, k, v = self.query(own, own.nodes), self.key(graph, h), self.value(graph, h)
        scoring = self.matrices[0] * self.prior[..., None, None] * features**-0.5
        m, attention = ops.relational_attention(graph, q, k, v, scoring, self.matrices[1], context)
        out = ops.dropout(self.merge(own, ops.gelu(m)), self.dropout_rate, key, context)
        if self.skip is not None:
            gate = ops.of_own_type(own, jax.nn.sigmoid(self.skip))
            out = gate * out + (1 - gate) * ops.dense(own.nodes)
        if self.scale is not None and self.bias is not None:
            out = ops.typed_norm(own, out, self.scale, self.bias)
        graph = graph._replace(nodes=out)
        return (graph, attention) if return_attention else graph


class HGT(Stack):
    @staticmethod
    def make_conv(config: HGTConfig, stage: Stage, key: PRNGKeyArray) -> HGTConv:
        return HGTConv(stage.in_features, **config.conv_options(), key=key)
