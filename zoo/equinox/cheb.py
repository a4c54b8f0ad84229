"""ChebNet."""

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import ChebConfig, Stage
from zoo.equinox.layers import (
    Linear,
    add_bias,
    new_bias,
)
from zoo.equinox.stack import Stack


class ChebConv(eqx.Module):
    """Chebyshev convolution (Defferrard et al. 2016, arXiv:1606.09375).

    H' = Σₖ Tₖ(L̃) H Wₖ + b,  for k = 0 to `order`,  L̃ = 2 (I − D^-½ A D^-½) / λmax − I.
    D holds in-degrees, and the graph's self-loops are left out.
    """

    terms: list[Linear]
    bias: Float[Array, " feature"] | None
    lambda_max: float = eqx.field(static=True)

    def __init__(
        self,
        in_features: int,
        features: int,
        order: int = 2,
        lambda_max: float = 2.0,
        use_bias: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        keys = jax.random.split(key, order + 1)
        self.terms = [Linear(in_features, features, use_bias=False, key=key) for key in keys]
        self.bias, self.lambda_max = new_bias(features, use_bias), lambda_max

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        terms = [project(graph.nodes) for project in self.terms]
        h = ops.chebyshev(graph, terms, context, lambda_max=self.lambda_max)
        return graph._replace(nodes=add_bias(h, self.bias))


class ChebNet(Stack):
    @staticmethod
    def make_conv(config: ChebConfig, stage: Stage, key: PRNGKeyArray) -> ChebConv:
        options = (config.order, config.lambda_max, stage.use_bias)
        return ChebConv(stage.in_features, stage.features, *options, key=key)
