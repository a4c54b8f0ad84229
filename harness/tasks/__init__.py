"""A task is what the training loop needs to know about a kind of prediction."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from jax import Array

from harness.training import Training
from zoo.configs import Config, Output, Preprocessing
from zoo.data.dataset import Dataset
from zoo.schema import schema_of

Forward = Callable[..., tuple[Output, Any]]  # (graph, context=None, pairs=...) -> Output, state


class Score(NamedTuple):
    loss: Any
    metric: Any
    discrimination: Any = None  # `metrics.compute_discrimination`, for classes and flags


class Verdict(NamedTuple):
    validation: Score
    test: Score
    embeddings: Any
    details: dict[str, Any] | None = None  # further metrics, on the test data
    rows: Any = None  # the test rows' predictions and labels, as the metric takes them


class OnDemand(Sequence):
    """What `make` gives for each of the sources, made when it is used. The last two are kept."""

    def __init__(self, make: Callable, sources: Sequence) -> None:
        self._make, self._count = functools.lru_cache(2)(lambda n: make(sources[n])), len(sources)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: Any) -> Any:
        return self._make(number)


def widths_of(dataset: Dataset) -> dict[str, int]:
    nodes, edges = dataset.graph.nodes, dataset.graph.edges
    widths = {"in_features": nodes.shape[1], "out_features": len(dataset.classes)}
    if dataset.pair_features is not None:
        widths["pair_features"] = dataset.pair_features.shape[1]
    if schema := schema_of(dataset.graph):
        return widths | {"node_types": len(schema.types), "relations": len(schema.relations)}
    return widths | {"edge_features": 0 if edges is None else edges.shape[1]}


class Task(Protocol):
    """What `FullBatchTrainer` needs. The other trainers each take one kind of task."""

    @property
    def metric(self) -> str: ...

    @property
    def widths(self) -> dict[str, int]:
        """The fields of a model's config that the data decides."""

    def inputs(
        self, config: Config, preprocessing: Preprocessing, training: Training
    ) -> Sequence[Any]:
        """For each split, the pytree of arrays that the functions below take."""

    def loss(self, forward: Forward, inputs: Any, key: Array) -> tuple[Array, Any]:
        """The training loss, and the model's state after it. `key` is for the task's own draws."""

    def score(self, forward: Forward, inputs: Any, part: str) -> tuple[Score, Output]:
        """`part` is "validation" or "test"."""

    def details(self, output: Output, inputs: Any) -> dict[str, Array]:
        """Further metrics, from the output that `score` gave for the test data."""

    def test_rows(self, output: Output, inputs: Any) -> tuple[Array, Array]:
        """The `rows` of a `Verdict`, from that output."""
