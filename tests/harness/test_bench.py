import csv
import functools
import os
from pathlib import Path

import pytest

from harness import bench, environment, recipes, shards, storage, workers
from harness.cells import finished_cells
from harness.errors import RunFailed
from harness.report.files import write_report
from harness.report.tables import Table

BENCH = "bench --models gcn --data blobs.npz --seeds 2 --out out"


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_writes_a_report_and_publishes_only_when_asked(cli):
    ran = cli(BENCH)
    assert ran.status == 0
    assert "3 of 3 cells passed" in ran.out
    where, summary = environment.describe(), rows("out/summary.csv")
    assert [(row["commit"], row["device"]) for row in summary] == [
        (where["commit"], where["device"])
    ] * 2
    assert (len(rows("out/runs.csv")), len(rows("out/agreement.csv"))) == (4, 1)
    assert f"{100 * float(summary[0]['mean']):.1f} ± " in Path("out/README.md").read_text("utf-8")
    assert Path("out/README.md").read_text("utf-8").count(f"On {where['device']}") == 3
    assert ran.out.count(f"On {where['device']}") == 3
    assert cli("eval out/blobs/gcn/equinox").status == 0
    assert not Path("results").exists()

    assert cli("publish out").status == 0
    assert {path.suffix for path in Path("results/out").glob("[!.]*")} == {
        ".csv",
        ".gz",
        ".md",
        ".png",
    }
    Path("README.md").write_text("# Mine")
    assert cli("publish out --out .").status == cli("bench --out .").status == 2
    assert Path("README.md").read_text() == "# Mine"


@pytest.fixture
def cells(cli, monkeypatch):
    """Stands in for the cells' work: notes which ran, and raises what `faults` holds for them."""
    ran, faults = [], {}

    def work(name):
        ran.append(name)
        if name in faults:
            raise faults[name]
        figures = dict.fromkeys(
            ("mean", "std", "step_ms", "inference_ms", "edges_per_s", "compile_s"), 0.5
        )
        figures["runs"] = [{"test": 0.0}, {"test": 1.0}]
        return figures | {"metric": "accuracy", "published": None, "source": "", "ok": True}

    monkeypatch.setattr(bench, "_train", lambda row, data, framework, _: work(framework))
    monkeypatch.setattr(bench, "agree", lambda *_: work("agree"))

    def run(extra="", **raising):
        ran.clear()
        faults.clear()
        faults.update(raising)
        return cli(f"{BENCH} {extra}").status, ran.copy()

    return run


def test_finished_cells_survive_an_interruption(cells):
    assert cells(equinox=KeyboardInterrupt()) == (130, ["linen", "equinox"])
    assert cells() == (0, ["equinox", "agree"])
    assert cells() == (0, [])


def test_a_failed_cell_shows_lets_the_rest_go_on_and_runs_again(cells):
    assert cells(linen=RunFailed("<b>diverged|</b>")) == (1, ["linen", "equinox", "agree"])
    assert [row["status"] for row in rows("out/summary.csv")] == ["ok", "failed"]
    report = Path("out/README.md").read_text("utf-8")
    assert "| failed | 50.0 ± 50.0 |" in report
    assert r"RunFailed: \<b\>diverged\|\</b\>" in report
    assert cells("--keep") == (0, ["linen"])


@pytest.mark.parametrize("change", ["recipe", "device", "versions", "code", "commit"])
def test_a_cell_runs_again_when_what_it_depends_on_changes(cells, monkeypatch, change):
    cells()
    if change == "recipe":
        monkeypatch.setattr(
            recipes, "_read", lambda _: {"recipe": [{"source": "", "settings": {}}]}
        )
    elif change == "code":
        monkeypatch.setattr(environment, "code_digest", lambda: "edited")
    else:
        monkeypatch.setitem(
            environment.describe(), change, {"jax": "1"} if change == "versions" else "new"
        )
    assert cells("--keep") == (0, [])
    assert cells() == (0, [] if change == "commit" else ["linen", "equinox", "agree"])


def test_shards_divide_a_suite_and_merge_into_its_report(cli, cells):
    assert cells("--shard 1/2 --out a") == (0, ["linen", "equinox"])
    assert cells("--shard 2/2 --out b") == (0, ["agree"])
    storage.write_record(Path("a/blobs/gcn/linen/run.json"), finished_cells(Path("a"))[-1])
    partial = cli("merge a --out out")
    assert (partial.status, "Shard 2/2 is missing" in partial.out) == (1, True)
    assert "3 of 3 cells passed" in cli("merge a b --out out").out
    assert (len(rows("out/summary.csv")), len(rows("out/agreement.csv"))) == (2, 1)
    assert Path("out/blobs/gcn/linen/run.json").exists()
    assert cells() == (0, [])

    cells("--seeds 3 --out other")
    assert "hold different results" in cli("merge other --out out").err
    assert cells() == (0, [])
    assert cli("merge other --out out --overwrite").status == 0
    assert cells() == (0, ["linen", "equinox"])


def test_every_cell_of_a_suite_is_in_exactly_one_shard(tmp_path):
    whole = list(bench.suite_cells(tmp_path, "embedded", ["sage"], ["citeseer"]))
    parts = [cell.title for number in (1, 2, 3) for cell in shards.share(whole, number, 3)]
    assert sorted(parts) == sorted({cell.title for cell in whole})
    assert "train/citeseer/sage-unsupervised/equinox" in parts


def test_workers_give_the_scores_of_one_process_and_keep_their_cells(cli):
    line = "bench --models sgc --data blobs.npz --json --out"
    alone, shared = cli(f"{line} alone").json, cli(f"{line} shared --jobs 2").json
    assert [cell["status"] for cell in shared] == ["ok"] * 3
    assert [cell.get("runs") for cell in shared] == [cell.get("runs") for cell in alone]
    assert cli(f"{line} shared").err.count(": kept") == 3


def test_a_killed_worker_is_reported():
    with pytest.raises(RunFailed, match="--jobs 1"):
        list(workers.results([functools.partial(os._exit, 1)], 2, hasty=False))


def test_cells_of_format_1_still_make_a_report(tmp_path):
    write_report(finished_cells(Path(__file__).parents[1] / "fixtures" / "format-1"), tmp_path)
    assert [row["model"] for row in rows(tmp_path / "summary.csv")] == ["gin"]


def test_text_stays_text_in_markdown():
    table = Table(["name"], [["a|b\n[x](y) _i_ snake_case"]])
    assert table.markdown().splitlines()[-1] == r"| a\|b \[x\](y) \_i\_ snake_case |"
