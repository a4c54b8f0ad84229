"""GCN with an initial residual and identity mapping."""

import equinox as eqx
import jax.numpy as jnp
from jax.nn.initializers import variance_scaling
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.configs import GCNIIConfig, Stage
from zoo.equinox.stack import Stack


class GCNIIConv(eqx.Module):
    """GCNII layer (Chen et al. 2020, arXiv:2007.02133), which keeps its input's width.

    H' = (1 − β) S + β S W,  S = (1 − α) Â H + α H⁰,  β = ln(θ / layer + 1).
    H⁰ is `initial`, layers count from 1, θ is the paper's λ, and Â is that of `GCNConv`.
    Without `share_weights` it is GCNII*, with [Â H ‖ H⁰] W in place of S W.
    """

    kernel: Float[Array, "in feature"]
    alpha: float = eqx.field(static=True)
    theta: float = eqx.field(static=True)
    share_weights: bool = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        alpha: float = 0.1,
        theta: float = 0.5,
        share_weights: bool = True,
        *,
        key: PRNGKeyArray,
    ) -> None:
        shape = (features if share_weights else 2 * features, features)
        within_root = variance_scaling(1 / 3, "fan_out", "uniform")  # ±1/√features
        self.kernel = within_root(key, shape, jnp.float32)
        self.alpha, self.theta, self.share_weights = alpha, theta, share_weights

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        initial: ops.Nodes,
        layer: ArrayLike,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        kernel, width = self.kernel, self.kernel.shape[1]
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
    def make_conv(config: GCNIIConfig, stage: Stage, key: PRNGKeyArray) -> GCNIIConv:
        return GCNIIConv(stage.features, config.alpha, config.theta, config.share_weights, key=key)
