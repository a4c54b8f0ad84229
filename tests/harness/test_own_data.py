import csv
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import harness
import zoo
from harness import intervals
from harness.recipes import tuned
from harness.tasks import Verdict
from harness.tasks.node import NodePrediction
from tests.files import as_columns, save_rows, users
from zoo.weights import flatten

NODES, EDGES = users()
TABLES = "edges.csv --nodes nodes.csv --set hidden=16"


@pytest.fixture
def cli(cli):
    save_rows(Path("nodes.csv"), NODES)
    save_rows(Path("edges.csv"), EDGES)
    return cli


def test_predictions_follow_ids_and_names_and_not_places(cli):
    trained = cli(f"train gcn {TABLES} --target churned --set epochs=30 --out run --json")
    assert "2 classes: no (28), yes (27); 5 without a label" in trained.err
    assert cli("eval run --json").json["mean"] == trained.json["mean"] > 0.8
    before = {row["id"]: row for row in cli("predict run --json").json}
    assert sum(row["prediction"] == ("no", "yes")[int(n) % 2] for n, row in before.items()) > 45

    newcomer = ["=1+1", "", "gold", "2030-01-01", "true"]
    rows = [[row[n] for n in (4, 3, 2, 1, 0)] for row in [NODES[0], newcomer, *NODES[:0:-1]]]
    save_rows(Path("new.csv"), rows)
    assert "plan (1 rows)" in cli("predict run edges.csv --nodes new.csv --out a.csv").err
    first, *rest = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert (first["id"], [row["id"] for row in rest]) == ("'=1+1", list(before)[::-1])
    for row in rest:
        assert float(row["probability_yes"]) == pytest.approx(
            before[row["id"]]["probability_yes"], 1e-4
        )
    assert "exists" in cli("predict run --out nodes.csv").err
    save_rows(Path("other.csv"), EDGES[:9])
    assert "Give --nodes" in cli("predict run other.csv").err
    assert len(cli("predict run --embeddings --json").json[0]) == 17


@pytest.mark.parametrize("fanout", ["", "all"])
def test_numbers_on_nodes_keep_their_units(cli, fanout):
    nodes = as_columns(NODES)
    nodes["bill"] = [5000 + 100 * float(x) for x in nodes["spend"]]
    settings = {"fanout": fanout, "epochs": 60, "dropout": 0, "hidden": 16}
    tables = {"data": as_columns(EDGES), "nodes": nodes}
    result = harness.train("sage", **tables, target="bill", numbers="spend", settings=settings)
    test = zoo.load_dataset(**tables, target="bill", numbers="spend").splits[0].test
    errors = harness.predict(result["out"], **tables)["prediction"] - nodes["bill"]
    assert np.sqrt(np.mean(errors[test] ** 2)) == pytest.approx(result["mean"], 1e-3)
    assert result["mean"] < np.std(nodes["bill"]) / 2


def test_an_edge_is_judged_by_its_own_columns_too(cli):
    edges = as_columns(EDGES[:1] + EDGES[:0:-1])
    edges["amount"] = np.random.default_rng(0).normal(size=len(EDGES) - 1)
    edges["fraud"] = edges["amount"] > 0
    settings = {"epochs": 60, "monitor": "loss"}
    result = harness.train("gcn", edges, target="fraud", numbers="amount", settings=settings)
    found = harness.predict(result["out"], edges, framework="equinox")
    assert found["source"].tolist() == edges["source"]
    assert np.mean((found["prediction"] == "True") == edges["fraud"]) > 0.9


def test_new_links_go_by_id(cli):
    assert cli("train gcn edges.csv --set epochs=3 --out run").status == 0
    rows = cli("predict run --head 007 --top 60 --json").json
    known = {end for row in EDGES if "007" in row for end in row}
    assert {row["tail"] for row in rows} == {row[0] for row in NODES[1:]} - known


def test_compare_says_when_the_graph_does_not_help(cli):
    result = cli(f"compare gcn {TABLES} --target plan --seeds 2 --set epochs=20 --out out")
    assert "The graph does not help" in result.out
    assert Path("out/comparison.png").exists()
    assert len(list(Path("out").glob("edges/*/linen/*/events*"))) == 4
    again = cli(f"compare gcn {TABLES} --target plan --seeds 2 --set epochs=20 --out out --json")
    assert (again.err.count("kept"), again.json["graph_helps"]) == (2, False)
    assert cli(f"compare gcn {TABLES} --target churned --seeds 2 --out out").status == 2


