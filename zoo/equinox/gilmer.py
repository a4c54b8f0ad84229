"""Message passing with a matrix for each kind of edge, and a GRU."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.nn.initializers import glorot_uniform
from jaxtyping import Array, Float, PRNGKeyArray
from jraph import GraphsTuple

from zoo import ops
from zoo.equinox.layers import Linear


class GilmerConv(eqx.Module):
    """Gilmer's network for molecules (Gilmer et al. 2017, arXiv:1704.01212).

    h⁰ is the input, padded with zeros to `features`. Then `steps` times, with the same weights,
    hᵢ ← GRU(hᵢ, Σⱼ hⱼ M(eⱼᵢ)),  over edges j → i.  M is an affine map from an edge's features to a
    matrix, after a ReLU layer if `edge_hidden` is not 0. With 0 `edge_features`, M is one matrix.
    """

    edges: Linear | None
    matrices: Float[Array, "code+1 feature feature"]
    input: Linear
    state: Linear
    steps: int = eqx.field(static=True)

    def __init__(
        self,
        features: int,
        steps: int = 3,
        edge_hidden: int = 0,
        *,
        edge_features: int,
        key: PRNGKeyArray,
    ) -> None:
        edges_key, matrices_key, *keys = jax.random.split(key, 4)
        self.edges, codes = None, edge_features
        if edge_features and edge_hidden:
            self.edges, codes = Linear(edge_features, edge_hidden, key=edges_key), edge_hidden
        self.matrices = glorot_uniform()(matrices_key, (codes + 1, features, features), jnp.float32)
        self.input, self.state = (Linear(features, 3 * features, key=k) for k in keys)
        self.steps = steps

    def __call__(
        self,
        graph: GraphsTuple,
        context: ops.Context | None = None,
        *,
        key: PRNGKeyArray | None = None,
    ) -> GraphsTuple:
        graph, context = ops.validate_inputs(graph, context)
        matrices = self.matrices
        codes = ops.edge_features(graph) if len(matrices) > 1 else None
        if codes is not None and self.edges is not None:
            codes = jax.nn.relu(self.edges(codes))
        h = ops.widen(ops.dense(graph.nodes), matrices.shape[1], matrices.dtype)
        for _ in range(self.steps):
            received = ops.matrix_messages(
                graph, h, codes, matrices, context and context.edge_weight
            )
            h = ops.gru(h, self.input(received), self.state(h))
        return graph._replace(nodes=h)
