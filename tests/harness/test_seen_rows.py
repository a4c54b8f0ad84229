"""`zoo eval` and `--init` never score a row that the checkpoint has seen."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
import zoo
from harness import evaluation, experiment
from harness.recipes import tuned
from tests.tiers import sampling
from tests.versions import TASKS, identify_rows, sample_version
from zoo import checkpoint
from zoo.data.dataset import Split
from zoo.data.tabular.roles import Roles, roles_of
from zoo.data.triples import with_ungrouped_split

FORMAT_4 = Path(__file__).parents[1] / "fixtures" / "format-4"
MODELS = {"typed_nodes": "rgcn", "typed_links": "rgcn", "triples": "distmult"}


@pytest.fixture
def datasets(monkeypatch):
    """Every dataset that a trainer is built on, in order."""
    captured = []
    build_trainer = experiment.trainer_for

    def capture(twin, dataset, *arguments):
        captured.append(dataset)
        return build_trainer(twin, dataset, *arguments)

    for module in (experiment, evaluation):
        monkeypatch.setattr(module, "trainer_for", capture)
    return captured


def save_without_history(source, destination, **origin):
    saved = checkpoint.load(source)
    saved = dataclasses.replace(saved, history=None, origin=saved.origin | origin)
    checkpoint.save(saved, destination)


@sampling(TASKS, "nodes")
def test_eval_and_init_chain_never_score_seen_rows(name, datasets, tmp_path):
    seen = set()
    run_directory = None
    for seed in range(3):
        data, options = sample_version(name, seed, tmp_path)
        if run_directory:
            model = zoo.load_pretrained(run_directory)
            [run] = evaluation.evaluate(model, data, roles_of(options))["runs"]
            test_rows = datasets[-1].splits[run["split"]].test
            assert not identify_rows(name, datasets[-1], test_rows) & seen
        datasets.clear()
        result = harness.train(
            MODELS.get(name, "mlp"),
            data,
            settings={"epochs": 1},
            init=run_directory,
            out=tmp_path / f"run{seed}",
            **options,
        )
        run_directory = result["out"]
        split = datasets[0].splits[result["runs"][0]["split"]]
        seen |= identify_rows(name, datasets[0], np.concatenate(split[:2]))
        assert not identify_rows(name, datasets[0], split.test) & seen
    again = evaluation.evaluate(zoo.load_pretrained(run_directory), data, roles_of(options))
    assert again["mean"] == pytest.approx(result["mean"], rel=1e-5)


def test_added_row_leaves_test_score_unchanged(cli):
    directory = sample_version("nodes", 0, Path()).data
    trained = cli(f"train mlp {directory} --target y --set epochs=1 --out run --json").json
    with (directory / "nodes.csv").open("a") as file:
        file.write("a,0.5,a\n")  # sorts first, so every other row changes its index
    evaluated = cli(f"eval run {directory} --json")
    assert evaluated.json["mean"] == trained["mean"]
    assert "the rows that the checkpoint knows keep their split" in evaluated.err
    [rows_path] = Path("run").rglob("rows.npz")
    assert b"n101" not in rows_path.read_bytes()
    rows_path.unlink()
    with pytest.raises(zoo.InputError, match="Cannot load the checkpoint"):
        checkpoint.load("run")


def test_format_4_checkpoint_rejects_test_score_on_changed_data(cli):
    header, *rows = (FORMAT_4 / "users.csv").read_text().splitlines()
    Path("users.csv").write_text("\n".join([header, "new," + rows[0].partition(",")[2], *rows]))
    saved = checkpoint.load(FORMAT_4)
    tables = f"{FORMAT_4}/friendships.csv --nodes users.csv"
    target = saved.encoding["roles"]["target"]
    for command in (
        f"eval {FORMAT_4} {tables}",
        f"train {saved.model} {tables} --target {target} --init {FORMAT_4}",
    ):
        result = cli(command)
        assert result.status == 2
        assert "does not record its training rows" in result.err
    assert cli(f"predict {FORMAT_4} {tables}").status == 0


def test_pretrained_model_keeps_its_rows_out_of_a_resplit_benchmark():
    dataset = zoo.load_dataset("citeseer")
    [split] = dataset.splits
    leaky = split._replace(train=split.train[9:], test=np.append(split.test, split.train[:9]))
    changed = dataset.replace(splits=(leaky,))
    tuned = experiment.Experiment("gcn", changed, None, init=checkpoint.load("gcn-citeseer"))
    assert tuned.dataset.splits[0].test.tolist() == sorted(split.test)
    with pytest.raises(zoo.InputError, match="does not record its training rows"):
        evaluation.evaluate(zoo.load_pretrained("gcn-citeseer"), changed, Roles())


@pytest.mark.exhaustive
def test_documented_upgrade_step_records_rows_and_keeps_weights(cli):
    directory = sample_version("nodes", 0, Path()).data
    command = f"train sage {directory} --target y --json"
    trained = cli(f"{command} --set epochs=5 --out first").json
    save_without_history("first", "old")
    assert cli(f"{command} --init old --set lr=0 --set epochs=1 --out new").status == 0
    assert cli("eval new --json").json["mean"] == trained["mean"]
    assert checkpoint.load("new").history.to_bytes() == checkpoint.load("first").history.to_bytes()


@pytest.mark.exhaustive
def test_checkpoint_with_ungrouped_triple_split_is_scored_on_unseen_pairs(cli, datasets):
    path = sample_version("triples", 0, Path()).data
    ungrouped = with_ungrouped_split(zoo.load_dataset(path))
    harness.train("distmult", ungrouped, settings={"epochs": 1}, out="run")
    save_without_history("run", "old")
    assert cli("eval old").status == 0
    assert cli("predict old --head e1 --relation r0 --new").status == 0
    seen = identify_rows("triples", ungrouped, np.concatenate(ungrouped.splits[0][:2]))
    former_test = identify_rows("triples", ungrouped, ungrouped.splits[0].test)
    assert former_test & seen
    assert identify_rows("triples", datasets[-1], datasets[-1].splits[0].test) == former_test - seen


def test_rows_that_chose_a_recipe_stay_out_of_test_on_changed_data(tmp_path):
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"source": np.arange(199), "target": np.arange(1, 200)}).map("n{}".format)
    nodes = pd.DataFrame({"id": [f"n{i}" for i in range(201)], "x": random.normal(size=201)})
    nodes["y"] = random.choice(list("abc"), 201)
    original, changed = (zoo.load_dataset(edges, nodes=n, target="y") for n in (nodes[:200], nodes))
    options = {"trials": 1, "settings": {"epochs": 1}, "out": tmp_path}
    harness.tune("mlp", edges, nodes=nodes[:200], target="y", **options)
    recipe = tuned.read(tmp_path / "recipe.toml")
    seen = np.concatenate(original.splits[0][:2])
    assert np.isin(changed.splits[0].test, seen).any()

    dataset, split_index = tuned.choose_split([recipe], changed)
    assert not np.isin(dataset.splits[split_index].test, seen).any()
    options = {"recipe": tmp_path / "recipe.toml", "out": tmp_path / "run"}
    harness.train("mlp", edges, nodes=nodes, target="y", **options)
    assignments = checkpoint.load(tmp_path / "run").history.assignments
    assert not np.isin(Split.from_assignments(assignments).test, seen).any()