def test_an_interval_on_one_seed_is_the_binomial_one():
    labels = np.random.default_rng(0).integers(0, 3, 5000)
    logits = np.eye(3)[np.where(np.arange(5000) < 4000, labels, (labels + 1) % 3)]
    task = NodePrediction(zoo.load_dataset("citeseer"))
    draws = intervals.resampled(task, Verdict(None, None, None, rows=(logits, labels)), 0, 400)
    run = {"test": 0.8, "resampled": draws}
    assert intervals.margin([run]) == pytest.approx(1.96 * (0.8 * 0.2 / 5000) ** 0.5, 0.1)
    assert intervals.margin(intervals.differences([run], [run])) == 0


def test_tuning_resumes_and_never_scores_the_test_rows(cli, monkeypatch):
    line = "tune mlp blobs.npz --set epochs=5 --set layers=1 --json --out"
    with monkeypatch.context() as patch:
        patch.delattr("harness.full_batch.FullBatchTrainer.judge")
        cli(f"{line} a --trials 2")
        resumed, whole = (cli(f"{line} {out} --trials 3").json for out in "ab")
    assert resumed["trials"] == whole["trials"]
    assert whole["validation"] == max(trial["validation"] for trial in whole["trials"])
    assert cli(f"{line} a --set hidden=8").status == 2
    trained = cli("train mlp blobs.npz --recipe a/recipe.toml --seeds 2 --json").json
    assert trained["runs"][0]["validation"] == pytest.approx(whole["validation"])
    assert [run["split"] for run in trained["runs"]] == [0, 0]
    assert "is for mlp" in cli("train gcn blobs.npz --recipe a/recipe.toml").err


def test_tuning_starts_from_a_recipe_and_keeps_what_it_does_not_search(cli):
    tuned.write(tuned.Tuned("mlp", {"hidden": 24, "epochs": 3}), Path("start.toml"))
    found = cli("tune mlp blobs.npz --recipe start.toml --trials 2 --json").json
    first, second = sorted(found["trials"], key=lambda trial: trial["trial"])
    assert first["settings"]["hidden"] == 24 != second["settings"]["hidden"]
    assert tuned.read(Path(found["recipe"])).settings["epochs"] == 3


def test_a_stored_recipe_opens():
    assert tuned.read(Path(__file__).parents[1] / "fixtures/recipe-1.toml").settings["hidden"] == 32


def test_fine_tuning_keeps_all_but_the_head_of_other_labels(cli):
    def weights(run):
        return flatten(zoo.load_pretrained(run).checkpoint.weights)

    kinds = ["kind", *np.random.default_rng(0).choice(list("abc"), len(NODES) - 1)]
    rows = [[*row, kind] for row, kind in zip(NODES, kinds, strict=True)]
    cli(f"train gcn {TABLES} --target churned --set epochs=3 --out first")
    save_rows(Path("more.csv"), rows)
    line = "train gcn edges.csv --nodes more.csv --init first --set lr=0 --set epochs=1"
    for target, new in (("churned", []), ("kind", ["params/head/bias", "params/head/kernel"])):
        assert cli(f"{line} --target {target} --out {target}").status == 0
        old, found = weights("first"), weights(target)
        assert [name for name in old if not np.array_equal(old[name], found[name])] == new
    assert "must keep its shape" in cli(f"{line} --target kind --set hidden=8").err
    assert "It holds gcn" in cli("train gat citeseer --init first").err


RUNNER = """
import json, sys
sys.modules.update(zoo=None, harness=None, flax=None, numba=None)
import jax, numpy as np
model = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
print(json.dumps(model.call(*np.load("inputs.npz").values()).tolist()))
"""


def test_an_export_runs_without_the_zoo_on_other_sizes(cli):
    cli("train gat blobs.npz --set epochs=2 --set normalise_rows=true --out run")
    assert cli("export run --out model.jax").status == 0
    graph, model = zoo.load_dataset("blobs.npz").graph, zoo.load_pretrained("run")
    kept = (graph.senders < 40) & (graph.receivers < 40)
    inputs = {
        "nodes": graph.nodes[:40],
        "senders": graph.senders[kept],
        "receivers": graph.receivers[kept],
    }
    np.savez("inputs.npz", **inputs)
    found = subprocess.run([sys.executable, "-c", RUNNER], capture_output=True, check=True).stdout
    expected = model.predict(graph._replace(**inputs, n_node=np.array([40])))
    np.testing.assert_allclose(json.loads(found), expected, atol=1e-5)
    assert jax.export.deserialize(bytearray(Path("model.jax").read_bytes())).platforms[1] == "cuda"
