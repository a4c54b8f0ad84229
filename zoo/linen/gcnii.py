"""GCN with an initial residual and identity mapping."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import variance_scaling
from jaxtyping import ArrayLike, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GCNIIConfig, Stage
from zoo.linen.stack import Stack


class GCNIIConv(nn.Module):
    """GCNII layer (Chen et al. 2020, arXiv:2007.02133), which keeps its input's width.

    H' = (1 − β) S + β S W,  S = (1 − α) Â H + α H⁰,  β = ln(θ / layer + 1).
    H⁰ is `initial`, layers count from 1, θ is the paper's λ, and Â is that of `GCNConv`.
    Without `share_weights` it is GCNII*, with [Â H ‖ H⁰] W in place of S W.
    """

    alpha: float = 0.1
    theta: float = 0.5
    share_weights: bool = True

    @nn.compact
    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        initial: ops.Nodes,
        layer: ArrayLike,
        train: bool = False,
        rng: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        width = graph.nodes.shape[1]
        shape = (width if self.share_weights else 2 * width, width)
        within_root = variance_scaling(1 / 3, "fan_out", "uniform")  # ±1/√width
        kernel = self.param("kernel", within_root, shape, jnp.float32)
        beta = jnp.log1p(self.theta / jnp.asarray(layer, kernel.dtype))
        identity, initial = jnp.eye(width, dtype=kernel.dtype), ops.dense(initial)
        spread = ops.propagate(graph, ops.dense(graph.nodes), context)
        if self.share_weights:
            x = (1 - self.alpha) * spread + self.alpha * initial
        else:
            x = jnp.hstack([spread, initial])
            identity = jnp.vstack([(1 - self.alpha) * identity, self.alpha * identity])
        return graph._replace(nodes=ops.project(x, (1 - beta) * identity + beta * kernel))


class GCNII(Stack):
    @staticmethod
    def make_conv(config: GCNIIConfig, stage: Stage) -> GCNIIConv:
        return GCNIIConv(config.alpha, config.theta, config.share_weights, name="conv")
