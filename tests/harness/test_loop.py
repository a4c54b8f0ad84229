import dataclasses
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from harness import loop
from harness.experiment import Experiment
from harness.recipes import FROM_DATA, can_train, find_recipe
from harness.tasks.metrics import roc_auc
from tests.files import blobs, save
from tests.graphs import assert_close, awkward_graph
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.data.catalogue import SOURCES
from zoo.hoist import hoist
from zoo.twins import make_twin
from zoo.weights import flatten

WIDTHS = {"in_features": 5, "out_features": 3}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return zoo.load_dataset(save(tmp_path_factory.mktemp("data") / "blobs.npz", blobs()))


def fit(experiment, seed=0):
    return experiment.trainer.fit(experiment.inputs[0], seed)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_seed_fixes_the_result_and_all_seeds_share_one_program(data, framework, monkeypatch):
    experiment = Experiment("gcn", data, framework, {"epochs": 30})
    experiment.compile()
    first, other = fit(experiment), experiment.trainer.fit(experiment.inputs[1], 1)
    monkeypatch.setattr(loop, "_SECONDS_PER_DISPATCH", 0)
    assert_close(fit(experiment), first, 0)
    assert not np.allclose(first.curves, other.curves)
    assert experiment.trainer._run._cache_size() == 1


@pytest.mark.parametrize("monitor", ["loss", "metric", "both"])
def test_stops_after_patience_with_the_best_epochs_weights(data, monitor):
    experiment = Experiment("gcn", data, "linen", {"patience": 7, "monitor": monitor, "lr": 0.05})
    model, best_epoch, curves = fit(experiment)
    best = {"loss": curves[:, 1].argmin() + 1, "metric": curves[:, 2].argmax() + 1}
    if monitor == "both":
        assert len(curves) == max(best.values()) + 7
        so_far = curves[:best_epoch]
        assert so_far[-1, 1:].tolist() == [so_far[:, 1].min(), so_far[:, 2].max()]
    else:
        assert (best_epoch, len(curves)) == (best[monitor], best[monitor] + 7)
    verdict = experiment.trainer.judge(model, experiment.inputs[0])
    assert_close(verdict.validation[:2], tuple(curves[best_epoch - 1, 1:]), 1e-5)


def test_the_last_epoch_is_kept_on_request_however_it_validates(data):
    settings = {"epochs": 60, "patience": 7, "monitor": "last", "lr": 0.05}
    _, best_epoch, curves = fit(Experiment("gcn", data, "linen", settings))
    assert curves[:, 2].argmax() + 8 < best_epoch == len(curves) == 60


def test_test_labels_reach_neither_training_nor_selection(data):
    labels = data.labels.copy()
    labels[data.splits[0].test] = 0
    both = (data, dataclasses.replace(data, labels=labels))
    assert_close(*(fit(Experiment("gcn", each, "linen", {"epochs": 30})) for each in both), 0)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_weight_decay_is_l2_before_adam_on_the_named_weights(data, framework):
    """So huge a decay decides each sign, and Adam's first step is lr; AdamW's would be 1e7."""
    settings = {"epochs": 1, "weight_decay": 1e9, "decayed": "blocks_0/*"}
    experiment = Experiment("gcn", data, framework, settings)
    models = (experiment.trainer.start(0).model, fit(experiment).model)
    before, after = (flatten(experiment.twin.to_weights(*model)) for model in models)
    shrunk = {
        k for k in before if np.allclose(before[k] - after[k], 0.01 * np.sign(before[k]), atol=1e-5)
    }
    assert shrunk == {"params/blocks_0/conv/project/kernel"}


