"""The commands' arguments and help."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from harness.storage import SAVE_EVERY
from zoo.configs import CONFIGS, FRAMEWORKS
from zoo.data.catalogue import TASKS
from zoo.errors import InputError, match_name

_DATA = "a dataset's name, or your own file or folder: edges, SMILES, triples, GraphML, .npz"
_MODEL = "one of `zoo list models`, or your own as FILE.py:CLASS"
_RECIPE = "settings that `zoo tune` chose for you, or for the zoo"
_LISTS = ("models", "datasets", "pretrained")
_TRAINS = ("set", "precision", "task", "tables")
_OVERWRITING_COMMANDS = (
    "train",
    "compare",
    "tune",
    "predict",
    "export",
    "depth",
    "bench",
    "merge",
    "publish",
)
_OVERWRITE = "replace existing files and other results at --out"
COLUMN_OPTIONS = {
    "nodes": ("FILE", "a table with a row for each node"),
    "graphs": ("FILE", "a table with a row for each graph of a set"),
    "target": ("COLUMNS", "what to predict; without it, links"),
    "id": ("COLUMN", "that names each node or molecule (default: id, or the first)"),
    "ends": ("A,B", "the columns of an edge's two nodes (default: by name, or the first two)"),
    "smiles": ("COLUMN", "that holds molecules (default: smiles)"),
    "split": ("COLUMN", "that says train, validation or test (default: split); or scaffold"),
    "ignore": ("COLUMNS", "that are no features"),
    "numbers": ("COLUMNS", "to read as amounts"),
    "categories": ("COLUMNS", "to read as categories, even if they hold numbers"),
    "directed": ("", "messages go only from an edge's first node to its second"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="zoo", description="Graph neural networks for JAX, in linen and Equinox.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, *shared: str) -> Callable[..., object]:
        own = commands.add_parser(name, help=text, description=text)
        add, on_tables = own.add_argument, own.add_argument_group("tables").add_argument
        for option, (value, meaning) in COLUMN_OPTIONS.items() if "tables" in shared else ():
            kind: dict[str, Any] = {"metavar": value} if value else {"action": "store_true"}
            on_tables(f"--{option}", help=meaning, **kind)
        if "task" in shared:
            add(
                "--task", type=_one(TASKS, "task"), help=f"{', '.join(TASKS)} (default: the data's)"
            )
            add("--relation", help="of a typed graph, whose links are predicted")
        if "checkpoint" in shared:
            add(
                "checkpoint", metavar="CHECKPOINT", help="a pretrained name, or a train run's --out"
            )
            add("--model", metavar="FILE.py:CLASS", help="your own, if it has moved or changed")
        add("--json", action="store_true", help="print one JSON value instead of tables")
        if "framework" in shared:
            add(
                "--framework",
                type=_one(FRAMEWORKS, "framework"),
                help="linen (default) or equinox",
            )
        if "set" in shared:
            add(
                "--set",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="change a setting of the recipe",
            )
        if "precision" in shared:
            add(
                "--precision",
                type=_one(("f32", "bf16"), "precision"),
                help="of training steps: f32 (default) or bf16",
            )
        if "keep" in shared:
            add("--keep", action="store_true", help="keep finished cells even if they are outdated")
        if name in _OVERWRITING_COMMANDS:
            add("--overwrite", action="store_true", help=_OVERWRITE)
        return add

    add = command("list", "list the models, the datasets, or the pretrained models' cards")
    add("what", type=_one(_LISTS, "list"), metavar="|".join(_LISTS))
    add("names", nargs="?", type=_items, metavar="NAMES", help="only these, comma-separated")

    add = command(
        "train",
        "train a model; write its checkpoint and logs; resumes",
        "framework",
        *_TRAINS,
    )
    add("model", type=_model, metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("--seeds", type=_count, metavar="N", help="seeds 0 to N-1 (default: 1, or one per fold)")
    add("--recipe", metavar="FILE|tuned", help=_RECIPE)
    add("--init", metavar="CHECKPOINT", help="fine-tune this model; other labels get a new head")
    add("--out", type=Path, metavar="DIR", help="default: results/local/train-N")
    text = "between the snapshots that the same command resumes from (default %(default)g)"
    add("--save-every", type=_whole, default=SAVE_EVERY, metavar="SECONDS", help=text)
    add("--coordinator", metavar="HOST:PORT", help="of process 0; SLURM and Cloud TPU need none")
    add("--processes", type=_count, metavar="N", help="that train together; 1 trains alone")
    add("--process-id", type=_whole, metavar="I", help="of this process, from 0")

    text = "rank models beside one that ignores the edges, and say whether the graph helps; resumes"
    add = command("compare", text, "framework", *_TRAINS)
    add("models", type=_models, metavar="MODELS", help=f"comma-separated; each {_MODEL}")
    add("data", metavar="DATA", help=_DATA)
    add("--seeds", type=_count, metavar="N", help="default: 5, or one per fold")
    add("--recipe", dest="recipes", action="append", default=[], metavar="FILE|tuned", help=_RECIPE)
    add("--out", type=Path, metavar="DIR", help="default: results/local/compare-…")

    add = command("tune", "search for settings on validation data; resumes", "framework", *_TRAINS)
    add("model", type=_model, metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("--trials", type=_count, default=30, metavar="N", help="in all (default %(default)s)")
    add("--seeds", type=_count, metavar="N", help="for each trial (default 1)")
    add("--recipe", metavar="FILE|tuned", help=f"to start from: {_RECIPE}")
    add("--out", type=Path, metavar="DIR", help="default: results/local/tune-…")

    add = command("eval", "score a checkpoint", "framework", "checkpoint", "tables")
    add("data", nargs="?", metavar="DATA", help=f"{_DATA} (default: what it was trained on)")

    text = "list labels with their probabilities, embeddings, new links, or a triple's best answers"
    add = command("predict", text, "framework", "checkpoint", "tables")
    add("data", nargs="?", metavar="DATA", help=f"{_DATA} (default: what it was trained on)")
    add("--embeddings", action="store_true", help="in place of predictions")
    add("--head", help="an entity's name, or the one node to list links for")
    add("--relation", help="a relation of the knowledge graph")
    add("--tail", help="in place of --head, to list heads")
    add("--top", type=_count, default=10, metavar="K", help="how many (default 10)")
    add("--new", action="store_true", help="leave out the triples that the data holds")
    add("--out", type=Path, metavar="FILE", help="write a .csv, .tsv or .parquet file")

    text = "write a jax.export file that runs without this package, on graphs of any size"
    add = command("export", text, "framework", "checkpoint")
    add("--out", type=Path, required=True, metavar="FILE", help="FILE.json describes it")

    add = command("agree", "check that each model's twins compute the same")
    add(
        "models",
        nargs="?",
        type=_models,
        default=[],
        metavar="MODELS",
        help="default: all; your own twins as FILE.py:A+B",
    )

    add = command("speed", "time training and inference in both frameworks", *_TRAINS)
    add("models", type=_models, metavar="MODELS", help="comma-separated")
    add("data", type=_items, metavar="DATA", help=f"{_DATA}; or several, comma-separated")

    text = "train at several depths, and measure how each layer smooths the nodes; resumes"
    add = command("depth", text, "framework", "set", "keep", "precision", "tables")
    add("models", type=_models, metavar="MODELS", help="comma-separated")
    add("data", metavar="DATA", help=_DATA)
    add("--layers", type=_counts, default="2,4,8,16,32,64", help="default: %(default)s")
    add("--seeds", type=_count, default=3, metavar="N", help="at each depth (default 3)")
    add("--out", type=Path, metavar="DIR", help="default: results/local/depth")

    add = command(
        "bench", "run a suite and write its report; resumes where it stopped", "keep", "precision"
    )
    add("--suite", type=str.lower, default="quick", help="quick (default), embedded or paper")
    add("--models", type=_zoo_models, default=[], help="only these, comma-separated")
    add("--data", type=_items, default=[], help="these in place of the suite's, comma-separated")
    add("--seeds", type=_count, metavar="N", help="in place of the suite's number")
    text = "cells at once, each on its share of the cores (default: 1, or as fits for quick)"
    add("--jobs", type=_count, metavar="N", help=text)
    add("--shard", type=_shard, metavar="I/N", help="only this share of it, from 1/N to N/N")
    add("--out", type=Path, metavar="DIR", help="default: results/local/SUITE, or SUITE-I-of-N")

    add = command("merge", "join the folders of a suite's shards, and write their report")
    add("runs", nargs="+", type=Path, metavar="DIR", help="the folders that `zoo bench` wrote")
    add("--out", type=Path, required=True, metavar="DIR")

    add = command("publish", "copy a suite's report over the committed results")
    add("run", type=Path, metavar="DIR", help="the folder that `zoo bench` or `zoo depth` wrote")
    add("--out", type=Path, metavar="DIR", help="default: results/ and that folder's name")

    text = "unpack published results into a folder for TensorBoard, `zoo bench` and `zoo merge`"
    add = command("restore", text)
    add("results", type=Path, metavar="DIR", help="a folder that `zoo publish` wrote")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder")

    return parser.parse_args(argv)


def _one(known: Iterable[str], kind: str) -> Callable[[str], str]:
    def convert(name: str) -> str:
        try:
            return match_name(name, known, kind)
        except InputError as error:  # argparse would put its own words in place of these
            raise argparse.ArgumentTypeError(error) from error

    return convert


def _items(text: str) -> list[str]:
    if not (items := [item.strip() for item in text.split(",") if item.strip()]):
        raise argparse.ArgumentTypeError("give at least one name")
    return items


def _model(text: str) -> str:
    return text if ".py" in text.lower() else _one(CONFIGS, "model")(text)


def _models(text: str) -> list[str]:
    return list(dict.fromkeys(map(_model, _items(text))))


def _zoo_models(text: str) -> list[str]:
    return list(dict.fromkeys(map(_one(CONFIGS, "model"), _items(text))))


def _counts(text: str) -> list[int]:
    return sorted(set(map(_count, _items(text))))


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"give I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(number), int(count)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number, 0 or more, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number, 1 or more, not {text!r}")
    return int(text)
