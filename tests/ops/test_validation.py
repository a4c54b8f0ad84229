"""Ops and layers reject malformed arguments, and name them."""

import inspect
import re

import equinox as eqx
import jax
import jraph
import numpy as np
import pytest

import zoo
from tests.ops.op_cases import EDGE_COUNT, NODE_COUNT, build_op_arguments, get_op, make_batch
from tests.typed import library as make_typed_graph
from zoo import configs, equinox, linen, ops
from zoo.twins import make_twin

KEY = jax.random.key(0)
ARGUMENTS = build_op_arguments()
# These accept any shape, or take no arrays besides a graph, a context and keys.
UNCONSTRAINED_OPS = {
    *("adjacency_of", "batch_sum", "between_real_nodes", "block_shape", "dense", "gelu"),
    *("graph_sizes", "laplacian_spectrum", "node_types", "own_rows", "positions"),
    *("random_below", "split", "use_kernels", "dropout", "take_rows", "unit_rows"),
}
SEPARATELY_TESTED_OPS = {
    *("both_levels", "compress", "edge_features", "flip_signs", "narrow_side", "validate_inputs")
}
# Any row count is valid for these operands.
FREE_ROW_COUNTS = {
    *("batch_norm:x", "cubed_moduli:x", "head_scores:z", "head_scores:vectors", "layer_norm:x"),
    *("inverse_relations:relations", "is_known:known.answers", "filtered_ranks:known.answers"),
    *("project:x", "score_all:queries", "score_all:entities", "score_candidates:entities"),
    *("segment_outer:sizes", "segment_project:x", "standardise:x", "widen:x"),
}
LAYER_NAMES = [
    name
    for name in linen.__all__
    if name.endswith("Conv") or name in ("NodeLinear", "Readout", "TopKPool")
]


def trace_call(function, arguments):
    return eqx.filter_eval_shape(lambda arguments: function(**arguments), arguments)


def list_operands():
    for name, arguments in ARGUMENTS.items():
        for path, leaf in jax.tree.leaves_with_path(arguments):
            is_operand = isinstance(leaf, np.ndarray) and path[0].key != "graph"
            if is_operand and name not in UNCONSTRAINED_OPS:
                yield name, get_operand_name(path)


def get_operand_name(path):
    return path[0].key + jax.tree_util.keystr(path[1:])


def replace_operand(name, operand, change):
    return jax.tree.map_with_path(
        lambda path, leaf: change(leaf) if get_operand_name(path) == operand else leaf,
        ARGUMENTS[name],
    )


def test_cases_cover_every_public_op():
    functions = {name for name in ops.__all__ if inspect.isfunction(getattr(ops, name))}
    assert functions <= {*ARGUMENTS, *UNCONSTRAINED_OPS, *SEPARATELY_TESTED_OPS}


@pytest.mark.parametrize(
    ("name", "operand"),
    [case for case in list_operands() if ":".join(case) not in FREE_ROW_COUNTS],
)
def test_op_names_operand_with_extra_row(name, operand):
    arguments = replace_operand(name, operand, lambda x: np.concatenate([x, x[:1]]))
    is_layer_axis = operand == "states[1]"
    if is_layer_axis:
        arguments = replace_operand(name, operand, lambda x: x[:, 1:])
    with pytest.raises(ValueError, match=re.escape(operand)):
        trace_call(get_op(name), arguments)


@pytest.mark.parametrize(("name", "operand"), list(list_operands()))
def test_op_names_scalar_operand(name, operand):
    arguments = replace_operand(name, operand, lambda x: np.zeros((), x.dtype))
    with pytest.raises(ValueError, match=re.escape(operand)):
        trace_call(get_op(name), arguments)


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        ("take_rows", {"indices": np.ones(2)}, TypeError, "indices must be integers"),
        ("is_known", {"candidates": np.ones((2, 2))}, TypeError, "candidates must be integers"),
        ("segment_outer", {"sizes": np.zeros(0, int)}, ValueError, "sizes must have"),
        ("segment_outer", {"sizes": np.array([9, 9])}, ValueError, "sizes .* at most the 12 rows"),
        ("query", {"scoring": "TransE"}, ValueError, "scoring must be one of"),
        ("cubed_moduli", {"x": np.ones((2, 3))}, ValueError, "x has shape .* even width"),
        ("gru", {"from_input": np.ones((NODE_COUNT, 3))}, ValueError, "from_input .* size 6"),
        ("propagate", {"context": np.ones(EDGE_COUNT)}, TypeError, "context must be"),
        ("edge_softmax", {"weights": np.ones((EDGE_COUNT, 1))}, ValueError, "weights has shape"),
    ],
)
def test_op_names_invalid_argument(name, changes, error, message):
    with pytest.raises(error, match=message):
        get_op(name)(**ARGUMENTS[name] | changes)


