import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import loop, sampled, seeds
from tests.files import rings_and_chains, save_tu
from tests.graphs import assert_close
from tests.tiers import sampling
from zoo import checkpoint, store

RUNS = {
    "whole": "gcn blobs.npz --set epochs=6 --seeds 2",
    "sampled": "gin blobs.npz --set fanout=2,3 --set batch_size=8 --set epochs=2 --seeds 2",
    "graphs": "gin rings --set epochs=3 --set layers=2 --seeds 1 --framework equinox",
    "triples": "transe umls --set epochs=2 --set hidden=8 --set batch_size=100",
}
# Dies with the fourth snapshot half written.
KILLED = """
import os, signal, sys
from harness.cli import main
from zoo import store
digest, calls = store._digest, []
def dying(*arguments):
    calls.append(1)
    return os.kill(os.getpid(), signal.SIGKILL) if len(calls) == 4 else digest(*arguments)
store._digest = dying
main(sys.argv[1:])
"""


@pytest.fixture
def pauses(monkeypatch):
    """A pause after every epoch or job; it lists how many lanes were still going at each."""
    monkeypatch.setattr(loop, "_SECONDS_PER_DISPATCH", 0)
    monkeypatch.setattr(loop.Trainer, "fewest_calls", 1)
    monkeypatch.setattr(sampled.SampledTrainer, "per_pause", 2)
    monkeypatch.setattr(sampled, "_STEPS_PER_DISPATCH", 2)
    advance, seen, actions = seeds._Lane.advance, [], {}

    def counted(lane):
        seen.append(advance(lane))
        actions.pop(len(seen), int)()
        return seen[-1]

    monkeypatch.setattr(seeds._Lane, "advance", counted)
    return seen, actions


def assert_same_run(first, second):
    assert first["runs"] == second["runs"]
    assert first.get("baseline") == second.get("baseline")
    assert_close(*(checkpoint.load(each["out"]).weights for each in (first, second)), 0)


@sampling(RUNS, "whole", "sampled", "triples")
def test_after_ctrl_c_the_same_command_ends_as_an_unbroken_run(cli, pauses, name):
    save_tu(Path("rings"), rings_and_chains())
    (seen, actions), line = pauses, f"train {RUNS[name]} --json"
    unbroken, total = cli(line).json, len(seen)
    actions[total + total * 2 // 3] = lambda: signal.raise_signal(signal.SIGINT)
    assert cli(line).status == 130
    ran = cli(line)
    assert "resuming from results/local/train-2" in ran.err
    assert len(seen) <= 2 * total + 2  # nothing but the last call of each phase is done twice
    assert_same_run(ran.json, unbroken)
    assert not list(Path().rglob("*unfinished*"))


def test_after_a_kill_in_the_middle_of_a_save_too(cli):
    line = f"train {RUNS['sampled']} --set epochs=4 --json --save-every 0"
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    command = [sys.executable, "-c", KILLED, *line.split(), "--out", "run"]
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL
    (folder,) = Path("run").rglob("*unfinished*")
    assert sorted(path.name[0] for path in folder.iterdir()) == [".", "3"]
    ran = cli(f"{line} --out run")
    assert "resuming" in ran.err
    assert_same_run(ran.json, cli(line).json)


def test_a_failed_write_says_so_and_keeps_the_last_snapshot(cli, pauses):
    line, limits = (
        f"train {RUNS['whole']} --json --save-every 0",
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    pauses[1][2] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        ran = cli(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (ran.status, ran.out) == (1, "")
    assert f"{os.strerror(errno.EFBIG)}. What was saved before is whole" in ran.err
    ran = cli(line)
    assert ran.err.strip().endswith("/1")
    assert_same_run(ran.json, cli(line).json)


def test_other_settings_neither_resume_nor_remove_an_unfinished_run(cli, pauses):
    pauses[1][1] = lambda: signal.raise_signal(signal.SIGTERM)
    line = f"train {RUNS['whole']} --json"
    assert cli(line).status == 130
    other = cli(f"{line} --seeds 1")
    assert ("resuming" in other.err, "train-2" in other.json["out"]) == (False, True)

    (card,) = Path().rglob(f"*unfinished*/1/{store.CARD}")
    card.write_text(card.read_text().replace('"cursor"', '"cursed"'))
    assert "It is damaged" in cli(line).err


def test_a_snapshot_of_format_1_still_resumes(cli):
    fixtures = Path(__file__).parents[1] / "fixtures"
    shutil.copytree(fixtures / "snapshot-1", "run")
    shutil.copy(fixtures / "format-1" / "blobs.npz", ".")
    ran = cli(f"train {RUNS['sampled']} --set hidden=4 --out run --json")
    assert "resuming" in ran.err
    assert [run["epochs"] for run in ran.json["runs"]] == [2, 2]
