"""Scoring, prediction and export multiply in full float32; training uses the ambient precision."""

import contextlib
import dataclasses
import functools
import re
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from harness import storage
from harness.cells import Cell, finished_cells
from harness.experiment import Experiment
from harness.precision import get_training_precision
from harness.report.files import environment_table
from harness.runtime import compilation
from harness.studies import depth
from harness.studies.agreement import toy_for
from harness.studies.toys import toy
from tests.tiers import exhaustive, twins_in_turn
from tests.untrained import untrained
from zoo import checkpoint, exporting, ops, trained
from zoo.trained_pairs import KnowledgeModel, PairModel

FULL_BATCH_MODELS = ["gcn", "gat", "gps", "hgt", "gae"]


@pytest.fixture(autouse=True)
def _allow_nested_jit(monkeypatch):
    """These tests export the trainers' programs inside a `jit`, which rejects compiler options."""
    monkeypatch.setattr(compilation, "GPU_OPTIONS", None)


def parse_precisions(module_text):
    """Return the precision of each `dot_general` in a StableHLO module."""
    products = re.findall(r"stablehlo\.dot_general.*", module_text)
    matches = (re.search(r"precision = \[(\w+), \1\]", product) for product in products)
    return [match[1] if match else "DEFAULT" for match in matches]


def export_precisions(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    return parse_precisions(exported.mlir_module())


@pytest.fixture
def record_precisions(tmp_path):
    """Collect the precisions in every program that a block compiles, eager operations included."""

    @contextlib.contextmanager
    def record():
        precisions = []
        jax.clear_caches()
        jax.config.update("jax_dump_ir_to", str(tmp_path))
        try:
            with ops.use_kernels(False):  # CPU kernels would hide the products
                yield precisions
        finally:
            jax.config.update("jax_dump_ir_to", "")
        for path in tmp_path.glob("*.mlir"):
            precisions.extend(parse_precisions(path.read_text()))

    return record


@twins_in_turn(FULL_BATCH_MODELS, among=["gcn", "gat"])
def test_training_loop_validates_in_full_precision_and_steps_in_default(name, framework):
    experiment = Experiment(name, toy_for(name, {}), framework)
    trainer = experiment.trainer
    inputs = experiment.inputs[0]
    loop, arguments = trainer.program(inputs)
    progress = arguments[0]
    in_loop = export_precisions(loop, *arguments)
    in_step = export_precisions(trainer._step, inputs, progress)
    assert set(in_step) == {"DEFAULT"}
    assert set(in_loop) == {"DEFAULT", "HIGHEST"}
    assert in_loop.count("DEFAULT") == len(in_step)
    assert set(export_precisions(trainer.judge, progress.model, inputs)) == {"HIGHEST"}


def test_training_step_uses_the_precision_that_the_user_set():
    experiment = Experiment("gcn", toy("node"), "linen")
    loop, arguments = experiment.trainer.program(experiment.inputs[0])
    with jax.default_matmul_precision("tensorfloat32"):
        assert set(export_precisions(loop, *arguments)) == {"HIGH", "HIGHEST"}


def test_ranking_exports_in_full_precision():
    experiment = Experiment("complex", toy("triple"), "linen", {"hidden": 8})
    trainer = experiment.trainer
    precisions = export_precisions(trainer.judge, trainer.start(0).model, experiment.inputs[0])
    assert set(precisions) == {"HIGHEST"}


@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [("gin", "graph", {}), ("sage", "node", {"fanout": 2, "loss": "walks"})],
    ids=["graphs", "sampled"],
)
def test_batched_scoring_uses_full_precision(record_precisions, name, kind, settings):
    experiment = Experiment(name, toy(kind), "linen", {"hidden": 8, "layers": 2} | settings)
    trainer = experiment.trainer
    inputs = experiment.inputs[0]
    model = trainer.start(0).model
    with record_precisions() as precisions:
        model = trainer._finished(model, inputs)  # fits the probe of an unsupervised model
        trainer.validate(model, inputs)
        trainer.judge(model, inputs)
    assert set(precisions) == {"HIGHEST"}


def test_depth_study_scores_in_full_precision(record_precisions, tmp_path):
    (job,) = depth.cells("gcn", toy("node"), "linen", [2], 1, {"epochs": 1})
    with record_precisions():
        record = job.run()
    (program,) = tmp_path.glob("*jit_look*.mlir")
    assert set(parse_precisions(program.read_text())) == {"HIGHEST"}
    assert record["training_precision"] == "float32"


