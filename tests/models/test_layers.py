"""Layers against their papers' formulas, and in a user's own model.

The formulas are checked in linen; `zoo agree` ties Equinox to it.
"""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import zoo
from tests.graphs import EDGES, NODES, assert_close, awkward_graph, dense_adjacency, random_weights
from zoo import equinox, linen
from zoo.configs import GATConfig, GCNConfig
from zoo.twins import make_twin
from zoo.weights import flatten

GRAPH = awkward_graph(dtype=float)
X, A, EYE = GRAPH.nodes, dense_adjacency(GRAPH), np.eye(NODES)
LOOPED = A * (1 - EYE) + EYE
KEY = jax.random.key(0)


def run(layer, graph=GRAPH, context=None, **options):
    """The layer's result with random weights, and those weights by name."""
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(layer.init, KEY, graph)
    variables = jax.tree.map(lambda leaf: random.uniform(-1, 1, leaf.shape), shapes)
    result = jax.jit(lambda: layer.apply(variables, graph, context, **options))()
    return result, flatten(variables.get("params", {}))


def mean_over(matrix):
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1)


@pytest.mark.parametrize("features", [3, 8])
def test_gcn(features, x64):
    out, w = run(linen.GCNConv(features))
    root = LOOPED.sum(1) ** -0.5
    assert_close(out.nodes, root[:, None] * LOOPED * root @ X @ w["project/kernel"] + w["bias"])


def test_gcn_on_a_sample_uses_the_degrees_of_the_whole_graph(x64):
    into_hub = GRAPH.receivers == 1
    sample = GRAPH._replace(senders=GRAPH.senders[into_hub], receivers=GRAPH.receivers[into_hub])
    sampled, _ = run(linen.GCNConv(3), sample, zoo.Context(degree=LOOPED.sum(1) - 1))
    assert_close(sampled.nodes[1], run(linen.GCNConv(3))[0].nodes[1])


@pytest.mark.parametrize("aggregator", ["mean", "gcn", "max"])
def test_sage(aggregator, x64):
    out, w = run(linen.SAGEConv(3, aggregator, unit_length=True))
    if aggregator == "max":
        pooled = np.maximum(X @ w["pool/kernel"] + w["pool/bias"], 0)
        neighbours = ((A > 0)[..., None] * pooled).max(1)
    else:
        neighbours = mean_over(LOOPED if aggregator == "gcn" else A) @ X
    h = neighbours @ w["neighbours/kernel"] + w["bias"]
    h += 0 if aggregator == "gcn" else X @ w["root/kernel"]
    assert_close(out.nodes, h / np.linalg.norm(h, axis=1, keepdims=True))


@pytest.mark.parametrize("concat", [True, False])
def test_gat_and_its_attention(concat, x64):
    (out, attention), w = run(linen.GATConv(3, heads=2, concat=concat), return_attention=True)
    z = (X @ w["project/kernel"]).reshape(NODES, 2, 3)
    sent, received = np.einsum("nhf,shf->snh", z, w["attention"])
    scores = received[:, None] + sent[None]
    powers = LOOPED[..., None] * np.exp(np.maximum(scores, 0.2 * scores))
    alpha = powers / powers.sum(1, keepdims=True)
    h = np.einsum("ijh,jhf->ihf", alpha, z)
    assert_close(out.nodes, (h.reshape(NODES, 6) if concat else h.mean(1)) + w["bias"])
    given = np.zeros_like(alpha)
    np.add.at(given, (attention.receivers, attention.senders), attention.weights)
    assert_close(given, alpha)


def test_gin(x64):
    (out, _), w = run(linen.GINConv(3, 4, learn_epsilon=True), train=True, mutable=["batch_stats"])
    h = ((1 + w["epsilon"]) * X + A @ X) @ w["first/kernel"]
    h = (h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5) * w["norm/scale"] + w["norm/bias"]
    assert_close(out.nodes, np.maximum(h, 0) @ w["second/kernel"] + w["second/bias"])


