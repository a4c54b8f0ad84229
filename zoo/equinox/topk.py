"""Top-k pooling."""

import equinox as eqx
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops


class TopKPool(eqx.Module):
    """Top-k pooling (Gao and Ji 2019, arXiv:1905.05178; Cangea et al. 2018, arXiv:1811.01287).

    y = H p / ‖p‖.  Each graph keeps its ⌈ratio · n⌉ nodes of highest y, as hᵢ tanh(yᵢ).
    Shapes stay as they are: the context that it returns masks the other nodes and their edges.
    """

    vector: Float[Array, "feature 1"]
    ratio: float = eqx.field(static=True)

    def __init__(self, in_features: int, ratio: float = 0.8, *, key: PRNGKeyArray) -> None:
        self.vector, self.ratio = glorot_uniform()(key, (in_features, 1), jnp.float32), ratio

    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None = None
    ) -> tuple[GraphsTuple, ops.Context]:
        graph, context = ops.validate_inputs(graph, context)
        return ops.top_k_pool(graph, self.vector[:, 0], self.ratio, context)
