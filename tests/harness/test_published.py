import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from harness import bench, publishing
from harness.cells import finished_cells
from harness.experiment import recipe_for
from harness.recipes import tuned
from harness.report import accuracy, sections
from harness.scores import mean_curve

FIXTURE = Path(__file__).parents[1] / "fixtures" / "published-1"


def cell(model, mean, **more):
    names = {"dataset": "d", "model": model, "framework": "linen", "metric": "accuracy"}
    found = {"status": "ok", "mean": mean, "std": 0, "runs": [{}], "published": None}
    speed = dict.fromkeys(("step_ms", "inference_ms", "edges_per_s", "compile_s"), 1.0)
    return names | found | speed | {"source": "", "device": "cpu"} | more


@pytest.mark.parametrize(
    ("ours", "more", "is_met"),
    [
        (0.79, {}, True),
        (0.789, {}, False),
        (0.9, {}, True),
        (0.77, {"published_std": 0.03}, True),
        (0.76, {"published_std": 0.03, "std": 0.1}, False),
        (0.7, {"metric": "rmse"}, True),
        (0.9, {"metric": "rmse"}, False),
    ],
)
def test_a_published_figure_is_met_within_a_point_or_its_deviation(ours, more, is_met, tmp_path):
    text = "\n".join(accuracy.sections([cell("gcn", ours, published=0.8, **more)], tmp_path))
    assert f"published figure, {int(is_met)} meet it" in text


@pytest.mark.parametrize("own", [None, 0.8])
def test_a_tuned_row_stands_beside_the_papers_figure_but_is_not_counted(own, tmp_path):
    cells = [cell("gcn", 0.81, published=0.8), cell("gcn-tuned", 0.835, published=own)]
    text = "\n".join(accuracy.sections(cells, tmp_path))
    assert "Of the 1 rows" in text
    assert "| d | gcn | 81.0 | 83.5 | 80.0 | +3.5 |" in text


def test_time_compares_only_cells_that_had_one_device_to_themselves(tmp_path):
    points = {"sgc": (1, 0.7), "mlp": (2, 0.5), "gcn": (3, 0.8), "gin": (4, 0.6), "gat": (5, 0.9)}
    cells = [cell(model, mean, train_s=seconds) for model, (seconds, mean) in points.items()]
    cells += [cell("gps", 1, train_s=0.1, shared=True), cell("sage", 1, train_s=0.1, device="gpu")]
    text = "\n".join(sections.throughput(cells, tmp_path))
    assert "| d | sgc 70.0 in 1.00 s, gcn 80.0 in 3.00 s, gat 90.0 in 5.00 s |" in text
    assert "gps" not in text


def test_a_seed_that_stopped_keeps_its_last_figures_in_the_mean_curve():
    short, long = np.full((2, 3), 1.0), np.arange(1, 1001)[:, None].repeat(3, 1)
    curve = mean_curve([short, long])
    assert (len(curve), curve[0], curve[-1]) == (100, [1, 1, 1, 1], [1000, 500.5, 500.5, 500.5])


def test_published_results_restore_to_curves_and_to_a_suite_that_resumes(cli):
    line = "bench --models gcn --data blobs.npz --seeds 2 --out"
    assert cli(f"restore {FIXTURE} --out back").status == 0
    assert cli(f"{line} back --keep").err.count(": kept") == 3
    record = next(each for each in finished_cells(Path("back")) if each.get("framework") == "linen")
    events = EventAccumulator("back/means/blobs/gcn/linen").Reload()
    assert events.Scalars("final/test")[0].value == pytest.approx(record["mean"])
    assert [x.step for x in events.Scalars("train/loss")] == [row[0] for row in record["curve"]]
    assert "\nvirus\t" in Path("back/pretrained/complex-umls/nodes.tsv").read_text()

    cli("publish back --out again")
    packed = (
        gzip.decompress((x / publishing.CELLS).read_bytes()) for x in (FIXTURE, Path("again"))
    )
    assert json.loads(next(packed)) == json.loads(next(packed))
    assert "back exists" in cli("restore again --out back").err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text", "Cannot read"),
        (gzip.compress(b"[]"), "Cannot read"),
        (gzip.compress(b'{"format_version": 9}'), "has format 9"),
    ],
    ids=["plain", "foreign", "later"],
)
def test_other_files_are_refused_and_nothing_is_written(cli, content, message):
    Path(publishing.CELLS).write_bytes(content)
    ran = cli("restore . --out back")
    assert (ran.status, message in ran.err, Path("back").exists()) == (2, True, False)


def test_the_tuned_recipes_train_as_they_were_chosen(cli):
    recipe, data = tuned.read(tuned.shipped()["gcn", "citeseer"]), zoo.load_dataset("citeseer")
    assert recipe.split_for(data) == 0
    settings = cli("train gcn citeseer --recipe Tuned --set epochs=2 --json").json["settings"]
    assert settings == settings | recipe.settings | {"epochs": 2}
    assert re.search("only for .*gcn.*, on .*cora", cli("train gin citeseer --recipe tuned").err)
    for (model, _), path in tuned.shipped().items():
        own = tuned.read(path)
        assert recipe_for(model, data, own.settings).model == own.model


def test_a_suite_has_tuned_rows_and_takes_the_nearest_table(tmp_path):
    cells = bench.suite_cells(tmp_path, "paper", ["gcn", "gcnii"], ["citeseer"])
    seeds = {each.names["model"]: each.depends_on[2] for each in cells if "dataset" in each.names}
    assert seeds == {"gcn": 10, "gcnii": 2, "gcn-tuned": 10}
