import dataclasses

import jax
import numpy as np
import pytest

import zoo
from tests.graphs import assert_close, awkward_graph, every_config, random_weights
from tests.tiers import sampling
from tests.typed import library
from zoo import layerwise, ops
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.data.neighbours import IndexedGraph
from zoo.data.tables import with_features
from zoo.ops import sparse
from zoo.stacking import inner_layers
from zoo.twins import make_twin

GRAPH, TYPED = awkward_graph(n_nodes=70, n_edges=160), library()
TARGETS = np.array([7, 1, 0, 12])
PLAIN = {name: c for name, c in every_config(layers=2).items() if not c.sampling_obstacle}
SIZES = {"in_features": 5, "out_features": 3, "hidden": 8}
ON_TYPES = SIZES | {"in_features": 13, "node_types": 3, "relations": 6}
SPECIAL = {
    "scanned": (CONFIGS["resgcn"](**SIZES, layers=5, norm="batch", jumping="max"), GRAPH),
    "reads-all": (CONFIGS["nn4g"](**SIZES, layers=4), GRAPH),
    "epsilon": (CONFIGS["gin"](**SIZES, learn_epsilon=True, linear_skip=True), GRAPH),
    "unit": (CONFIGS["sage"](**SIZES, unit_embedding=True), GRAPH),
    **{f"typed-{n}": (CONFIGS[n](**ON_TYPES), TYPED) for n in ("sage", "rgcn", "hgt")},
}
CASES = {name: (config, GRAPH) for name, config in PLAIN.items() if config.relations == 1} | SPECIAL


def whole(name, framework="linen"):
    twin = make_twin(CASES[name][0], framework)
    weights = random_weights(twin)
    model = twin.from_weights(weights)

    @jax.jit
    def run(*given):
        output = twin.apply(*model, *given)[0]
        return output.logits, inner_layers(output)[-1]

    return run, weights


def test_the_usual_convolutions_can_all_be_sampled():
    named = "mlp mpnn gcn gcnii sage gat gatv2 gin gine nn4g monet resgcn jknet dropedge rgcn hgt"
    assert {name.split("-")[0] for name in PLAIN} == set(named.split())


@sampling(CASES, *SPECIAL, *filter(CONFIGS.__contains__, CASES))
def test_a_fanout_that_covers_every_neighbour_gives_the_full_outputs(name):
    config, graph = CASES[name]
    sampler = zoo.NeighbourSampler(graph, [99] * config.layers, 4, rescale=config.sums)
    sample, expected = sampler.sample(TARGETS), whole(name)[0](graph)[0]
    selected = with_features(sample.graph, sample.context, jax.device_put(graph.nodes))
    for framework, given in zip(FRAMEWORKS, (sample.graph, selected), strict=True):
        logits, _ = whole(name, framework)[0](given, sample.context)
        assert len(logits) == len(sample.targets)
        assert_close(logits[sample.mask], expected[sample.targets[sample.mask]], 1e-5)


@pytest.mark.parametrize("name", ["gcn", "gcnii", "sage-lstm-6", "gine", *SPECIAL])
def test_layer_by_layer_is_exact_in_small_runs_and_from_disk(name, monkeypatch):
    monkeypatch.setattr(layerwise, "_NUMBERS_AT_ONCE", 256)
    monkeypatch.setattr(layerwise, "_MOST_HELD", 512)
    (config, graph), (run, weights) = CASES[name], whole(name)
    nodes = np.append(TARGETS, np.arange(2, graph.n_node[0], 2))
    framework = FRAMEWORKS[len(name) % 2]
    found = layerwise.Layerwise(config, framework)(weights, IndexedGraph(graph), nodes)
    assert_close(found, [rows[nodes] for rows in run(graph)], 1e-5)


@pytest.mark.parametrize("name", ["sage", "gat", "epsilon", "reads-all", "rgcn"])
def test_rows_of_a_sparse_table_act_as_the_dense_ones(name, monkeypatch):
    monkeypatch.setattr(sparse, "_DENSEST", 1)
    monkeypatch.setattr(sparse, "_NARROWEST", 1)
    graph, context, *_ = zoo.NeighbourSampler(GRAPH, [2] * CASES[name][0].layers).sample(TARGETS)
    run, selected = whole(name)[0], with_features(graph, context, ops.compress(GRAPH.nodes))
    assert not selected.nodes.is_dense
    assert_close(run(selected, context), run(graph, context), 1e-5)


def test_a_sampled_gcn_normalises_by_the_whole_degrees_and_is_unbiased():
    sampler = zoo.NeighbourSampler(GRAPH, [3], targets=[1], rescale=True)
    propagate = jax.jit(lambda graph, context: ops.propagate(graph, graph.nodes, context)[0])
    found = np.array([propagate(*sampler.sample([1], seed)[:2]) for seed in range(300)])
    error = found.mean(0) - ops.propagate(GRAPH, GRAPH.nodes)[1]
    assert (np.abs(error) < 4 * found.std(0) / np.sqrt(300)).all()


@pytest.mark.parametrize("name", ["gat", "scanned", "typed-rgcn"])
def test_training_does_not_depend_on_the_padding(name):
    config, graph = CASES[name]
    twin = make_twin(dataclasses.replace(config, drop_edge=0.2, norm="batch"), "linen")
    model, found = twin.from_weights(random_weights(twin)), []
    for planned_for in (TARGETS, np.tile(TARGETS, 20)):
        sampler = zoo.NeighbourSampler(graph, [2] * config.layers, targets=planned_for)
        sample = sampler.sample(TARGETS)
        output, state = jax.jit(twin.apply)(*model, *sample[:2], jax.random.key(0))
        found.append((len(sample.mask), output.logits[sample.mask], state))
    assert found[0][0] < found[1][0]
    assert_close(found[0][1:], found[1][1:], 1e-5)
