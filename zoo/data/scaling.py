"""Standardising a set of graphs, or numbers to predict, by the statistics of the training part."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jraph import GraphsTuple

from zoo.data.dataset import Dataset

Moments = np.ndarray | None  # a row of means and a row of deviations; None changes nothing


class Scaling(NamedTuple):
    """Columns that hold only 0 and 1 stay as they are."""

    nodes: Moments = None
    edges: Moments = None
    targets: Moments = None

    @classmethod
    def fit(cls, dataset: Dataset, train: np.ndarray) -> Self:
        graph, chosen = dataset.graph, np.isin(np.arange(len(dataset.labels)), train)
        targets = dataset.labels if dataset.target == "numbers" else None
        if dataset.level != "graph":
            return cls(targets=_moments(targets, chosen))._replace(**dataset.moments)
        rows = (chosen.repeat(graph.n_node), chosen.repeat(graph.n_edge), chosen)
        return cls(*map(_moments, (graph.nodes, graph.edges, targets), rows))._replace(
            **dataset.moments
        )

    @classmethod
    def from_lists(cls, lists: dict[str, Any]) -> Self:
        return cls(**{name: np.array(rows, np.float32) for name, rows in lists.items()})

    def to_lists(self) -> dict[str, Any]:
        return {name: rows.tolist() for name, rows in self._asdict().items() if rows is not None}

    def features(self, graph: GraphsTuple) -> GraphsTuple:
        """With float features, standardised."""
        nodes, edges = _standardise(graph.nodes, self.nodes), _standardise(graph.edges, self.edges)
        return graph._replace(nodes=nodes, edges=edges)

    def labels(self, labels: Any) -> Any:
        """Numbers standardised; classes and flags as they are."""
        return labels if self.targets is None else _standardise(labels, self.targets)

    def predictions(self, logits: Any) -> Any:
        """Numbers in their original units."""
        return logits if self.targets is None else logits * self.targets[1:] + self.targets[:1]


def _standardise(x: Any, moments: Moments) -> Any:
    x = x if x is None else x.astype(jnp.promote_types(x.dtype, jnp.float32))
    return x if moments is None else (x - moments[:1]) / moments[1:]


def _moments(x: np.ndarray | None, rows: np.ndarray) -> Moments:
    if x is None or x.dtype.kind != "f":
        return None
    x = np.ma.masked_invalid(x[rows].astype(float))
    flags = ((x == 0) | (x == 1)).all(0).filled(True)
    mean, deviation = x.mean(0).filled(0), x.std(0).filled(0)
    constant = flags | (np.ma.ptp(x, 0).filled(0) == 0) if len(x) else flags
    return np.array([np.where(flags, 0, mean), np.where(constant, 1, deviation)], np.float32)