def test_hoist_computes_once_what_the_argument_does_not_touch():
    def looped(constant, x):
        step = hoist(lambda x: (x[0] * jnp.sin(constant) + jnp.ones(3), jnp.cos(constant)), (x, x))
        return jax.lax.fori_loop(0, 2, lambda _, x: step(x), (x, x))

    c, x = np.arange(3.0), np.ones(3)
    assert_close(looped(c, x), ((np.sin(c) + 1) * np.sin(c) + 1, np.cos(c)), 1e-6)
    outside = {equation.primitive.name for equation in jax.make_jaxpr(looped)(c, x).eqns}
    assert {"sin", "cos"} <= outside
    assert "mul" not in outside


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_precompute_sorts_no_edges_inside_a_scanned_stack(framework):
    config = CONFIGS["gcn"](in_features=5, out_features=3, hidden=8, layers=6, residual=True)
    twin = make_twin(config, framework)
    model = twin.init(jax.random.key(0))

    def predict(graph, model):
        return twin.apply(*model, graph)[0].logits

    graph = awkward_graph()
    precomputed = zoo.precompute(predict, graph, model)
    program = str(jax.make_jaxpr(precomputed)(model))
    assert "scan" in program
    assert "zoo_sort" not in program
    assert_close(precomputed(model), predict(graph, model), 1e-6)


def test_precompute_sorts_no_edges_and_refuses_other_shapes():
    def spread(graph, x):
        return zoo.ops.propagate(graph._replace(nodes=x), x)

    graph = awkward_graph()
    fast, x = zoo.precompute(spread, graph, graph.nodes), 2 * graph.nodes
    assert_close(fast(x), spread(graph, x), 1e-6)
    assert "zoo_sort" in str(jax.make_jaxpr(spread)(graph, x))
    assert "zoo_sort" not in str(jax.make_jaxpr(fast)(x))
    assert_close(
        *(jax.grad(lambda x, f=f: f(x).sum())(x) for f in (fast, functools.partial(spread, graph))),
        1e-6,
    )
    with pytest.raises(ValueError, match="shapes of the example"):
        fast(x[:, 1:])


twelve = functools.partial(st.lists, min_size=12, max_size=12)


@given(twelve(st.integers(-2, 2)), twelve(st.integers(0, 1)).filter(lambda y: 0 < sum(y) < 12))
def test_roc_auc_counts_pairs_and_halves_ties(scores, labels):
    scores, labels = np.array(scores, np.float32), np.array(labels)
    pairs = np.sign(scores[labels == 1][:, None] - scores[labels == 0]) / 2 + 0.5
    logits = np.stack([0 * scores, scores], axis=1)
    assert jax.jit(roc_auc)(logits, labels) == pytest.approx(pairs.mean(), abs=1e-6)


@pytest.mark.parametrize("model", CONFIGS)
def test_every_model_has_a_sourced_recipe_for_any_data(model):
    widths = WIDTHS | {"out_features": 1, "entities": 3, "relations": 2}
    for level in ("node", "typed", "graph", "link", "edge", "triple"):
        if can_train(model, level):
            assert all(
                find_recipe(model, n, widths, level=level).source for n in [*SOURCES, "mine"]
            )


def test_a_published_figure_goes_only_with_its_recipe():
    assert find_recipe("GCN", "cora", WIDTHS, {"LR": "0.01"}).published == 0.815
    assert find_recipe("gcn", "cora", WIDTHS, {"lr": "0.02"}).published is None


def test_the_rate_halves_and_the_gradient_is_clipped(data):
    def moves(**settings):
        experiment = Experiment("sgc", data, "linen", {"lr": 1e-4} | settings)
        trainer, progress, found = experiment.trainer, experiment.trainer.start(0), []
        for _ in range(3):
            before = np.array(jax.tree.leaves(progress.model.params)[0])
            progress, _ = trainer.advance(progress, experiment.inputs[0], 1, 9, False)
            found.append(np.abs(jax.tree.leaves(progress.model.params)[0] - before).max())
        return found

    # Adam's steps are as long as the rate, until the gradient falls to its ε of 1e-8.
    assert moves(lr_halving=2) == pytest.approx([1e-4, 1e-4, 5e-5], rel=0.01)
    assert max(moves(clip=1e-10)) < 1e-6


def test_a_run_of_format_1_still_counts_as_the_same_run():
    (path,) = (Path(__file__).parents[1] / "fixtures" / "format-1").glob("*/*/*/run.json")
    stored = json.loads(path.read_text())["settings"]
    widths = {key: value for key, value in stored.items() if key in FROM_DATA}
    settings = {key: value for key, value in stored.items() if key not in FROM_DATA}
    assert find_recipe("gin", "blobs", widths, settings).matches(stored)
    assert not find_recipe("gin", "blobs", widths, settings | {"clip": 1}).matches(stored)
