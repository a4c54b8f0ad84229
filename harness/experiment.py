"""One model, on one dataset, in one framework: the pieces that every command puts together."""

import dataclasses
import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from harness import memory, storage, transfer
from harness.batches import BatchTrainer
from harness.class_balance import choose_default_monitor
from harness.devices import Team
from harness.full_batch import FullBatchTrainer
from harness.loop import Trainer
from harness.precision import get_training_precision
from harness.recipes import Recipe, find_recipe, level_of
from harness.tasks.graph import GraphPrediction
from harness.tasks.node import NodePrediction
from harness.tasks.pairs import EdgePrediction, LinkPrediction
from harness.tasks.triples import Completion
from harness.triples import TripleTrainer
from zoo.checkpoint import Checkpoint
from zoo.configs import FRAMEWORKS, HANConfig, TripleConfig
from zoo.data.dataset import Dataset
from zoo.data.metapaths import end_types, find_metapaths, metapath_relations
from zoo.errors import InputError, match_name
from zoo.own import config_type, frameworks_of, label_of
from zoo.resplitting import get_history
from zoo.schema import schema_of
from zoo.twins import Twin, make_twin

_TASKS: dict[str, Any] = {
    "node": NodePrediction,
    "graph": GraphPrediction,
    "link": LinkPrediction,
    "edge": EdgePrediction,
    "triple": Completion,
}


def task_for(dataset: Dataset, config: Any = None, training: Any = None) -> Any:
    """Without a config and its training, a task knows its widths and its metric."""
    if config and dataset.level == "triple":
        return Completion(dataset, config.scoring, training)
    if config and dataset.level == "link":
        return LinkPrediction(dataset, training.negatives)
    return _TASKS[dataset.level](dataset)


def usual_task(model: str) -> str | None:
    """The task of a model that has only one, where the data may have several."""
    return "link" if level_of(model, {}) == "link" else None


def recipe_for(model: str, dataset: Dataset, overrides: Mapping[str, Any] | None) -> Recipe:
    schema, widths = schema_of(dataset.graph), task_for(dataset).widths
    level = "typed" if schema and dataset.level == "node" else dataset.level
    if issubclass(config_type(model), TripleConfig):
        widths |= {"relations": len(dataset.classes)}
    if level == "link":
        widths |= {"symmetric": len(set(dataset.types)) < 2}
    widths |= choose_default_monitor(dataset)
    recipe = find_recipe(model, dataset.name, widths, overrides, level)
    if isinstance(recipe.config, HANConfig) and schema:
        return dataclasses.replace(recipe, config=_with_metapaths(recipe.config, dataset))
    return recipe


def trainer_for(
    twin: Twin, dataset: Dataset, config: Any, training: Any, team: Team | None = None
) -> Trainer:
    team = team or Team()
    if training.fanout:  # imported here, since the sampler needs Numba on any device
        from harness.sampled import SampledTrainer
        from harness.tasks.sampled import SampledNodes

        task = SampledNodes(dataset, config, training, team)
        return SampledTrainer(twin, task, training, team)
    kinds: dict[str, Any] = {"graph": BatchTrainer, "triple": TripleTrainer}
    kind = kinds.get(dataset.level, FullBatchTrainer)
    return kind(twin, task_for(dataset, config, training), training, team)


def _with_metapaths(config: HANConfig, dataset: Dataset) -> HANConfig:
    """Those that it names or the schema gives, and the width of the types at their ends."""
    schema, wanted = dataset.graph.globals, dataset.types or dataset.graph.globals.types
    named = [text for text in config.metapaths.split(",") if text.strip()]
    found = named or [text for name in wanted for text in find_metapaths(schema, name)]
    relations = metapath_relations(schema, found)
    if missed := set(wanted) - {relation.receiver for relation in relations}:
        raise InputError(f"At least one of the metapaths must end in {min(missed)}.")
    widths = dict(zip(schema.types, dataset.graph.nodes.widths, strict=True))
    in_features = sum(widths[name] for name in end_types(schema, relations))
    metapaths = ",".join(relation.name for relation in relations)
    return dataclasses.replace(config, metapaths=metapaths, in_features=in_features)


