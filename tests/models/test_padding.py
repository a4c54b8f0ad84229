"""Models mask what `jraph.pad_with_graphs` appends, and nothing else."""

import jax
import jraph
import numpy as np
import pytest

from tests.graphs import assert_close, make_graph, many_graphs, random_weights
from tests.tiers import exhaustive
from zoo import configs, linen, ops
from zoo.padding import prepare_inputs
from zoo.twins import make_twin

KEY = jax.random.key(0)
GRAPHS = many_graphs((5, 3, 6))
BATCH = jraph.batch_np(GRAPHS)
NODE_COUNT = len(BATCH.nodes)
EDGE_COUNT = len(BATCH.senders)


def pad_batch(extra_nodes, extra_edges, extra_graphs):
    counts = (NODE_COUNT + extra_nodes, EDGE_COUNT + extra_edges, len(GRAPHS) + extra_graphs)
    return jraph.pad_with_graphs(BATCH, *counts)


def append_graph(senders, receivers, node_count, node_value=0.0, edge_value=0.0):
    nodes = np.zeros((node_count, 5), "f4")
    nodes[-1, -1] = node_value
    edges = np.full((len(senders), 2), edge_value, "f4")
    return jraph.batch_np([BATCH, make_graph(senders, receivers, nodes, edges)])


def infer_mask(graph, is_training=True, context=None):
    return jax.jit(prepare_inputs, static_argnums=2)(graph, context, is_training)[1].node_mask


@pytest.mark.parametrize("extras", [(9, 20, 3), (9, 20, 1), (9, 0, 1), (1, 0, 2), (1, 5, 1)])
def test_padding_is_masked(extras):
    graph = pad_batch(*extras)
    np.testing.assert_array_equal(infer_mask(graph), jraph.get_node_padding_mask(graph))


def test_padding_is_masked_in_sparse_features():
    graph = pad_batch(9, 20, 1)
    graph = graph._replace(nodes=ops.compress(np.pad(graph.nodes, ((0, 0), (0, 60)))))
    assert isinstance(graph.nodes, ops.SparseFeatures)
    assert infer_mask(graph).sum() == NODE_COUNT


REAL_BATCHES = {
    "unpadded": BATCH,
    "zero_features": jax.tree.map(lambda x: x * (x.dtype.kind != "f"), BATCH),
    "edge_between_nodes": append_graph([0, 0], [0, 1], 2),
    "loop_on_second_node": append_graph([1, 1], [1, 1], 2),
    "node_feature": append_graph([0, 0], [0, 0], 3, node_value=1),
    "edge_feature": append_graph([0, 0], [0, 0], 3, edge_value=1),
    "global_feature": pad_batch(9, 20, 1)._replace(globals=np.ones((4, 1))),
    "isolated_node": append_graph([], [], 1),
    "node_with_loop": append_graph([0], [0], 1),
    "trailing_empty_graph": jraph.batch_np(
        [BATCH, make_graph([], [], *(x[:0] for x in BATCH[:2]))]
    ),
}


@pytest.mark.parametrize("name", REAL_BATCHES)
def test_real_batch_is_not_masked(name):
    assert infer_mask(REAL_BATCHES[name]).all()


def test_edgeless_graph_is_not_masked_in_evaluation():
    assert infer_mask(append_graph([], [], 4), is_training=False).all()


def test_provided_mask_disables_detection():
    graph = pad_batch(9, 20, 3)
    context = ops.Context(np.ones(len(graph.nodes), bool))
    assert prepare_inputs(graph, context, True)[1] is context


def test_single_graph_gets_no_context():
    assert prepare_inputs(GRAPHS[0], None, True)[1] is None


@pytest.mark.parametrize(
    ("name", "framework", "settings"),
    [
        ("gin", "linen", {"readout": "sum"}),
        ("gcn", "equinox", {"norm": "batch"}),
        exhaustive("gin", "equinox", {"readout": "sum"}),
        exhaustive("gcn", "linen", {"norm": "batch"}),
        *(exhaustive(n, f, {}) for n in ("gps", "diffpool") for f in configs.FRAMEWORKS),
    ],
)
def test_padding_without_context_changes_no_training_result(name, framework, settings):
    config = configs.CONFIGS[name](in_features=5, out_features=3, hidden=16, layers=2, **settings)
    adapter = make_twin(config, framework)
    params, state = adapter.from_weights(random_weights(adapter))
    row_count = len(GRAPHS) if config.predicts == "graph" else NODE_COUNT

    @jax.jit
    def run_training_pass(graph):
        output, new_state = adapter.apply(params, state, graph, None, KEY)
        return output.logits[:row_count], output.penalty, new_state

    assert_close(run_training_pass(pad_batch(9, 20, 3)), run_training_pass(BATCH), 1e-4)


def test_from_padded_batch_masks_padding_for_a_layer():
    layer = linen.GINConv(4)
    padded = pad_batch(9, 20, 3)
    padded = padded._replace(nodes=padded.nodes + 1)

    @jax.jit
    def run_training_pass(graph, context):
        return layer.init_with_output(KEY, graph, context, train=True)[0].nodes[:NODE_COUNT]

    actual = run_training_pass(padded, jax.jit(ops.Context.from_padded_batch)(padded))
    assert_close(actual, run_training_pass(BATCH._replace(nodes=BATCH.nodes + 1), None), 1e-5)


def test_from_padded_batch_rejects_single_graph():
    with pytest.raises(ValueError, match=r"graph\.n_node"):
        ops.Context.from_padded_batch(GRAPHS[0])
