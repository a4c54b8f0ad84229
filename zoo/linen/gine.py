"""Graph isomorphism network with edge features."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform, zeros
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GINEConfig, Stage
from zoo.linen.layers import Linear, MaskedBatchNorm
from zoo.linen.stack import Stack


class GINEConv(nn.Module):
    """GIN with edge features (Hu et al. 2020, arXiv:1905.12265).

    h'ᵢ = MLP((1 + ε) hᵢ + Σⱼ ReLU(hⱼ + eⱼᵢ W + b)),  over edges j → i,  with the MLP and ε of
    `GINConv`. e is `graph.edges`; without `use_edges`, the message is ReLU(hⱼ).
    """

    features: int
    inner_features: int | None = None  # None: the same as `features`
    learn_epsilon: bool = False
    use_bias: bool = True
    use_edges: bool = True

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
        h, codes, kernel, bias = ops.dense(graph.nodes), None, None, None
        if self.use_edges:
            codes, width = ops.edge_features(graph), h.shape[1]
            kernel = self.param("kernel", glorot_uniform(), (codes.shape[1], width), jnp.float32)
            bias = self.param("bias", zeros, (width,), jnp.float32)
        epsilon = self.param("epsilon", zeros, (), jnp.float32) if self.learn_epsilon else 0
        total = ops.rectified_sum(graph, h, codes, kernel, bias, context and context.edge_weight)
        h = (1 + epsilon) * ops.own_rows(graph, h) + total
        h = Linear(self.inner_features or self.features, use_bias=False, name="first")(h)
        h = jax.nn.relu(MaskedBatchNorm(name="norm")(h, context, train))
        return graph._replace(nodes=Linear(self.features, self.use_bias, name="second")(h))


class GINE(Stack):
    @staticmethod
    def make_conv(config: GINEConfig, stage: Stage) -> GINEConv:
        options = (config.learn_epsilon, stage.use_bias, bool(config.edge_features))
        return GINEConv(stage.features, config.hidden, *options, name="conv")
