"""What holds for every model in the registry, in both frameworks."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

from tests.graphs import EDGES, NODES, assert_close, awkward_graph, every_config, random_weights
from tests.tiers import twins_in_turn
from zoo import ops
from zoo.configs import CONFIGS, FRAMEWORKS, GATConfig, GINConfig
from zoo.data.preprocessing import context_for
from zoo.twins import make_twin
from zoo.weights import flatten, nest

MODELS = every_config()
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
one_twin = twins_in_turn(MODELS)


@functools.cache
def loaded(name, framework):
    twin = make_twin(MODELS[name], framework)
    params, state = twin.from_weights(random_weights(twin))

    @jax.jit
    def evaluate(graph, context=None):
        return twin.apply(params, state, graph, context)[0].logits

    @jax.jit
    def train(graph, context=None):
        def loss(params):
            output, after = twin.apply(
                params, state, graph, context, jax.random.key(0, impl="philox4x32")
            )
            return jnp.sin(output.logits[:NODES]).sum(), (output.logits[:NODES], after)

        return jax.grad(loss, has_aux=True)(params)

    return evaluate, train


def test_both_frameworks_have_every_model():
    from zoo import equinox, linen

    assert list(linen.MODELS) == list(equinox.MODELS) == list(CONFIGS.values())
    assert linen.__all__ == equinox.__all__


@one_twin
def test_permutation_equivariance(name, framework):
    evaluate, _ = loaded(name, framework)
    graph, random = awkward_graph(), np.random.default_rng(0)
    order = random.permutation(NODES)
    # An LSTM reads neighbours in the order of the edges, by definition.
    edges = np.arange(EDGES) if "sage-lstm" in name else random.permutation(EDGES)
    renumber = np.argsort(order).astype(np.int32)
    permuted = graph._replace(
        nodes=graph.nodes[order],
        edges=graph.edges[edges],
        senders=renumber[graph.senders[edges]],
        receivers=renumber[graph.receivers[edges]],
    )
    assert_close(evaluate(permuted), evaluate(graph)[order], 1e-5)


@twins_in_turn(MODELS, among=CONFIGS)
def test_padding_changes_no_output_gradient_or_statistic(name, framework):
    _, train = loaded(name, framework)
    padded = jraph.pad_with_graphs(awkward_graph(), NODES + 4, EDGES + 7, 3)
    padded.nodes[NODES:] = 3.0
    context = ops.Context(node_mask=jraph.get_node_padding_mask(padded))
    assert_close(train(padded, context), train(awkward_graph()), 1e-4)


@one_twin
def test_an_edge_of_weight_zero_is_absent(name, framework):
    evaluate, _ = loaded(name, framework)
    graph, kept = awkward_graph(), np.arange(EDGES) % 3 > 0
    without = graph._replace(senders=np.where(kept, graph.senders, -1))
    weighted = evaluate(graph, ops.Context(edge_weight=kept.astype(np.float32)))
    assert_close(weighted, evaluate(without), 1e-5)


@twins_in_turn([name for name in CONFIGS if name in MODELS])
def test_sparse_features_give_the_dense_result(name, framework):
    twin = make_twin(every_config(in_features=40)[name], framework)
    apply = jax.jit(functools.partial(twin.apply, *twin.from_weights(random_weights(twin))))
    graph = awkward_graph(features=40)
    graph.nodes[np.abs(graph.nodes) < 1.7] = 0
    sparse = ops.compress(graph.nodes)
    assert isinstance(sparse, ops.SparseFeatures)
    assert_close(apply(graph._replace(nodes=sparse))[0], apply(graph)[0], 1e-5)


@pytest.mark.exhaustive
@each_framework
@pytest.mark.parametrize("name", MODELS)
def test_training_and_inference_export_for_accelerators(name, framework):
    graph = awkward_graph()
    # Eigenvectors are found on the host, so an exported model is given them.
    context = context_for(graph, MODELS[name]) if MODELS[name].eigenvectors else None

    @jax.jit
    def both(*arrays):
        given = jraph.GraphsTuple(*arrays)
        return jax.tree.leaves([function(given, context) for function in loaded(name, framework)])

    exported = jax.export.export(both, platforms=["cuda", "tpu"])(*graph)
    assert "@zoo_" not in exported.mlir_module()
    assert jax.export.deserialize(exported.serialize()).platforms == ("cuda", "tpu")


@each_framework
@pytest.mark.parametrize("config", [GINConfig, GATConfig])
def test_a_scanned_stack_computes_what_an_unrolled_one_does(config, framework):
    sizes = {"in_features": 5, "out_features": 3, "hidden": 8, "layers": 5, "dropout": 0}
    scanned, unrolled = (make_twin(config(**sizes, unroll=n), framework) for n in (4, 5))

    def unstack(weights):
        flat = {}
        for path, array in flatten(weights).items():
            if "blocks_1" in path:
                flat |= {path.replace("blocks_1", f"blocks_{1 + i}"): array[i] for i in range(3)}
            else:
                flat[path.replace("blocks_2", "blocks_4")] = array
        return nest(flat)

    def train(twin, weights):
        params, state = twin.from_weights(weights)
        output, state = jax.jit(twin.apply)(params, state, awkward_graph(), None, jax.random.key(0))
        return output, twin.to_weights(params, state)

    weights = random_weights(scanned)
    (output, after), expected = train(scanned, weights), train(unrolled, unstack(weights))
    assert len(output.hidden) == 5
    assert_close((output, unstack(after)), expected, 1e-5)


@each_framework
def test_a_deep_stack_is_no_longer_a_program_than_a_shallow_one(framework):
    def length(layers):
        twin = make_twin(GINConfig(in_features=5, out_features=3, layers=layers), framework)
        logits = jax.jit(lambda *arguments: twin.apply(*arguments)[0].logits)
        shapes = jax.eval_shape(twin.init, jax.random.key(0))
        return logits.lower(*shapes, awkward_graph()).as_text().count("\n")

    assert length(64) == length(8)


@pytest.mark.parametrize(
    ("module", "absent"),
    [("zoo, harness.cli.commands", "jax"), ("zoo.linen", "equinox"), ("zoo.equinox", "flax")],
)
def test_imports_run_one_way(module, absent):
    script = f"import sys, {module}; print({absent!r} in sys.modules, 'numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False False\n"
