"""Selection of an epoch on validation data with few positives."""

import dataclasses
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import zoo
from harness.class_balance import choose_default_monitor, describe_positives
from harness.experiment import Experiment, recipe_for
from harness.tasks.losses import mean_loss
from harness.tasks.metrics import compute_discrimination
from tests.tiers import exhaustive
from zoo.data.dataset import Split, node_dataset


def build_node_dataset(validation_count, positive_count):
    """Build a ring whose three splits each start with `positive_count` positives."""
    labels = np.tile(np.arange(validation_count) < positive_count, 3).astype(int)
    nodes = np.arange(len(labels))
    features = np.random.default_rng(0).standard_normal((len(labels), 4)) + labels[:, None]
    edges = np.column_stack([nodes, np.roll(nodes, 1)])
    return node_dataset("ring", features, edges, labels, [Split(*np.split(nodes, 3))])


def write_molecule_table(path):
    """Write 30 molecules per split, of which the three with chlorine are positive."""
    rows = [
        f"{'C' * (1 + index % 30)}{'ONS'[index // 30]}{'Cl' * (index % 10 == 0)},"
        f"{int(index % 10 == 0)},{('train', 'validation', 'test')[index // 30]}"
        for index in range(90)
    ]
    path.write_text("\n".join(["smiles,active,split", *rows]))
    return path


def test_discrimination_is_the_mean_probability_of_the_true_class():
    probabilities = np.array([0.1, 0.3, 0.2, 0.6, 0.99], np.float32)
    logits = np.log(np.column_stack([1 - probabilities, probabilities]))
    labels = np.array([0, 0, 0, 1, -1])
    assert compute_discrimination("classes", logits, labels) == pytest.approx(0.7)
    # The second task has no positives, so it does not count.
    flags = np.column_stack([np.where(labels < 0, np.nan, labels), np.zeros(5)])
    flag_logits = np.diff(logits).repeat(2, 1)
    assert compute_discrimination("flags", flag_logits, flags) == pytest.approx(0.7)


def test_discrimination_prefers_a_model_with_one_confident_error_to_the_base_rate():
    labels = jnp.array([1] * 3 + [0] * 57)
    base_rate = jnp.tile(jnp.log(jnp.array([0.95, 0.05])), (60, 1))
    trained = jnp.column_stack([jnp.zeros(60), jnp.where(labels, 3.0, -5.0).at[0].set(-15)])
    assert mean_loss("classes", base_rate, labels) < mean_loss("classes", trained, labels)
    assert compute_discrimination("classes", base_rate, labels) == pytest.approx(0.5)
    assert compute_discrimination("classes", trained, labels) > 0.8


@pytest.mark.parametrize(
    ("validation_count", "positive_count", "expected"),
    [
        (60, 3, "discrimination"),
        (60, 57, "discrimination"),
        (60, 15, "metric"),
        (1000, 49, "discrimination"),
        (1000, 50, "metric"),
    ],
)
def test_default_monitor_follows_the_minority_count(validation_count, positive_count, expected):
    dataset = build_node_dataset(validation_count, positive_count)
    assert recipe_for("sage", dataset, {}).training.monitor == expected


def test_rare_classes_override_the_recipe_and_the_user_overrides_both(tmp_path):
    dataset = zoo.load_dataset(write_molecule_table(tmp_path / "assay.csv"), target="active")
    assert recipe_for("nn4g", dataset, {}).training.monitor == "discrimination"
    assert recipe_for("nn4g", dataset, {"monitor": "loss"}).training.monitor == "loss"


def test_named_benchmarks_keep_their_monitor():
    assert choose_default_monitor(build_node_dataset(60, 3).replace(name="bace")) == {}


def test_positives_of_flags_exclude_missing_labels():
    flags = np.tile([[1, 0], [np.nan, 1], [0, 0]], (3, 1))
    dataset = dataclasses.replace(build_node_dataset(3, 1), labels=flags, target="flags")
    assert describe_positives(dataset, 0)["positives"]["counts"]["validation"] == [2, 5]


@pytest.mark.parametrize("settings", [{}, exhaustive({"fanout": "all"})])
def test_node_training_keeps_the_epoch_of_highest_discrimination(settings):
    dataset = build_node_dataset(60, 3)
    experiment = Experiment("gcn", dataset, "linen", {"epochs": 30} | settings)
    trainer = experiment.trainer
    inputs = experiment.inputs[0]
    progress = trainer.start(0)
    scores = []
    for _ in range(30):
        progress, _ = trainer.advance(progress, inputs, 1, 30, True)
        scores.append(trainer.judge(progress.model, inputs).validation.discrimination)
    assert int(progress.selection.epoch) == np.argmax(scores) + 1 > 1


def test_discrimination_is_rejected_for_regression():
    dataset = build_node_dataset(6, 3)
    targets = dataset.graph.nodes[:, :1]
    dataset = dataset.replace(labels=targets, classes=("y",), target="numbers")
    with pytest.raises(zoo.InputError, match="monitor=discrimination needs classes"):
        Experiment("gcn", dataset, "linen", {"monitor": "discrimination"}).compile()


@pytest.mark.exhaustive
def test_gine_trains_past_the_first_epoch_and_prints_the_positives(cli):
    write_molecule_table(Path("assay.csv"))
    result = cli("train gine assay.csv --target active --set epochs=30 --set layers=1 --out run")
    counts = "train 3 of 30, validation 3 of 30, test 3 of 30"
    assert f"Positives (class 1) in split 0: {counts}" in result.out
    assert zoo.load_pretrained("run").checkpoint.origin["best_epoch"] > 1