class Experiment:
    """Seed s trains on split s, counted round the dataset's splits.

    `team` is all the devices unless it is given. A `label` takes the model's place in names.
    Training starts from the weights of `init`, if any; and every seed takes the `split`, if any.
    Rows that `init` was trained or selected on are kept out of the test split.
    With `resamples`, each seed's test rows are also scored in so many bootstrap draws.
    """

    def __init__(
        self,
        model: str,
        dataset: Dataset,
        framework: str | None,
        overrides: Mapping[str, Any] | None = None,
        team: Team | None = None,
        label: str | None = None,
        *,
        init: Checkpoint | None = None,
        split: int | None = None,
        resamples: int = 0,
    ) -> None:
        self.loaded_dataset = dataset  # before `init` changes its split and its features
        self.parent_history = None
        if init:
            transfer.dataset_for(init, dataset)  # mismatched features are the more specific error
            self.parent_history = get_history(init, dataset, reload_builtin=True)
            restored = transfer.apply_history(init, self.parent_history, dataset)
            split = split if restored.split_index is None else restored.split_index
            dataset = transfer.dataset_for(init, restored.dataset)
            overrides = transfer.settings_of(init, dataset) | dict(overrides or {})
        self.dataset, self._label, self._init, self.resamples = dataset, label, init, resamples
        self.split = split if len(dataset.splits) > 1 else None
        self.framework = match_name(framework or frameworks_of(model)[0], FRAMEWORKS, "framework")
        self.recipe = recipe_for(model, dataset, overrides)
        self.twin = make_twin(self.recipe.config, self.framework)
        if init:
            self.recipe = dataclasses.replace(self.recipe, published=None)
            self.twin = transfer.starting_from(init, self.twin, self.recipe.config, dataset)
        self.trainer = trainer_for(
            self.twin, dataset, self.recipe.config, self.recipe.training, team
        )
        self.task = self.trainer.task

    @property
    def names(self) -> dict[str, str]:
        model = self._label or label_of(self.recipe.model)
        return {"dataset": self.dataset.name, "model": model, "framework": self.framework}

    @property
    def training_precision(self) -> str:
        """The format of the training step's matrix products on this process's devices."""
        return get_training_precision(self.recipe.training.precision)

    @property
    def usual_seeds(self) -> int:
        """One, or one for each fold."""
        return len(self.dataset.splits) if self.dataset.folds and self.split is None else 1

    @property
    def particulars(self) -> dict[str, Any]:
        """What tells it from another with the same settings and data."""
        init = self._init and storage.digest([self._init.origin, self._init.model])
        found = {"init": init, "split": self.split, "resamples": self.resamples or None}
        found["code"] = self.recipe.settings.get("code")
        return {key: value for key, value in found.items() if value is not None}

    def split_of(self, seed: int) -> int:
        return seed % len(self.dataset.splits) if self.split is None else self.split

    @functools.cached_property
    def inputs(self) -> Sequence[Any]:
        recipe = self.recipe
        return self.task.inputs(recipe.config, recipe.preprocessing, recipe.training)

    def compile(self) -> float:
        """Trace and compile the training loop, or load it from the cache; the seconds it took."""
        config, training = self.recipe.config, self.recipe.training
        try:
            if not self.trainer.divides_batches:  # before the device is given what it cannot hold
                arrays = jax.tree.leaves(self.dataset.graph)
                memory.require(4 * sum(array.size for array in arrays), "The whole graph")
            inputs, began = self.inputs[0], time.perf_counter()
            self.trainer.compile(inputs)
        except memory.TooLarge as error:
            remedy = memory.remedy(config, self.dataset.level, bool(training.fanout))
            raise InputError(f"{error} {remedy}") from None
        return time.perf_counter() - began
