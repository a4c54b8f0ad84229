"""Graph isomorphism network."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import zeros
from jaxtyping import Array, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GINConfig, Stage
from zoo.linen.layers import Linear, MaskedBatchNorm
from zoo.linen.stack import Stack


class GINConv(nn.Module):
    """Graph isomorphism layer (Xu et al. 2019, arXiv:1810.00826).

    h'ᵢ = MLP((1 + ε) hᵢ + Σⱼ hⱼ),  over edges j → i,  MLP = linear → batch norm → ReLU → linear.
    ε is 0, or learned from there. The MLP's inner width is `inner_features`.
    """

    features: int
    inner_features: int | None = None  # None: the same as `features`
    learn_epsilon: bool = False
    use_bias: bool = True

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        inner = self.inner_features or self.features
        edges, weights = ops.with_self_loops(graph, context and context.edge_weight, replace=False)
        epsilon = self.param("epsilon", zeros, (), jnp.float32) if self.learn_epsilon else None

        def mix(h: Array) -> Array:
            total = ops.aggregate(edges, h, "sum", weights)
            return total if epsilon is None else total + epsilon * ops.own_rows(graph, h)

        # At equal widths, project first: the input has zeros to skip, and the gradient has none.
        first = Linear(inner, use_bias=False, name="first")
        h = ops.narrow_side(graph, first, mix, inner - 1)
        h = jax.nn.relu(MaskedBatchNorm(name="norm")(h, context, train))
        return graph._replace(nodes=Linear(self.features, self.use_bias, name="second")(h))


class GIN(Stack):
    @staticmethod
    def make_conv(config: GINConfig, stage: Stage) -> GINConv:
        return GINConv(
            stage.features, config.hidden, config.learn_epsilon, stage.use_bias, name="conv"
        )