@pytest.mark.parametrize("aggregator", ["sum", "mean", "max"])
def test_message_passing_with_plain_functions(aggregator, x64):
    functions = (lambda j, i, e: (j - 2 * i) * e[:, :1], lambda h, m: h * m, aggregator)
    expected = np.zeros_like(X)
    for node in np.unique(GRAPH.receivers):
        into = GRAPH.receivers == node
        messages = (X[GRAPH.senders[into]] - 2 * X[node]) * GRAPH.edges[into, :1]
        expected[node] = X[node] * getattr(np, aggregator)(messages, axis=0)
    assert_close(run(linen.MessagePassing(*functions))[0].nodes, expected)
    assert_close(equinox.MessagePassing(*functions)(GRAPH).nodes, expected)


def test_a_users_linen_model_takes_flaxs_dropout_stream():
    class Net(nn.Module):
        @nn.compact
        def __call__(self, graph, train=False):
            graph = linen.GATConv(4, heads=2, dropout_rate=0.5)(graph, train=train)
            return linen.GCNConv(features=3)(graph).nodes

    graph = awkward_graph()
    variables = jax.jit(Net().init)(KEY, graph)
    train = jax.jit(lambda key: Net().apply(variables, graph, True, rngs={"dropout": key}))
    assert train(KEY).shape == (NODES, 3)
    assert not np.allclose(train(KEY), train(jax.random.key(1)))


def test_a_users_equinox_model_is_a_stock_sequential():
    def build():
        gat = equinox.GATConv(5, 4, heads=2, dropout_rate=0.5, key=KEY)
        return eqx.nn.Sequential([gat, equinox.GINConv(8, 3, key=KEY)])

    graph, (net, state) = awkward_graph(), eqx.nn.make_with_state(build)()
    out, after = eqx.filter_jit(net)(graph, state, key=KEY)
    assert out.nodes.shape == (NODES, 3)
    assert jnp.any(after.get(net[1].norm.mean) != 0)
    with pytest.raises(ValueError, match="needs `key=`"):
        net[0](graph)
    with pytest.raises(ValueError, match="pass `state=`"):
        eqx.nn.inference_mode(net[1])(graph._replace(nodes=jnp.ones((NODES, 8))))


def test_models_give_each_layers_attention():
    config = GATConfig(in_features=5, out_features=3, hidden=8, heads=2, layers=5)
    weights = random_weights(make_twin(config, "linen"))
    first = linen.GAT(config).apply(weights, awkward_graph(), return_attention=True).attention
    twin = make_twin(config, "equinox")
    second = twin.module(twin.from_weights(weights)[0])(awkward_graph(), return_attention=True)
    assert [layer.weights.shape for layer in first] == [(NODES + EDGES, h) for h in (2, 2, 2, 2, 1)]
    assert_close(second.attention, first, 1e-5)


def test_a_graph_without_edges_in_jraphs_spelling():
    graph = awkward_graph()._replace(senders=None, receivers=None)
    out, w = run(linen.GCNConv(3), graph)
    assert_close(out.nodes, graph.nodes @ w["project/kernel"] + w["bias"], 1e-5)


@pytest.mark.parametrize(
    ("config", "setting", "message"),
    [
        (GCNConfig, {"layers": 0}, "layers must be a whole number, 1 or more"),
        (GCNConfig, {"hidden": 1.5}, "hidden must be a whole number"),
        (GCNConfig, {"dropout": 1}, "dropout must be a number from 0"),
        (GCNConfig, {"dropout": "nan"}, "dropout must be a number from 0"),
        (GCNConfig, {"norm": "bacth"}, "Did you mean 'batch'"),
        (GATConfig, {"hidden": 12}, "multiple of heads"),
    ],
)
def test_a_bad_config_is_refused_by_name(config, setting, message):
    with pytest.raises(zoo.InputError, match=message):
        config(in_features=1, out_features=2, **setting)
