"""A trained model, ready to predict."""

import functools
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Float
from jraph import GraphsTuple
from numpy.typing import ArrayLike

from zoo import checkpoint as checkpoints
from zoo.configs import StackConfig
from zoo.data.batching import GraphLoader
from zoo.data.dataset import Dataset, checked_nodes
from zoo.data.preprocessing import as_seen_by, prepare, preprocess, preprocess_lazily
from zoo.data.tabular.roles import roles_of
from zoo.errors import InputError
from zoo.ops import Context
from zoo.precision import use_full_precision
from zoo.rereading import unlabelled_for
from zoo.schema import nodes_of
from zoo.stacking import inner_layers
from zoo.twins import make_twin

_BATCH_SIZE = 64
_MOST_AT_ONCE = 2**26  # numbers on the nodes and edges; a larger graph goes layer by layer


class TrainedModel:
    """`module` is the native model: in linen it takes `variables`, in Equinox `state`."""

    def __init__(self, checkpoint: checkpoints.Checkpoint, framework: str) -> None:
        self.twin = twin = make_twin(checkpoint.config, framework)
        self.checkpoint, self._framework = checkpoint, framework
        self.variables: Any = jax.device_put(checkpoint.weights)
        self.params, self.state = twin.from_weights(self.variables)
        self.module = twin.module(self.params)
        apply = use_full_precision()(twin.apply)
        self._output = jax.jit(lambda *arguments, **more: apply(*arguments, **more)[0])
        self._logits = jax.jit(lambda *arguments: apply(*arguments)[0].logits)
        self._embeddings = jax.jit(lambda *arguments: inner_layers(apply(*arguments)[0])[-1])

    def read(self, data: Any = None, **columns: Any) -> Dataset:
        """New data, or by default what it was trained on. Tables are read as they were then."""
        return unlabelled_for(self.checkpoint, data, roles_of(columns))

    def prepare(self, graph: GraphsTuple) -> GraphsTuple:
        """The graph as `module` expects it: with the preprocessing that it was trained with."""
        config: Any = self.checkpoint.config
        preprocessing, shape = self.checkpoint.preprocessing, np.shape(graph.nodes)
        graph = self._fitted(graph)
        # Under `jit` such an edge can only be skipped; here it can still be reported.
        ends = np.array([graph.senders, graph.receivers] if graph.senders is not None else [])
        if ends.size and not 0 <= ends.min() <= ends.max() < shape[0]:
            found = f"from {ends.min()} to {ends.max()}"
            raise InputError(f"The graph has {shape[0]} nodes, but its edges name nodes {found}.")
        width = getattr(config, "edge_features", 0)
        if width and (shape := np.shape(graph.edges))[1:] != (width,):
            raise InputError(
                f"The model takes {width} features per edge; these have shape {shape}."
            )
        if config.predicts != "graph":
            return prepare(as_seen_by(config, graph), preprocessing)
        graph = graph if width else graph._replace(edges=None)
        return self.checkpoint.scaling.features(preprocess(graph, preprocessing))

    def output(self, graph: GraphsTuple, context: Context | None = None) -> Any:
        """All that `module` returns for raw features, such as `assignments` and `kept`."""
        return self._output(self.params, self.state, self.prepare(graph), context)

    def predict(
        self, graph: GraphsTuple, context: Context | None = None
    ) -> Float[Array, "row class"]:
        """A row for each node or graph, in the order of `checkpoint.classes`, from raw features.

        Classes and flags get logits, and numbers come in their original units. Of a typed graph,
        only the type that had the labels gets rows.
        """
        in_units = self.checkpoint.scaling.predictions
        if context is None and self._goes_by_layers(graph):
            return jax.device_put(in_units(self._by_layers(graph, None)[0]))
        logits = functools.partial(self._logits, self.params, self.state)
        if types := self.checkpoint.layout.types:
            return in_units(logits(graph := self.prepare(graph), context)[nodes_of(graph, *types)])
        if self.checkpoint.config.predicts == "node" or context is not None:
            return in_units(logits(self.prepare(graph), context))
        batches = GraphLoader(graph, _BATCH_SIZE)
        rows = [np.asarray(self.predict(b.graph, b.context))[b.mask] for b in batches]
        return jax.device_put(np.concatenate(rows))

    def embed(self, graph: GraphsTuple, nodes: ArrayLike | None = None) -> np.ndarray:
        """The last hidden layer, for these nodes or for all, of any graph with the same features.

        Of a typed graph, nodes are those of the type that had the labels. A model of whole graphs
        gives a row for each graph instead: what its head reads.
        """
        if self.checkpoint.config.predicts == "graph":
            batches = GraphLoader(graph, _BATCH_SIZE)
            rows = [np.asarray(self.output(b.graph, b.context).embeddings)[b.mask] for b in batches]
            return chosen_rows(np.concatenate(rows), nodes)
        if self._goes_by_layers(graph):
            return self._by_layers(graph, nodes)[1]
        graph = self.prepare(graph)
        return np.asarray(self._embeddings(self.params, self.state, graph))[
            self._rows(graph, nodes)
        ]

    def _fitted(self, graph: GraphsTuple) -> GraphsTuple:
        config: Any = self.checkpoint.config
        if self.checkpoint.layout.tables:
            return self.checkpoint.layout.fitted(graph)
        if (shape := np.shape(graph.nodes))[1:] != (width := config.in_features,):
            raise InputError(
                f"The model takes {width} features per node; these have shape {shape}."
            )
        return graph

    def _rows(self, graph: GraphsTuple, nodes: ArrayLike | None) -> np.ndarray:
        own = nodes_of(graph, *self.checkpoint.layout.types)
        count = own.stop - own.start
        return own.start + (np.arange(count) if nodes is None else checked_nodes(nodes, count))

    def _goes_by_layers(self, graph: GraphsTuple) -> bool:
        config: Any = self.checkpoint.config
        if config.predicts != "node" or config.sampling_obstacle:
            return False
        tables = jax.tree.leaves(self._fitted(graph).nodes)
        rows = np.shape(graph.nodes)[0] + np.size(graph.senders)
        return sum(map(np.size, tables)) + rows * config.hidden > _MOST_AT_ONCE

    def _by_layers(self, graph: GraphsTuple, nodes: ArrayLike | None) -> list[np.ndarray]:
        from zoo.data.neighbours import IndexedGraph  # here, since it imports Numba

        index = IndexedGraph(preprocess_lazily(self._fitted(graph), self.checkpoint.preprocessing))
        return self._layerwise(self.variables, index, self._rows(graph, nodes))

    @functools.cached_property
    def _layerwise(self) -> Any:
        from zoo.layerwise import Layerwise

        return Layerwise(cast(StackConfig, self.checkpoint.config), self._framework)


def chosen_rows(table: Any, rows: ArrayLike | None) -> np.ndarray:
    return np.asarray(table)[slice(None) if rows is None else checked_nodes(rows, len(table))]