def test_remaining_ops_name_invalid_argument():
    graph = make_batch(0)
    with pytest.raises(ValueError, match="x has shape"):
        ops.compress(np.ones(3))
    with pytest.raises(ValueError, match=r"graph\.edges has shape"):
        ops.edge_features(graph._replace(edges=graph.edges[1:]))
    with pytest.raises(ValueError, match="semantic has shape"):
        ops.both_levels(None, np.ones(3))
    with pytest.raises(ValueError, match="limit must be"):
        ops.random_below(KEY, 0, 2, 2)


def test_traced_negative_segment_size_counts_as_empty():
    arguments = ARGUMENTS["segment_project"] | {"matrices": np.arange(48.0).reshape(3, 4, 4)}
    actual = jax.jit(ops.segment_project)(**arguments | {"sizes": np.array([5, -3, 7])})
    expected = ops.segment_project(**arguments | {"sizes": np.array([5, 0, 7])})
    np.testing.assert_array_equal(actual, expected)


def call_layer(name, framework, graph, context):
    layer_class = getattr({"linen": linen, "equinox": equinox}[framework], name)
    local = linen.GCNConv(4) if framework == "linen" else equinox.GCNConv(4, 4, key=KEY)
    options = {"in_features": 4, "features": 4, "initial_features": 4, "local": local, "key": KEY}
    options["edge_features"] = 2
    accepted = inspect.signature(layer_class).parameters
    layer = layer_class(**{key: value for key, value in options.items() if key in accepted})
    extras = {"initial": np.ones((NODE_COUNT, 4)), "layer": 1}
    accepted = inspect.signature(layer.__call__).parameters
    extras = {key: value for key, value in extras.items() if key in accepted}
    if framework == "linen":
        return layer.init(KEY, graph, context, **extras)
    return layer(graph, context, **extras)


@pytest.mark.parametrize("framework", configs.FRAMEWORKS)
@pytest.mark.parametrize("name", LAYER_NAMES)
def test_layer_names_malformed_argument(name, framework):
    graph = make_batch(0)._replace(nodes=np.ones((NODE_COUNT, 4), "f4"))
    with pytest.raises(ValueError, match=r"context\.edge_weight has shape \(28, 1\)"):
        call_layer(name, framework, graph, ops.Context(edge_weight=np.ones((EDGE_COUNT, 1))))
    with pytest.raises(ValueError, match=r"graph\.nodes has shape \(12, 2, 4\)"):
        call_layer(name, framework, graph._replace(nodes=np.ones((NODE_COUNT, 2, 4))), None)


COMBINERS = {
    "batch": lambda graph: jraph.batch_np([graph, graph]),
    "pad": lambda graph: jraph.pad_with_graphs(graph, 40, 200),
}


@pytest.mark.parametrize("framework", configs.FRAMEWORKS)
@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("name", ["rgcn", "gcn"])
def test_model_rejects_batched_typed_features(name, combiner, framework):
    graph = make_typed_graph()
    config = configs.CONFIGS[name](in_features=13, out_features=2, relations=6, node_types=3)
    adapter = make_twin(config, framework)
    with pytest.raises(zoo.InputError, match=r"TypedFeatures.*jraph\.batch"):
        jax.eval_shape(
            adapter.apply, *jax.eval_shape(adapter.init, KEY), COMBINERS[combiner](graph)
        )


@pytest.mark.parametrize("combiner", COMBINERS)
def test_data_functions_reject_batched_typed_features(combiner):
    graph = COMBINERS[combiner](make_typed_graph())
    with pytest.raises(zoo.InputError, match="TypedFeatures"):
        zoo.metapath_graph(graph, ["author-paper-author"])
    with pytest.raises(zoo.InputError, match="TypedFeatures"):
        zoo.NeighbourSampler(graph, [2], 4)


def test_layer_rejects_batched_sparse_features():
    graph = make_batch(0)._replace(nodes=ops.compress(np.eye(NODE_COUNT, 40, dtype="f4")))
    with pytest.raises(zoo.InputError, match=r"compress after jraph\.batch"):
        linen.GCNConv(4).init(KEY, jraph.batch_np([graph, graph]))
