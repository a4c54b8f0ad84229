"""Checkpoints: the weights as Orbax writes them, and a JSON card with all else a model needs."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from zoo import own, shipped, store
from zoo.card_migrations import migrate_card
from zoo.configs import Config, Preprocessing
from zoo.data.row_history import RowHistory
from zoo.data.scaling import Scaling
from zoo.errors import InputError
from zoo.layout import Layout
from zoo.weights import Weights

# 4 had no record of its training rows.
FORMAT_VERSION = 5  # 1 had no `scaling`, 2 no `layout`, 3 no `encoding`; each had fewer settings
FOLDER = "checkpoint"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    model: str  # a name in CONFIGS, or where a user's own model lies
    config: Config
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    weights: Weights
    origin: dict[str, Any]  # how it was trained: the data, split, seed and scores
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    layout: Layout = dataclasses.field(default_factory=Layout)
    encoding: dict[str, Any] = dataclasses.field(default_factory=dict)  # as in `Tabular`
    history: RowHistory | None = None  # the rows that it has seen; None before format 5


def save(checkpoint: Checkpoint, path: str | os.PathLike[str]) -> None:
    """Write to a path that is still free. The folder appears there whole, or not at all."""
    folder = Path(path).resolve()
    if folder.exists():
        raise InputError(f"{folder} already exists.")
    card = {
        "format_version": FORMAT_VERSION,
        "model": checkpoint.model,
        "config": dataclasses.asdict(checkpoint.config),
        "preprocessing": dataclasses.asdict(checkpoint.preprocessing),
        "classes": checkpoint.classes,
        "origin": checkpoint.origin,
        "scaling": checkpoint.scaling.to_lists(),
        "layout": checkpoint.layout._asdict(),
        "encoding": checkpoint.encoding,
    }
    rows = checkpoint.history.to_bytes() if checkpoint.history else None
    store.write(folder, card, checkpoint.weights, rows)


def load(path: str | os.PathLike[str], model: Any = None) -> Checkpoint:
    """A pretrained one by name, or the only one in a folder. `model` names a user's own code."""
    folder = find(shipped.locate(path))
    try:
        card = migrate_card(store.read_card(folder, FORMAT_VERSION))
        card["model"] = own.permitted(card["model"], card["config"].get("code"), model)
        config = own.config_type(card["model"])(**card["config"])
        preprocessing = Preprocessing(**card["preprocessing"])
    except (InputError, TypeError) as error:  # the second: a setting from a later release
        raise InputError(f"Cannot load the checkpoint {folder}. {error}") from error
    weights = store.read_arrays(folder)
    parts = (config, preprocessing, tuple(card["classes"]), weights, card["origin"])
    scaling = Scaling.from_lists(card.get("scaling", {}))
    layout = Layout.from_lists(card.get("layout", {}))
    rows_path = folder / store.ROWS
    history = RowHistory.from_bytes(rows_path.read_bytes()) if rows_path.is_file() else None
    return Checkpoint(card["model"], *parts, scaling, layout, card.get("encoding", {}), history)


def find(path: Path) -> Path:
    if (path / store.CARD).exists() or (path / store.ARRAYS).exists():
        return path
    # Runs lie at dataset/model/framework; a folder that starts with a dot is being written.
    found = [each for depth in range(4) for each in sorted(path.glob("[!.]*/" * depth + FOLDER))]
    if not found:
        raise InputError(f"There is no checkpoint in {path}. Give the folder of a `zoo train` run.")
    if len(found) > 1:
        listed = "".join(f"\n  {each.parent}" for each in found)
        raise InputError(f"{path} holds {len(found)} checkpoints. Choose one of:{listed}")
    return found[0]
