"""Predict, then propagate."""

import flax.linen as nn
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import APPNPConfig, Stage
from zoo.linen.layers import Linear, training_key
from zoo.linen.stack import Stack


class APPNPConv(nn.Module):
    """A linear map, then personalised PageRank (Gasteiger et al. 2019, arXiv:1810.05997).

    Z⁰ = H W + b;  then `hops` times Z ← (1 − α) Â Z + α Z⁰,  with the Â of `GCNConv`.
    `dropout_rate` acts on the entries of Â, afresh at each hop.
    """

    features: int
    hops: int = 10
    alpha: float = 0.1
    dropout_rate: float = 0.0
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
        rate, key = self.dropout_rate, training_key(self, train, rng, bool(self.dropout_rate))
        z = Linear(self.features, self.use_bias, name="project")(graph.nodes)
        z = ops.diffuse(graph, z, self.hops, context, alpha=self.alpha, rate=rate, key=key)
        return graph._replace(nodes=z)


class APPNP(Stack):
    @staticmethod
    def make_conv(config: APPNPConfig, stage: Stage) -> APPNPConv:
        return APPNPConv(**config.conv_options(stage), name="conv")
