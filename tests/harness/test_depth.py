from pathlib import Path

import jax
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from harness import bench
from harness.errors import RunFailed
from harness.experiment import Experiment
from harness.studies import depth
from tests.harness.test_bench import rows
from zoo import smoothing

DEPTH = "depth gcn blobs.npz --layers 6,2 --seeds 1 --set epochs=20 --out out"


def curve(run, tag):
    events = EventAccumulator(f"out/depth-study/blobs/gcn/{run}").Reload()
    return {event.step: event.value for event in events.Scalars(tag)}


def test_the_study_measures_the_models_that_train_would_make(cli):
    shallow, deep = cli(f"{DEPTH} --json").json
    assert [len(cell["smoothing"]["before"]) for cell in (shallow, deep)] == [2, 6]

    trained = cli("train gcn blobs.npz --set epochs=20 --set layers=6 --out run --json").json
    assert deep["runs"] == trained["runs"]
    data, model = zoo.load_dataset("blobs.npz"), zoo.load_pretrained("run")
    fresh = Experiment("gcn", data, "linen", {"layers": 6}).trainer.start(0).model.params
    for moment, variables in (("before", {"params": fresh}), ("after", model.variables)):
        hidden = jax.jit(model.module.apply)(variables, model.prepare(data.graph)).hidden
        expected = [pytest.approx(smoothing.measure(data.graph, h), 1e-4) for h in hidden]
        assert deep["smoothing"][moment] == expected

    assert (len(rows("out/depth.csv")), len(rows("out/smoothing.csv"))) == (2, 2 * (2 + 6))
    assert cli(DEPTH).err.count("kept") == 2
    scores = {2: shallow["mean"], 6: deep["mean"]}
    assert curve("epochs=20/linen", "depth/test") == pytest.approx(scores)
    by_layer = {n: layer["mad"] for n, layer in enumerate(deep["smoothing"]["after"], 1)}
    assert curve("epochs=20/linen/6", "layer_after/mad") == pytest.approx(by_layer)
    assert curve("epochs=20/linen", "depth_after/mad")[6] == pytest.approx(by_layer[6])
    assert cli("publish out").status == 0
    assert len(list(Path("results/out").glob("*.png"))) == 2


def test_other_settings_join_the_study_and_a_failure_shows(cli, monkeypatch):
    def fail(*_):
        raise RunFailed("diverged")

    monkeypatch.setattr(depth, "_study", fail)
    assert cli(DEPTH).status == cli(f"{DEPTH} --set decayed=blocks_0/*").status == 1
    report = Path("out/README.md").read_text("utf-8")
    assert "| gcn epochs=20 | failed | failed |" in report
    assert r"| gcn decayed=blocks_0/\*,epochs=20 | failed | failed |" in report


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("--layers 2,0", "1 or more"),
        ("--set layers=3", "--layers sets"),
        ("--set hiden=3", "hidden"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, extra, message):
    ran = cli(f"{DEPTH} {extra}")
    assert (ran.status, message in ran.err, Path("out").exists()) == (2, True, False)


def test_the_embedded_suite_has_a_small_study(tmp_path):
    names = [cell.names for cell in bench.suite_cells(tmp_path, "embedded")]
    study = [each for each in names if each["kind"] == "depth"]
    assert len({each["depth"] for each in study}) == 3
    assert {each["model"] for each in study} == {"gcn", "resgcn", "jknet", "gcnii"}
