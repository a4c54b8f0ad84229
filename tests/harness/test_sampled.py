import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest

import zoo
from harness import memory
from harness.experiment import Experiment
from harness.tasks.probe import fit_probe
from harness.tasks.sampled import walk_loss
from tests.files import blobs, save, save_npy
from tests.graphs import assert_close
from zoo import trained
from zoo.data.dataset import plain_graph

SAMPLED = "--set fanout=3,4 --set batch_size=8 --set epochs=8"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return zoo.load_dataset(save(tmp_path_factory.mktemp("data") / "blobs.npz", blobs()))


def weights_after(data, settings, epochs=3):
    experiment = Experiment("sage", data, "linen", settings)
    trainer = experiment.trainer
    return trainer.advance(trainer.start(0), experiment.inputs[0], epochs, 99, True)[0].model


def test_a_sampled_run_on_mapped_files_scores_exactly(cli):
    save_npy(Path("mapped"), blobs())
    record = cli(f"train sage mapped {SAMPLED} --out run --json").json
    assert record["mean"] > 0.7
    data, model = zoo.load_dataset("blobs.npz"), zoo.load_pretrained("run", "equinox")
    right = (np.argmax(model.predict(data.graph), 1) == data.labels)[data.splits[0].test]
    assert record["mean"] == pytest.approx(float(right.mean()), abs=1e-6)
    assert cli("eval run --json").json["mean"] == record["mean"]


def test_one_batch_of_all_neighbours_trains_as_the_whole_graph_does(data):
    still = {"dropout": 0, "aggregator": "gcn"}
    assert_close(weights_after(data, still | {"fanout": "all"}), weights_after(data, still), 1e-5)


def test_features_that_the_device_has_no_room_for_train_alike(data, monkeypatch):
    settings = {"fanout": "3,4", "batch_size": 3, "input_dropout": 0.2}
    resident = weights_after(data, settings)
    monkeypatch.setattr(memory, "free_memory", lambda: 1000)
    assert Experiment("sage", data, "linen", settings).inputs[0].features is None
    assert_close(weights_after(data, settings), resident, 1e-5)


@pytest.mark.parametrize("loss", ["labels", "walks"])
@pytest.mark.parametrize("inductive", [True, False])
def test_inductive_training_sees_nothing_of_validation_and_test_nodes(data, loss, inductive):
    """Their features, labels and edges are all changed."""
    held_out, graph = np.concatenate(data.splits[0][1:]), data.graph
    features, labels = graph.nodes.copy(), data.labels.copy()
    features[held_out], labels[held_out] = 1e3, np.roll(labels[held_out], 1)
    edges = np.stack([graph.senders, graph.receivers], 1)
    edges = np.where(np.isin(edges, held_out), held_out[edges * 7 % len(held_out)], edges)
    changed = dataclasses.replace(data, graph=plain_graph(features, edges), labels=labels)
    settings = {
        "fanout": "3,4",
        "loss": loss,
        "inductive": inductive,
        "hidden": 16,
        "norm": "batch",
    }
    first, second = (jax.tree.leaves(weights_after(each, settings, 2)) for each in (data, changed))
    assert all(map(np.array_equal, first, second)) == inductive


def test_an_unsupervised_run_saves_embeddings_and_embeds_new_graphs(cli, monkeypatch):
    line = "train sage blobs.npz --set loss=walks --set inductive=true --set walks=10 --out run"
    assert cli(f"{line} --set epochs=3 --json").json["mean"] > 0.7
    saved = np.load("run/blobs/sage/linen/embeddings.npz")
    graph, model = zoo.load_dataset("blobs.npz").graph, zoo.load_pretrained("run", "equinox")
    assert_close(saved["embeddings"], model.embed(graph)[saved["ids"]], 1e-5)
    assert_close(np.linalg.norm(saved["embeddings"], axis=1), np.ones(90), 1e-5)

    # Node 90 is new, and is node 0 over again.
    edges = np.stack([graph.senders, graph.receivers], 1)
    edges = np.vstack([edges, np.where(edges == 0, 90, edges)])
    larger = plain_graph(graph.nodes[np.arange(91) % 90], edges)
    at_once = model.embed(larger, [90, 0]), model.predict(larger)
    assert_close(*at_once[0], 1e-5)
    monkeypatch.setattr(trained, "_MOST_AT_ONCE", 0)
    assert_close((model.embed(larger, [90, 0]), model.predict(larger)), at_once, 1e-5)


