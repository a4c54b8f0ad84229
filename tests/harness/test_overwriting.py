"""No command replaces a user's file, or a result of other data, without --overwrite."""

import shutil
from pathlib import Path

import pytest

from harness import bench, overwriting, publishing, run_files, runs, storage
from harness.report import files, plots
from harness.studies import depth, tuning
from tests.files import blobs, save
from zoo.errors import InputError

RESULTS = Path(__file__).parents[2] / "results"
COMMANDS = {
    "compare": "compare gcn {} --seeds 2 --out out",
    "depth": "depth gcn {} --layers 2 --seeds 1 --out out",
    "bench": "bench --models gcn --data {} --seeds 2 --out out",
    "tune": "tune gcn {} --trials 1 --out out",
}


@pytest.fixture(autouse=True)
def _stub_training(cli, monkeypatch):
    """Replace training and rendering with stubs, and create two more datasets."""
    seed = {"seed": 0, "validation": 0.5, "test": 0.5, "resampled": [0.4, 0.6]}
    timings = dict.fromkeys(("step_ms", "inference_ms", "edges_per_s", "compile_s"), 1.0)
    scores = {"metric": "accuracy", "mean": 0.5, "std": 0.0, "runs": [seed, seed]}
    scores |= timings | {"published": None, "source": ""}
    layers = [dict.fromkeys(("spread", "energy", "normalised_energy", "mad", "effective_rank"), 1)]
    smoothing = {"smoothing": {"before": layers, "after": layers}, "last_hidden": 1}

    def train(experiment, seeds, root, *_, **__):
        record = experiment.names | scores | runs.identity_of(experiment, seeds)
        directory = root.joinpath(*experiment.names.values())
        storage.write_record(directory / storage.RUN_FILE, record)
        return record | {"out": str(directory)}

    def run_trial(study, number, settings, directory):
        return {"trial": number, "settings": settings, "validation": 0.5}

    monkeypatch.setattr(runs, "train", train)
    monkeypatch.setattr(bench, "agree", lambda *_: {"ok": True})
    monkeypatch.setattr(depth, "_study", lambda *_: scores | smoothing)
    monkeypatch.setattr(tuning.Study, "_trial", run_trial)
    monkeypatch.setattr(plots, "finish", lambda figure, path: path.write_bytes(b"plot"))
    arrays = blobs()
    arrays["node_features"] = arrays["node_features"] + 1
    Path("changed").mkdir()
    save(Path("changed/blobs.npz"), arrays)
    save(Path("other.npz"), arrays)


def read_tree(directory="out"):
    paths = Path(directory).rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file() and path.suffix != ".lock"}


def assert_requires_overwrite(cli, command, message, directory="out"):
    before = read_tree(directory)
    result = cli(command)
    assert result.status == 2
    assert message in result.err
    assert read_tree(directory) == before
    assert cli(f"{command} --overwrite").status == 0
    assert read_tree(directory) != before


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("user data\n")


@pytest.mark.parametrize(
    ("name", "file_name"),
    [
        ("compare", "comparison.csv"),
        ("compare", "comparison.png"),
        ("depth", "depth.csv"),
        ("depth", "layers-blobs.png"),
        ("depth", "cells/depth.blobs.gcn.linen.2.json"),
        ("bench", "README.md"),
        ("tune", "recipe.toml"),
        ("tune", "study.json"),
    ],
)
def test_user_file_requires_overwrite(cli, name, file_name):
    write_user_file(f"out/{file_name}")
    assert_requires_overwrite(cli, COMMANDS[name].format("blobs.npz"), file_name)


@pytest.mark.parametrize(
    ("name", "data"),
    [*((name, "changed/blobs.npz") for name in COMMANDS), ("compare", "other.npz")],
)
def test_result_of_other_data_requires_overwrite(cli, name, data):
    write_user_file("out/notes.csv")
    assert cli(COMMANDS[name].format("blobs.npz")).status == 0
    assert_requires_overwrite(cli, COMMANDS[name].format(data), "contains a")
    assert cli(COMMANDS[name].format(data)).status == 0
    assert Path("out/notes.csv").read_text() == "user data\n"


@pytest.mark.parametrize(("name", "file_name"), [("compare", "README.md"), ("tune", "recipe.toml")])
def test_edited_output_requires_overwrite(cli, name, file_name):
    command = COMMANDS[name].format("blobs.npz")
    cli(command)
    with Path("out", file_name).open("a") as file:
        file.write("# A note\n")
    assert_requires_overwrite(cli, command, "was edited")


def test_report_of_another_command_requires_overwrite(cli):
    cli(COMMANDS["compare"].format("blobs.npz"))
    with pytest.raises(InputError, match="another command's report"):
        files.check_writable(Path("out"))
    assert_requires_overwrite(cli, COMMANDS["depth"].format("other.npz"), "another command's")


def test_bench_keeps_a_different_run_of_zoo_train(cli):
    storage.write_record(Path("out/blobs/gcn/linen/run.json"), {"seeds": 10, "settings": {}})
    assert_requires_overwrite(cli, COMMANDS["bench"].format("blobs.npz"), "out/blobs/gcn/linen")


def test_merge_and_publish_keep_user_files_and_other_results(cli):
    cli("bench --models gcn --data blobs.npz --out first")
    cli("bench --models gcn --data changed/blobs.npz --out changed-data")
    write_user_file("out/runs.csv")
    assert_requires_overwrite(cli, "merge first --out out", "runs.csv")
    shutil.rmtree("out/cells")
    assert_requires_overwrite(cli, "merge changed-data --out out", "a different run")

    write_user_file("public/summary.csv")
    assert_requires_overwrite(cli, "publish first --out public", "summary.csv", "public")
    assert cli("publish first --out public").status == 0
    assert_requires_overwrite(cli, "publish out --out public", "other data", "public")
    next(Path("out/cells").iterdir()).unlink()
    assert_requires_overwrite(cli, "publish out --out public", "new results lack", "public")


@pytest.mark.parametrize("name", ["notes.txt", ".notes", "7", "0/notes.txt", "checkpoint/notes"])
def test_user_file_anywhere_in_a_run_directory_is_rejected(name):
    for generated in ("run.json", "0/nodes.tsv", "checkpoint/weights/d/1", ".DS_Store"):
        write_user_file(f"run/{generated}")
    overwriting.check_run_contents(Path("run"), run_files.NAMES)
    write_user_file(f"run/{name}")
    with pytest.raises(InputError, match=f"holds {name}"):
        overwriting.check_run_contents(Path("run"), run_files.NAMES)


@pytest.mark.parametrize("suite", ["quick", "paper"])
def test_published_report_is_listed_and_recognised_without_a_manifest(suite):
    shutil.copytree(RESULTS / suite, "out", ignore=shutil.ignore_patterns(".*"))
    names = files.list_report_files(publishing._unpacked(Path("out", publishing.CELLS)).values())
    assert {path.name for path in Path("out").iterdir()} <= {*names, publishing.CELLS}
    files.check_writable(Path("out"), names, files.TITLE)
