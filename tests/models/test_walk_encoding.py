"""The random-walk encoder stays bounded on cycles that training never saw."""

import jax
import jraph
import numpy as np
import pytest

from harness.experiment import Experiment
from tests.tiers import exhaustive
from zoo import ops
from zoo.configs import FRAMEWORKS, GCNConfig
from zoo.data.dataset import Dataset, Split, plain_graph
from zoo.ops.encodings import compute_walk_moments
from zoo.twins import make_twin

NODE_COUNT = 12
PATH_EDGES = [(index, index + 1) for index in range(NODE_COUNT - 1)]
TRAINING_STEPS = 200  # enough for the running variance to forget its initial value


def build_graph(edges):
    first, second = np.array(edges).T
    nodes = np.random.default_rng(0).standard_normal((NODE_COUNT, 3), np.float32)
    counts = np.array([NODE_COUNT]), np.array([2 * len(edges)])
    return jraph.GraphsTuple(nodes, None, np.r_[first, second], np.r_[second, first], None, *counts)


def test_walk_moments_bound_only_the_small_variances_and_exclude_padding():
    walks = np.array([[0, 0], [0, 1], [9, 9]], np.float32)
    mean, variance = compute_walk_moments(walks, ops.Context(np.array([True, True, False])))
    np.testing.assert_allclose(mean, [0, 0.5])
    np.testing.assert_allclose(variance, [0.0625, 0.25])


@pytest.mark.parametrize("readout", ["none", exhaustive("mean")])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_step_that_is_constant_in_training_is_amplified_fourfold(framework, readout):
    sizes = {"in_features": 3, "out_features": 1, "hidden": 8, "layers": 1, "walk_steps": 3}
    twin = make_twin(GCNConfig(**sizes, dropout=0, readout=readout), framework)
    path = build_graph(PATH_EDGES)
    context = ops.Context(positions=jax.jit(lambda: ops.positions(path, 3, 0))())

    @jax.jit
    def train_statistics(key):
        params, state = twin.init(key)

        def update_statistics(_, state):
            return twin.apply(params, state, path, context, key=key)[1]

        return params, jax.lax.fori_loop(0, TRAINING_STEPS, update_statistics, state)

    weights = twin.to_weights(*train_statistics(jax.random.key(0)))
    variance = weights["batch_stats"]["positions"]["norm"]["var"]
    np.testing.assert_allclose(variance[2] ** -0.5, 4, rtol=1e-4)


@pytest.mark.exhaustive
def test_gps_trained_on_a_tree_keeps_its_error_after_one_edge_closes_a_triangle():
    random = np.random.default_rng(0)
    features = random.standard_normal((150, 1), np.float32)
    tree = np.array([(random.integers(child), child) for child in range(1, 150)])
    parent, leaf = tree[-1]
    with_triangle = np.vstack([tree, (tree[parent - 1, 0], leaf)])
    split = Split(*np.split(random.permutation(150), [90, 120]))
    graphs = [plain_graph(features, edges) for edges in (tree, with_triangle)]
    dataset = Dataset("tree", graphs[0], features, ("y",), (split,), target="numbers")
    experiment = Experiment("gps", dataset, "linen", {"epochs": 200, "monitor": "last"})
    inputs = experiment.inputs[0]
    model = experiment.trainer.fit(inputs, 0).model
    predict = jax.jit(lambda graph: experiment.twin.apply(*model, graph)[0].logits)
    before, after = (
        np.sqrt(np.square(inputs.scaling.predictions(predict(graph)) - features).mean())
        for graph in graphs
    )
    assert after < 1.2 * before < 0.5