@pytest.mark.parametrize("is_layerwise", [False, True])
def test_node_prediction_uses_full_precision(record_precisions, monkeypatch, is_layerwise):
    if is_layerwise:
        monkeypatch.setattr(trained, "_MOST_AT_ONCE", 0)
    graph = toy("node").graph
    model = untrained("gat", toy("node"), "equinox")
    with record_precisions() as precisions:
        model.predict(graph)
        model.embed(graph)
        model.output(graph)
    assert set(precisions) == {"HIGHEST"}


def test_link_prediction_uses_full_precision(record_precisions):
    dataset = toy("link")
    model = PairModel(untrained("gcn", dataset, decoder="mlp").checkpoint, "linen")
    with record_precisions() as precisions:
        model.predict(dataset.graph, np.array([[0, 1], [2, 3]]))
        model.recommend(dataset.graph, top=2)
    assert set(precisions) == {"HIGHEST"}


def test_triple_prediction_uses_full_precision(record_precisions):
    dataset = toy("triple")
    model = KnowledgeModel(untrained("complex", dataset).checkpoint, "linen")
    head, tail = dataset.names[:2]
    with record_precisions() as precisions:
        model.tails(head, dataset.classes[0])
        model.predict([(head, dataset.classes[0], tail)])
    assert set(precisions) == {"HIGHEST"}


@pytest.mark.parametrize("name", ["gat", *map(exhaustive, ["gps", "gin", "hgt", "diffpool"])])
def test_exported_model_uses_full_precision(name):
    serialized, _ = exporting.exported(untrained(name, toy_for(name, {})))
    module_text = jax.export.deserialize(bytearray(serialized)).mlir_module()
    assert set(parse_precisions(module_text)) == {"HIGHEST"}


@pytest.mark.parametrize(
    ("platform", "capability", "setting", "requested", "expected"),
    [
        ("cpu", "", "f32", None, "float32"),
        ("cpu", "", "f32", "bfloat16", "float32"),
        ("cpu", "", "bf16", None, "bfloat16"),
        ("gpu", "7.5", "f32", None, "float32"),
        ("gpu", "8.0", "f32", None, "tensorfloat32"),
        ("gpu", "12.0", "f32", "high", "tensorfloat32"),
        ("gpu", "9.0", "f32", "bfloat16", "tensorfloat32"),
        ("gpu", "9.0", "f32", "highest", "float32"),
        ("gpu", "9.0", "f32", "float32", "float32"),
        ("gpu", "9.0", "f32", "BF16_BF16_F32_X6", "BF16_BF16_F32_X6"),
        ("gpu", "9.0", "bf16", "highest", "bfloat16"),
        ("gpu", "gfx942", "f32", None, "unknown"),
        ("tpu", "", "f32", None, "bfloat16"),
        ("tpu", "", "f32", "tensorfloat32", "bfloat16_3x"),
        ("tpu", "", "f32", "highest", "float32"),
    ],
)
def test_training_precision_depends_on_device_and_settings(
    platform, capability, setting, requested, expected
):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    with jax.default_matmul_precision(requested):
        assert get_training_precision(setting, device) == expected


def test_results_name_the_training_precision(cli):
    command = "depth mlp blobs.npz --layers 2 --seeds 1 --set epochs=1 --precision bf16 --out study"
    assert cli(command).status == 0
    assert [job["training_precision"] for job in finished_cells(Path("study"))] == ["bfloat16"]
    assert Path("study/README.md").read_text("utf-8").endswith("| bfloat16 |\n")

    directory = Path(cli("train mlp blobs.npz --set epochs=1 --precision bf16 --json").json["out"])
    assert storage.read_record(directory / "run.json")["training_precision"] == "bfloat16"
    assert cli(f"eval {directory} --json").json["training_precision"] == "bfloat16"

    saved = checkpoint.load(directory)
    origin = {key: value for key, value in saved.origin.items() if key != "training_precision"}
    checkpoint.save(dataclasses.replace(saved, origin=origin), Path("older"))
    assert cli("eval older --json").json["training_precision"] is None


def test_environment_table_lists_precisions_only_where_records_have_them():
    older = {"commit": "a", "device": "gpu", "versions": {"jax": "1"}}
    header = "| commit | device | versions |"
    assert environment_table([older]).markdown().splitlines()[0] == header
    newer = [older | {"commit": "b", "training_precision": p} for p in ("float32", "bfloat16")]
    rows = environment_table([older, *newer, older | {"commit": "b"}]).rows
    assert list(rows) == [("a", "gpu", "jax 1", ""), ("b", "gpu", "jax 1", "bfloat16, float32")]


def test_changing_the_matmul_precision_outdates_a_finished_job():
    make_job = functools.partial(Cell, {"kind": "train"}, None, dict)
    default_fingerprint = make_job().fingerprint
    with jax.default_matmul_precision("BF16_BF16_F32"):
        assert make_job().fingerprint != default_fingerprint
