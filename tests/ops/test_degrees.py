"""Signed edge weights: a normalisation by degree is exact where defined, and an error elsewhere."""

import jax
import numpy as np
import pytest

from tests.graphs import assert_close, dense_adjacency, make_graph
from zoo import ops

X = np.array([[1.0, 2.0], [3.0, 5.0], [7.0, 1.0], [2.0, 9.0]], np.float32)
GRAPH = make_graph([1, 2, 0, 2], [0, 0, 1, 3], X)
ONES = np.ones((2, 2), np.float32)
SYMMETRIC_OPS = {
    "propagate": lambda context: ops.propagate(GRAPH, X, context),
    "diffuse": lambda context: ops.diffuse(GRAPH, X, 1, context),
    "chebyshev": lambda context: ops.chebyshev(GRAPH, [X, X], context),
    "gaussian_mixture": lambda context: ops.gaussian_mixture(
        GRAPH, X[..., None], (ONES, ONES[0]), ONES, ONES, context
    ),
}
MEAN_OPS = {
    "mean": lambda context: ops.aggregate(GRAPH, X, "mean", context.edge_weight),
    "hop_means": lambda context: ops.hop_means(GRAPH, X, 1, context)[:, 1],
    "relational_mean": lambda context: ops.relational_mean(GRAPH, X, ONES[:, None, None], context),
}


def make_context(*weights_into_first_node):
    return ops.Context(edge_weight=np.array([*weights_into_first_node, 1, 1], np.float32))


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        *((name, (-4, 1)) for name in SYMMETRIC_OPS),
        ("propagate", (-2, 1)),  # 0 with the self-loop
        ("chebyshev", (-1, 1)),
        *((name, (-1, 1)) for name in MEAN_OPS),
    ],
)
def test_undefined_degree_raises_eagerly_and_is_nan_under_jit(name, weights):
    op = (SYMMETRIC_OPS | MEAN_OPS)[name]
    with pytest.raises(ValueError, match=r"weighted in-degree.*edge_weight"):
        op(make_context(*weights))
    output = jax.jit(op)(make_context(*weights))
    assert np.isnan(output[0]).all()
    assert np.isfinite(output[2:]).all()


def test_negative_context_degree_raises():
    with pytest.raises(ValueError, match="weighted in-degree"):
        ops.propagate(GRAPH, X, ops.Context(degree=np.array([-3.0, 1, 0, 1])))


def test_negative_weight_with_positive_degree_follows_formula():
    context = make_context(-1, 3)
    matrix = dense_adjacency(GRAPH, context.edge_weight) + np.eye(4)
    scale = matrix.sum(1) ** -0.5
    expected = scale[:, None] * matrix * scale[None] @ X
    assert_close(ops.propagate(GRAPH, X, context), expected, 1e-6)


def test_mean_over_zero_weights_is_zero():
    np.testing.assert_array_equal(MEAN_OPS["mean"](make_context(0, 0))[0], 0)
