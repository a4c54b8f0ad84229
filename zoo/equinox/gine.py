"""Graph isomorphism network with edge features."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GINEConfig, Stage
from zoo.equinox.layers import Linear, MaskedBatchNorm, new_bias, with_state
from zoo.equinox.stack import Stack


class GINEConv(eqx.nn.StatefulLayer):
    """GIN with edge features (Hu et al. 2020, arXiv:1905.12265).

    h'ᵢ = MLP((1 + ε) hᵢ + Σⱼ ReLU(hⱼ + eⱼᵢ W + b)),  over edges j → i,  with the MLP and ε of
    `GINConv`. e is `graph.edges`; with 0 `edge_features`, the message is ReLU(hⱼ).
    """

    kernel: Float[Array, "edge_feature in"] | None
    bias: Float[Array, " in"] | None
    first: Linear
    norm: MaskedBatchNorm
    second: Linear
    epsilon: Float[Array, ""] | None

    def __init__(
        self,
        in_features: int,
        features: int,
        inner_features: int | None = None,  # None: the same as `features`
        learn_epsilon: bool = False,
        use_bias: bool = True,
        *,
        edge_features: int,
        key: PRNGKeyArray,
    ) -> None:
        edges_key, first_key, second_key = jax.random.split(key, 3)
        inner, shape = inner_features or features, (edge_features, in_features)
        self.kernel = glorot_uniform()(edges_key, shape, jnp.float32) if edge_features else None
        self.bias = new_bias(in_features, bool(edge_features))
        self.first = Linear(in_features, inner, use_bias=False, key=first_key)
        self.norm = MaskedBatchNorm(inner)
        self.second = Linear(inner, features, use_bias, key=second_key)
        self.epsilon = jnp.zeros((), jnp.float32) if learn_epsilon else None

    def __call__(  # type: ignore[override]
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        state: eqx.nn.State | None = None,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple | tuple[GraphsTuple, eqx.nn.State]:
        graph, context = ops.validate_inputs(graph, context)
        h, epsilon = ops.dense(graph.nodes), 0 if self.epsilon is None else self.epsilon
        codes = None if self.kernel is None else ops.edge_features(graph)
        weights = context and context.edge_weight
        total = ops.rectified_sum(graph, h, codes, self.kernel, self.bias, weights)
        h, state = self.norm(
            self.first((1 + epsilon) * ops.own_rows(graph, h) + total), context, state
        )
        return with_state(graph._replace(nodes=self.second(jax.nn.relu(h))), state)


class GINE(Stack):
    @staticmethod
    def make_conv(config: GINEConfig, stage: Stage, key: PRNGKeyArray) -> GINEConv:
        options = (config.hidden, config.learn_epsilon, stage.use_bias)
        return GINEConv(
            stage.in_features, stage.features, *options, edge_features=config.edge_features, key=key
        )
