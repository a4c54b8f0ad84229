"""Simplified graph convolution."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import SGCConfig, Stage
from zoo.linen.layers import Linear, add_bias
from zoo.linen.stack import Stack


class SGConv(nn.Module):
    """Simplified graph convolution (Wu et al. 2019, arXiv:1902.07153).

    H' = Âᴷ H W + b,  K = `hops`,  with the Â of `GCNConv`.
    """

    features: int
    hops: int = 2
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
        x, project = graph.nodes, Linear(self.features, use_bias=False, name="project")
        # Dense features spread first at any width: a training loop then does that only once.
        h = ops.narrow_side(
            graph, project, lambda h: ops.diffuse(graph, h, self.hops, context), x.shape[1]
        )
        return graph._replace(nodes=add_bias(self, h) if self.use_bias else h)


class SGC(Stack):
    @staticmethod
    def make_conv(config: SGCConfig, stage: Stage) -> SGConv:
        return SGConv(stage.features, config.hops, stage.use_bias, name="conv")
