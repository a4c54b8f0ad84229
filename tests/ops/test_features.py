"""The ops on node features: linear maps, batch norm, dropout, sparse inputs and the LSTM."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.graphs import assert_close, awkward_graph
from zoo import ops


def derivatives(function, *arguments):
    def loss(*arguments):
        return jnp.sin(function(*arguments)).sum()

    def run(*arguments):
        gradient = jax.grad(loss, range(len(arguments)))
        return function(*arguments), jax.jvp(gradient, arguments, arguments)

    return jax.jit(run)(*arguments)


@pytest.mark.parametrize("shape", [(9, 5, 3), (1001, 100, 70), (3000, 40, 64)])
@pytest.mark.parametrize(("inputs", "gradients"), [(1, 1), (0.1, 1), (1, 0.1), (0, 0)])
def test_project_at_any_density(shape, inputs, gradients, x64):
    random, (rows, depth, width) = np.random.default_rng(0), shape
    x = random.normal(size=(rows, depth)) * (random.random((rows, depth)) < inputs)
    kernel, kept = random.normal(size=(depth, width)), random.random((rows, width)) < gradients
    expected = derivatives(lambda x, kernel: kept * (x @ kernel), x, kernel)
    assert_close(derivatives(lambda x, kernel: kept * ops.project(x, kernel), x, kernel), expected)


@pytest.mark.parametrize("shape", [(9, 3), (5000, 50)])
@pytest.mark.parametrize("masked", [False, True])
def test_batch_norm(shape, masked, x64):
    random = np.random.default_rng(0)
    x, (scale, bias) = random.normal(3, 2, shape), random.normal(size=(2, shape[1]))
    real = random.random(shape[0]) < (0.7 if masked else 1)
    context = ops.Context(real) if masked else None

    def formula(x, scale, bias):
        mean, var = x[real].mean(0, keepdims=True), x[real].var(0, keepdims=True)
        return (x - mean) / jnp.sqrt(var + 1e-5) * scale[None] + bias[None]

    actual = derivatives(lambda *arrays: ops.batch_norm(*arrays, context)[0], x, scale, bias)
    assert_close(actual, derivatives(formula, x, scale, bias))
    assert_close(ops.batch_norm(x, scale, bias, context)[1:], (x[real].mean(0), x[real].var(0)))


@pytest.mark.parametrize("outlier", [0, 1e4])
def test_batch_norm_variance_survives_a_large_mean(outlier):
    x = np.random.default_rng(0).normal(1000, 0.1, (50_000, 3)).astype(np.float32)
    x[:16] += outlier
    _, _, var = ops.batch_norm(x, np.ones(3, np.float32), np.zeros(3, np.float32))
    np.testing.assert_allclose(var, x.astype(float).var(0), rtol=1e-3)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_masks_are_unbiased_and_independent(rate):
    first, second = (
        np.asarray(ops.dropout(jnp.ones((2000, 64)), rate, jax.random.key(seed))) for seed in (0, 1)
    )
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)])
    assert abs((first == 0).mean() - rate) < 4 * np.sqrt(rate * (1 - rate) / first.size)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(a.size)
    assert np.abs(np.corrcoef(first.T) - np.eye(64)).max() < 5 / np.sqrt(2000)


def test_sparse_features_act_as_their_matrix():
    random = np.random.default_rng(0)
    x = (random.normal(size=(9, 200)) * (random.random((9, 200)) < 0.05)).astype(np.float32)
    kernel, sparse = random.normal(size=(200, 3)).astype(np.float32), ops.compress(x)
    assert isinstance(sparse, ops.SparseFeatures)
    assert not isinstance(ops.compress(x + 1), ops.SparseFeatures)
    assert_close(
        derivatives(sparse.__matmul__, kernel), derivatives(jnp.asarray(x).dot, kernel), 1e-5
    )
    dropped = np.asarray(ops.dense(ops.dropout(sparse, 0.5, jax.random.key(0))))
    assert set(np.unique(dropped[x != 0] / x[x != 0])) == {0, 2}


@pytest.mark.parametrize("limit", [2, 30])
def test_lstm_reads_each_nodes_own_neighbours_and_stops(limit, x64):
    graph, random = awkward_graph(features=12, dtype=float), np.random.default_rng(0)
    kernel, bias = random.normal(size=(3, 12)), random.normal(size=12)
    weights = random.integers(0, 3, len(graph.senders)).astype(float)
    expected = np.zeros((len(graph.nodes), 3))
    for node, h in enumerate(expected):
        c = np.zeros(3)
        for edge in np.flatnonzero((graph.receivers == node) & (weights != 0))[:limit]:
            gates = weights[edge] * graph.nodes[graph.senders[edge]] + h @ kernel + bias
            i, f, _, o = np.split(1 / (1 + np.exp(-gates)), 4)
            c = f * c + i * np.tanh(gates[6:9])
            h[:] = o * np.tanh(c)

    def run(key):
        return ops.lstm_aggregate(graph, graph.nodes, kernel, bias, weights, limit=limit, key=key)

    assert_close(jax.jit(run)(None), expected)
    shuffled, alone = (
        jax.jit(run)(jax.random.key(0)),
        np.asarray(ops.in_degree(graph, 1.0 * (weights != 0))) <= 1,
    )
    assert_close(shuffled[alone], expected[alone])
    assert not np.allclose(shuffled, expected)


def test_elu_is_jaxs(x64):
    x = np.linspace(-30, 30, 101)
    assert_close(derivatives(ops.ACTIVATIONS["elu"], x), derivatives(jax.nn.elu, x))
