"""Graph isomorphism network."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GINConfig, Stage
from zoo.equinox.layers import Linear, MaskedBatchNorm, with_state
from zoo.equinox.stack import Stack


class GINConv(eqx.nn.StatefulLayer):
    """Graph isomorphism layer (Xu et al. 2019, arXiv:1810.00826).

    h'ᵢ = MLP((1 + ε) hᵢ + Σⱼ hⱼ),  over edges j → i,  MLP = linear → batch norm → ReLU → linear.
    ε is 0, or learned from there. The MLP's inner width is `inner_features`.
    """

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
        key: PRNGKeyArray,
    ) -> None:
        first_key, second_key = jax.random.split(key)
        inner = inner_features or features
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
        edges, weights = ops.with_self_loops(graph, context and context.edge_weight, replace=False)

        def mix(h: Array) -> Array:
            total = ops.aggregate(edges, h, "sum", weights)
            return total if self.epsilon is None else total + self.epsilon * ops.own_rows(graph, h)

        # At equal widths, project first: the input has zeros to skip, and the gradient has none.
        h = ops.narrow_side(graph, self.first, mix, self.first.features - 1)
        h, state = self.norm(h, context, state)
        return with_state(graph._replace(nodes=self.second(jax.nn.relu(h))), state)


class GIN(Stack):
    @staticmethod
    def make_conv(config: GINConfig, stage: Stage, key: PRNGKeyArray) -> GINConv:
        widths = (stage.in_features, stage.features, config.hidden)
        return GINConv(*widths, config.learn_epsilon, stage.use_bias, key=key)
