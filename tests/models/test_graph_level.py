"""What holds for every model that predicts for whole graphs."""

import functools

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import zoo
from tests.graphs import assert_close, every_config, many_graphs, random_weights
from tests.tiers import sampling
from zoo import configs, ops
from zoo.twins import make_twin

SIZES = {"in_features": 5, "out_features": 3, "edge_features": 2, "hidden": 8}
MODELS = every_config("graph") | {
    "gps": configs.GPSConfig(**SIZES, local="gine", layers=1, readout="mean"),
    "gat-pooled": configs.GATConfig(**SIZES, readout="sum", pool_ratio=0.6, norm="batch"),
}
GRAPHS = many_graphs()
each_model = pytest.mark.parametrize("name", MODELS)


@functools.cache
def loaded(name):
    """In linen alone: `zoo agree` holds Equinox to it, on padded batches."""
    twin = make_twin(MODELS[name], "linen")
    params, state = twin.from_weights(random_weights(twin))

    @jax.jit
    def train(graph, context=None):
        def loss(params):
            output, after = twin.apply(
                params, state, graph, context, jax.random.key(0, impl="philox4x32")
            )
            seen = output.logits[: len(GRAPHS)], output.penalty
            return jnp.sin(seen[0]).sum() + output.penalty, (seen, after)

        return jax.grad(loss, has_aux=True)(params)

    return jax.jit(lambda *arguments: twin.apply(params, state, *arguments)[0]), train


def padded(graphs):
    graph = jraph.pad_with_graphs(jraph.batch_np(graphs), 47, 130, 8)
    mask = np.asarray(jraph.get_node_padding_mask(graph))
    graph.nodes[~mask] = 3.0
    return graph, ops.Context(mask)


@sampling(MODELS, "diffpool", "gin-sum-all", "gat-pooled")
def test_padding_changes_no_output_gradient_or_statistic(name):
    _, train = loaded(name)
    assert_close(train(*padded(GRAPHS)), train(jraph.batch_np(GRAPHS)), 2e-4)


@each_model
def test_in_evaluation_a_graph_ignores_its_batch_and_its_numbering(name):
    evaluate, _ = loaded(name)
    graph, random = GRAPHS[2], np.random.default_rng(0)
    order, edges = random.permutation(len(graph.nodes)), random.permutation(len(graph.edges))
    senders, receivers = (
        np.argsort(order).astype("i4")[e[edges]] for e in (graph.senders, graph.receivers)
    )
    renumbered = graph._replace(
        nodes=graph.nodes[order], edges=graph.edges[edges], senders=senders, receivers=receivers
    )
    together, alone = (evaluate(*padded(graphs)).logits for graphs in (GRAPHS, [renumbered]))
    assert_close(alone[0], together[2], 1e-5)
    assert np.abs(together[1] - together[2]).max() > 1e-4


@pytest.mark.exhaustive
@each_model
def test_training_exports_for_accelerators(name):
    graph, context = padded(GRAPHS)
    step = jax.jit(lambda *a: jax.tree.leaves(loaded(name)[1](jraph.GraphsTuple(*a), context)))
    assert "@zoo_" not in jax.export.export(step, platforms=["cuda", "tpu"])(*graph).mlir_module()


def test_spare_edges_cannot_overflow_a_deep_stack():
    config = configs.GINConfig(**SIZES, layers=40, readout="sum", dropout=0)
    twin, graph = (
        make_twin(config, "linen"),
        jraph.pad_with_graphs(jraph.batch_np(GRAPHS), 41, 900, 6),
    )
    params, state = twin.from_weights(random_weights(twin))
    context, key = ops.Context(np.arange(41) < 40), jax.random.key(0, impl="philox4x32")
    gradient = jax.grad(lambda p: twin.apply(p, state, graph, context, key)[0].logits[:5].sum())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.jit(gradient)(params)))


def test_pooling_models_show_what_they_did():
    kept = loaded("topk")[0](*padded(GRAPHS)).kept
    assert [int(level[:10].sum()) for level in kept] == [8, 7, 6]  # of the first graph's 10 nodes
    assert not (kept[1] & ~kept[0]).any()
    first, second = loaded("diffpool")[0](*padded(GRAPHS)).assignments
    assert (first.shape, second.shape) == ((47, 25), (8 * 25, 7))
    assert_close((first.sum(1), second.sum(1)), (np.arange(47) < 40, np.arange(200) < 125), 1e-5)


@pytest.mark.parametrize("framework", configs.FRAMEWORKS)
def test_the_readouts_of_gin_nn4g_and_dcnn(framework):
    graph = GRAPHS[0]

    def run(config):
        twin = make_twin(config, framework)
        weights = random_weights(twin)
        return jax.jit(twin.apply)(*twin.from_weights(weights), graph)[0], weights["params"]

    def affine(x, weights):
        return np.asarray(x) @ weights["kernel"] + weights["bias"]

    output, w = run(configs.GINConfig(**SIZES, readout="sum", readout_layers="all"))
    layers = enumerate([graph.nodes, *output.hidden])
    assert_close(
        output.logits[0], sum(affine(h.sum(0), w["readout"][f"heads_{k}"]) for k, h in layers), 1e-5
    )

    output, w = run(configs.NN4GConfig(**SIZES, readout="mean"))
    assert_close(
        output.logits[0], affine(np.hstack(output.hidden).mean(0), w["readout"]["heads_0"]), 1e-5
    )

    output, w = run(configs.DCNNConfig(**SIZES, readout="mean"))
    w, means = w["blocks_0"]["conv"], np.mean(ops.hop_means(graph, graph.nodes, 2), 0)
    assert_close(output.logits[0], affine(np.tanh(w["scale"] * means).ravel(), w["project"]), 1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (configs.GCNConfig, {"pool_ratio": 0.5}, "need a readout"),
        (configs.JKNetConfig, {"readout": "sum", "readout_layers": "all"}, "must be last"),
        (configs.DiffPoolConfig, {"aggregator": "max"}, "mean or sum"),
        (configs.MPNNConfig, {"form": "gilmer"}, "aggregator=sum"),
        (configs.TopKConfig, {"pool_ratio": 0}, "from 0.001 to 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, settings, message):
    with pytest.raises(zoo.InputError, match=message):
        kind(**SIZES | settings)
