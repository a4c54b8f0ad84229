import shutil
from pathlib import Path

import flax.linen as nn
import jraph
import pytest

import harness
import zoo

STOCK = """
import equinox as eqx, flax.linen as nn, jax, jraph

def spread(graph, h):
    return h + jraph.segment_mean(h[graph.senders], graph.receivers, h.shape[0])

class Net(nn.Module):
    out_features: int
    hidden: int = 7

    @nn.compact
    def __call__(self, graph, train=False):
        h = nn.BatchNorm(not train)(nn.Dense(self.hidden)(graph.nodes))
        h = nn.Dropout(0.1, deterministic=not train)(h)
        return nn.Dense(self.out_features)(spread(graph, h))

class Layer(nn.Module):
    features: int

    @nn.compact
    def __call__(self, graph):
        return graph._replace(nodes=spread(graph, nn.Dense(self.features, name="map")(graph.nodes)))

class Twin(eqx.Module):
    map: eqx.nn.Linear

    def __init__(self, in_features, features, *, key):
        self.map = eqx.nn.Linear(in_features, features, key=key)

    def __call__(self, graph):
        return spread(graph, jax.vmap(self.map)(graph.nodes))

class Broken(nn.Module):
    features: int

    def __call__(self, graph):
        return graph.nodez

class Narrow(nn.Module):
    features: int

    def __call__(self, graph):
        return graph.nodes[:, :1]

class Needy(Layer):
    heads: int
"""


@pytest.fixture
def cli(cli):
    Path("stock.py").write_text(STOCK)
    return cli


def test_a_whole_network_keeps_its_own_shape(cli):
    result = cli("train stock.py:Net blobs.npz --set epochs=40 --out run --json").json
    assert (result["model"], result["mean"] > 0.6) == ("stock-Net", True)
    weights = zoo.load_pretrained("run").checkpoint.weights
    assert weights["params"]["blocks_0"]["conv"]["own"]["Dense_0"]["kernel"].shape == (5, 7)
    assert weights["batch_stats"]["blocks_0"]["conv"]["own"]["BatchNorm_0"]["mean"].any()
    assert (
        "Unknown stock-Net setting 'layers'"
        in cli("train stock.py:Net blobs.npz --set layers=3").err
    )


def test_a_checkpoint_runs_only_code_that_was_named(cli):
    trained = cli("train stock.py:Twin blobs.npz --set epochs=5 --out run --json").json
    assert cli("eval run --json").json["mean"] == trained["mean"]
    Path("stock.py").write_text(f"{STOCK}\nopen('ran', 'w').close()")
    assert "--model" in cli("eval run").err
    assert not Path("ran").exists()
    assert cli("eval run --model stock.py:Layer --json").json["mean"] == trained["mean"]


def test_stock_twins_agree_in_all_but_their_first_weights(cli):
    [found] = cli("agree stock.py:Layer,stock.py:Twin --json").json
    assert found["worst"].startswith("initialisation")
    assert found["outputs"] < 1e-5


def test_twins_that_differ_are_caught(cli):
    mine = Path(shutil.copy(Path(__file__).parents[2] / "docs/examples/mine.py", "."))
    mine.write_text(mine.read_text().replace("self.gate(h), self.bias", "self.gate(h), 0.99"))
    ran = cli("agree mine.py:Gated+GatedTwin")
    assert (ran.status, "differs in outputs" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("stock.py:Broken", "stock.py, line 37: AttributeError"),
        ("stock.py:Narrow", "must give 64 numbers"),
        ("stock.py:Needy", "Give `heads` a default"),
        ("stock.py:Nett", "Did you mean 'Net'"),
        ("stock.py", "as in mine.py:Net"),
        ("none.py:Net", "There is no file"),
        ("stock.py:Net --framework equinox", "not written in equinox"),
    ],
)
def test_a_fault_in_a_model_is_named(cli, model, message):
    ran = cli(f"train {model} blobs.npz")
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_a_class_trains_from_python_on_whole_graphs(cli):
    class Summing(nn.Module):
        features: int

        @nn.compact
        def __call__(self, graph):
            sums = jraph.segment_sum(graph.edges, graph.receivers, len(graph.nodes))
            return nn.Dense(self.features)(graph.nodes) + nn.Dense(self.features)(sums)

    result = harness.train(Summing, "freesolv", settings={"epochs": 8, "layers": 1})
    found = harness.predict(result["out"], {"smiles": ["CCCCCC", "OCCO"]})
    assert found["prediction"][0] > found["prediction"][1]
