"""How each model is trained on each dataset: `MODEL.toml` beside this file, and `--set`.

A file lists recipes for nodes as `recipe`, and others as `typed`, `graph`, `link`, `edge`, `triple`
or `walks`. The first that names the dataset, or names none, applies. Those others build on the
table of their kind in `common.toml`, and fall back on it.
"""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.training import NodeTraining, Training, training_for
from zoo.configs import (
    Config,
    HANConfig,
    HGTConfig,
    Preprocessing,
    RGCNConfig,
    StackConfig,
    TripleConfig,
)
from zoo.errors import InputError, match_name
from zoo.own import config_type, label_of, model_name

FROM_DATA = (
    "in_features",
    "out_features",
    "edge_features",
    "largest_graph",
    "node_types",
    "relations",
    "entities",
    "pair_features",
    "code",
)
_WHAT = {
    "node": "nodes",
    "graph": "whole graphs",
    "link": "links",
    "edge": "edges",
    "triple": "triples",
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    model: str
    config: Config
    training: Training
    preprocessing: Preprocessing
    source: str
    published: float | None  # the source's test score on this dataset, unless a setting changed
    published_std: float | None = None  # given only where it is above one point

    def matches(self, settings: Mapping[str, Any]) -> bool:
        """Whether a run's stored settings are these. One that it lacks had its default."""
        return self._defaults | dict(settings) == self.settings

    @property
    def changed_settings(self) -> dict[str, Any]:
        """Those that differ from their defaults. A release with more settings finds the same."""
        defaults = self._defaults
        return {key: value for key, value in self.settings.items() if value != defaults[key]}

    @property
    def _defaults(self) -> dict[str, Any]:
        parts = (self.config, self.training, self.preprocessing)
        return {f.name: f.default for part in parts for f in dataclasses.fields(part)}

    @property
    def settings(self) -> dict[str, Any]:
        parts = (self.config, self.training, self.preprocessing)
        return {key: value for part in parts for key, value in dataclasses.asdict(part).items()}


def find_recipe(
    model: str,
    dataset: str,
    widths: Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    level: str = "node",
) -> Recipe:
    """`widths` are the fields that the data decides. `level` is the dataset's, or else typed."""
    model = model_name(model)
    walks = level in ("node", "typed") and str((overrides or {}).get("loss")).lower() == "walks"
    listed = _listed(model, dataset, "walks" if walks else level)
    kinds: tuple[Any, ...] = (config_type(model), training_for(level), Preprocessing)
    known = setting_names(model, level)
    if widths.get("monitor") == "discrimination":  # the data cannot support the recipe's monitor
        listed = listed | {"settings": listed["settings"] | {"monitor": widths["monitor"]}}

    def fill(given: Mapping[str, Any]) -> list[Any]:
        named = {match_name(key, known, f"{label_of(model)} setting"): given[key] for key in given}
        values = dict(widths) | listed["settings"] | getattr(kinds[0], "preferred", {}) | named
        return [kind(**{k: values[k] for k in values.keys() & kind.keys()}) for kind in kinds]

    config, training, preprocessing = parts = fill(overrides or {})
    _check_level(config, training, "node" if level == "typed" else level)
    if training.fanout:
        _check_sampling(model, config, training)
    if parts != fill({}):
        source = f"{describe_changes(overrides or {})} in: {listed['source']}"
        return Recipe(model, config, training, preprocessing, source, None)
    published = (listed.get(key, {}).get(dataset) for key in ("published", "published_std"))
    return Recipe(model, config, training, preprocessing, listed["source"], *published)


def setting_names(model: str, level: str) -> list[str]:
    """Those that `--set` takes."""
    kinds: tuple[Any, ...] = (config_type(model), training_for(level), Preprocessing)
    fixed = (*FROM_DATA, *getattr(kinds[0], "ignored", ()))
    return [key for kind in kinds for key in kind.keys() if key not in fixed]  # noqa: SIM118


def level_of(model: str, settings: Mapping[str, Any]) -> str:
    """What a model predicts for, with these settings."""
    kind: Any = config_type(model)
    if (
        issubclass(kind, TripleConfig)
        or (decoder := settings.get("decoder", kind.decoder)) == "distmult"
    ):
        return "triple"
    if decoder != "none":
        return "link"
    return "node" if settings.get("readout", kind.readout) == "none" else "graph"


def serves(config: Config, level: str) -> bool:
    return config.predicts == {"link": "pair", "edge": "pair"}.get(level, level)


def reads_types(model: str) -> bool:
    return issubclass(config_type(model), RGCNConfig | HGTConfig | HANConfig)


def can_train(model: str, level: str) -> bool:
    """A model of nodes takes a readout or a decoder, and so serves every level."""
    own = level_of(model, {})
    return own in ("node", level) or (own, level) == ("link", "edge")


def variants(model: str) -> list[dict[str, Any]]:
    """Settings that between them reach every path through a model's code."""
    return [{}, *_read(model).get("variants", [])]


def sampled_variants(model: str) -> list[dict[str, Any]]:
    """Settings with a fanout, on which the twins are compared too."""
    return _read(model).get("sampled_variants", [])


def describe_changes(overrides: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(overrides.items()))


def parse_overrides(assignments: list[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
    pairs = (assignment.split("=", 1) for assignment in assignments)
    return {key.strip().lower(): value.strip() for key, value in pairs}


def _listed(model: str, dataset: str, level: str) -> dict[str, Any]:
    if not can_train(model, level):
        theirs, ours = _WHAT[level_of(model, {})], _WHAT.get(level, "nodes")
        raise InputError(f"{model} predicts for {theirs}, but {dataset} has labels on {ours}.")
    recipes = _read(model).get("recipe" if level == "node" else level, [])
    own: dict[str, Any] = next((r for r in recipes if dataset in r.get("datasets", [dataset])), {})
    if level == "node" or issubclass(config_type(model), TripleConfig):
        return own
    common = _read("common")[level]
    return common | own | {"settings": common["settings"] | own.get("settings", {})}


def _check_level(config: Config, training: Training, level: str) -> None:
    if level == "graph" and (config.predicts != "graph" or not training.batch_size):
        raise InputError("Whole graphs need a readout, and a batch_size of 1 or more.")
    if training.fanout and level != "node":
        raise InputError(f"fanout is for labels on nodes; these are on {_WHAT[level]}.")
    if level == "node" and training.batch_size and not training.fanout:
        raise InputError("To train nodes in batches, sample their neighbours: --set fanout=10,25")
    batched = training.batch_size and level not in ("node", "triple")
    if level != "graph" and (config.predicts == "graph" or batched or training.protocol != "fair"):
        raise InputError(
            f"readout, batch_size and protocol are for graphs; these labels are on {_WHAT[level]}."
        )
    if not serves(config, level):
        wanted = {"node": "none", "triple": "distmult"}.get(level, "dot or mlp")
        raise InputError(f"For labels on {_WHAT[level]}, decoder must be {wanted}.")


def _check_sampling(model: str, config: StackConfig, training: NodeTraining) -> None:
    if obstacle := config.sampling_obstacle:
        raise InputError(f"{model} cannot train on sampled neighbours, since {obstacle}.")
    if training.loss == "walks" and (not config.unit_embedding or config.jumping != "none"):
        raise InputError("loss=walks needs unit_embedding=true and jumping=none.")
    training.fanouts(config.layers)


def _read(model: str) -> dict[str, Any]:
    name = "own" if ":" in model else model
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