def test_labels_reach_only_the_probe_of_an_unsupervised_run(data):
    settings = {"fanout": "3,4", "loss": "walks", "inductive": False, "hidden": 16, "norm": "batch"}
    other = dataclasses.replace(data, labels=np.roll(data.labels, 1))
    first, second = (weights_after(each, settings, 2).params for each in (data, other))
    assert not np.allclose(first.pop("head")["kernel"], second.pop("head")["kernel"])
    assert_close(first, second, 0)


def test_the_walk_loss_is_the_papers():
    z = np.random.default_rng(0).normal(size=(12, 4)).astype("f4")

    def pair(u, v):
        return np.log1p(np.exp(-z[u] @ z[v])) + np.log1p(np.exp(z[:3] @ z[u])).sum()

    expected = (pair(3, 4) + pair(5, 6) + pair(7, 8)) / 3
    assert walk_loss(z, np.arange(12) < 9, 3) == pytest.approx(expected, rel=1e-5)


def test_the_probe_is_at_the_minimum_of_its_loss(data):
    x, labels = data.graph.nodes, data.labels

    def loss(head):
        logarithms = jax.nn.log_softmax(x @ head["kernel"] + head["bias"][None])
        return (head["kernel"] ** 2).sum() / 2 - logarithms[np.arange(90), labels].sum()

    assert max(np.abs(g).max() for g in jax.grad(loss)(fit_probe(x, labels, 3)).values()) < 0.01


@pytest.mark.parametrize("free", [2**10, 2**14])
def test_a_graph_too_large_is_refused_with_a_setting_that_works(cli, monkeypatch, free):
    with monkeypatch.context() as patch:
        patch.setattr(memory, "free_memory", lambda: free)
        ran, other = (
            cli(f"train {name} blobs.npz --out run") for name in ("sage", "sgc --set hops=3")
        )
    assert (ran.status, "GiB are free" in ran.err) == (2, True)
    assert ("cannot sample neighbours" in other.err) == (other.status == 2)
    assert not list(Path("run").rglob("run.json"))
    assert cli(f"train sage blobs.npz --set epochs=1 {ran.err.split(' add ')[1]}").status == 0


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.free_memory() > 2**20
    (tmp_path / "memory.max").write_text(f"{2**20}\n")
    assert memory.free_memory() < 2**20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train sage blobs.npz --set fanout=10,x", "fanout must be counts"),
        ("train sage blobs.npz --set fanout=0,5", "fanout must be counts"),
        ("train sage blobs.npz --set fanout=1,2,3", "3 counts, but layers is 2"),
        ("train sage blobs.npz --set batch_size=8", "--set fanout=10,25"),
        ("train gps blobs.npz --set fanout=5", "every node attends"),
        ("train pairnorm blobs.npz --set fanout=5", "mean of all nodes"),
        ("train appnp blobs.npz --set fanout=5", "several edges away"),
        ("train gin mutag --set fanout=5", "fanout is for labels on nodes"),
        ("train sage imdb --set loss=walks", "without types"),
        ("train jknet blobs.npz --set loss=walks", "jumping=none"),
        ("depth gcn blobs.npz --set fanout=5", "cannot sample"),
    ],
)
def test_what_cannot_be_sampled_says_why(cli, line, message):
    ran = cli(line)
    assert (ran.status, ran.err.count("\n")) == (2, 1)
    assert message in ran.err
