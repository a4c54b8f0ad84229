"""Top-k pooling."""

import flax.linen as nn
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jraph import GraphsTuple

from zoo import ops


class TopKPool(nn.Module):
    """Top-k pooling (Gao and Ji 2019, arXiv:1905.05178; Cangea et al. 2018, arXiv:1811.01287).

    y = H p / ‖p‖.  Each graph keeps its ⌈ratio · n⌉ nodes of highest y, as hᵢ tanh(yᵢ).
    Shapes stay as they are: the context that it returns masks the other nodes and their edges.
    """

    ratio: float = 0.8

    @nn.compact
    def __call__(
        self, graph: GraphsTuple, context: ops.Context | None = None
    ) -> tuple[GraphsTuple, ops.Context]:
        graph, context = ops.validate_inputs(graph, context)
        vector = self.param("vector", glorot_uniform(), (graph.nodes.shape[1], 1), jnp.float32)
        return ops.top_k_pool(graph, vector[:, 0], self.ratio, context)
