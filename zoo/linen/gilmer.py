"""Message passing with a matrix for each kind of edge, and a GRU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.linen.layers import Linear


class GilmerConv(nn.Module):
    """Gilmer's network for molecules (Gilmer et al. 2017, arXiv:1704.01212).

    h⁰ is the input, padded with zeros to `features`. Then `steps` times, with the same weights,
    hᵢ ← GRU(hᵢ, Σⱼ hⱼ M(eⱼᵢ)),  over edges j → i.  M is an affine map from an edge's features to a
    matrix, after a ReLU layer if `edge_hidden` is not 0. Without `use_edges`, M is one matrix.
    """

    features: int
    steps: int = 3
    edge_hidden: int = 0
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
        codes = ops.edge_features(graph) if self.use_edges else None
        if codes is not None and self.edge_hidden:
            codes = jax.nn.relu(Linear(self.edge_hidden, name="edges")(codes))
        shape = (1 if codes is None else codes.shape[1] + 1, self.features, self.features)
        matrices = self.param("matrices", glorot_uniform(), shape, jnp.float32)
        from_input, from_state = (Linear(3 * self.features, name=n) for n in ("input", "state"))
        h = ops.widen(ops.dense(graph.nodes), self.features, matrices.dtype)
        for _ in range(self.steps):
            received = ops.matrix_messages(
                graph, h, codes, matrices, context and context.edge_weight
            )
            h = ops.gru(h, from_input(received), from_state(h))
        return graph._replace(nodes=h)
