"""ChebNet."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import ChebConfig, Stage
from zoo.linen.layers import Linear, add_bias
from zoo.linen.stack import Stack


class ChebConv(nn.Module):
    """Chebyshev convolution (Defferrard et al. 2016, arXiv:1606.09375).

    H' = Σₖ Tₖ(L̃) H Wₖ + b,  for k = 0 to `order`,  L̃ = 2 (I − D^-½ A D^-½) / λmax − I.
    D holds in-degrees, and the graph's self-loops are left out.
    """

    features: int
    order: int = 2
    lambda_max: float = 2.0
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
        maps = (Linear(self.features, False, name=f"terms_{k}") for k in range(self.order + 1))
        terms = [project(graph.nodes) for project in maps]
        h = ops.chebyshev(graph, terms, context, lambda_max=self.lambda_max)
        return graph._replace(nodes=add_bias(self, h) if self.use_bias else h)


class ChebNet(Stack):
    @staticmethod
    def make_conv(config: ChebConfig, stage: Stage) -> ChebConv:
        options = (config.order, config.lambda_max, stage.use_bias)
        return ChebConv(stage.features, *options, name="conv")
