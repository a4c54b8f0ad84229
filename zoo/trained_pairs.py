"""Trained models of pairs and of triples: scores, recommendations and the best tails by name."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from jraph import GraphsTuple
from numpy.typing import ArrayLike

from zoo import ops, pair_level
from zoo.configs import Pairs, TripleConfig
from zoo.data.links import known_answers
from zoo.data.typed import edges_of
from zoo.errors import InputError, match_name
from zoo.precision import use_full_precision
from zoo.schema import sides_of
from zoo.trained import TrainedModel, chosen_rows

_PAIRS_AT_ONCE = 2**18
_NO_PAIRS = Pairs(*np.zeros((3, 0), np.int32))


class Recommendations(NamedTuple):
    """A row per node, best first. Where too few nodes are left, -1 and -inf fill it."""

    nodes: np.ndarray
    scores: np.ndarray


class PairModel(TrainedModel):
    """Nodes go by their numbers within their types."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._best = jax.jit(self._best_receivers, static_argnums=0)

    def predict(  # type: ignore[override]
        self, graph: GraphsTuple, pairs: ArrayLike, features: ArrayLike | None = None
    ) -> Float[Array, "pair class"]:
        """For each row of `pairs`: the logit of a link, logits of classes, or a number."""
        pairs, ends = np.asarray(pairs), self._embed(graph)
        counts = [len(end) for end in ends]
        if (
            pairs.shape[1:] != (2,)
            or pairs.dtype.kind not in "iu"
            or not ((pairs >= 0) & (pairs < [counts])).all()
        ):
            raise InputError(
                f"Each pair must be two node numbers, below {counts[0]} and {counts[1]}."
            )
        width = self.checkpoint.config.pair_features  # type: ignore[union-attr]
        if width and np.shape(features) != (len(pairs), width):  # type: ignore[arg-type]
            raise InputError(f"The model takes {width} features for each pair.")
        logits = self._decode(ends[0], ends[1], pairs[:, 0], pairs[:, 1], features)
        return self.checkpoint.scaling.predictions(logits)

    def embed(self, graph: GraphsTuple, nodes: ArrayLike | None = None) -> np.ndarray:
        """What the decoder reads; of a typed graph, for the type that sends."""
        return chosen_rows(self._embed(graph)[0], nodes)

    def recommend(
        self, graph: GraphsTuple, top: int = 10, nodes: ArrayLike | None = None
    ) -> Recommendations:
        """For each sender, or each of `nodes`, the likeliest receivers that it has no link to."""
        if self.checkpoint.classes != ("link",):
            raise InputError("This model predicts the labels of edges, not links.")
        sent, received = self._embed(graph)
        nodes = np.arange(len(sent)) if nodes is None else np.ravel(nodes)
        if (
            top < 1
            or nodes.dtype.kind not in "iu"
            or not 0 <= nodes.min() <= nodes.max() < len(sent)
        ):
            raise InputError(f"top must be 1 or more, and nodes numbers from 0 to {len(sent) - 1}.")
        known = jax.device_put(known_answers(*self._links(graph, len(sent)), np.arange(len(sent))))
        size = min(_PAIRS_AT_ONCE // len(received) + 1, len(nodes))
        runs = np.resize(nodes, (-(-len(nodes) // size), size))
        best = functools.partial(self._best, min(top, len(received)))
        found = [jax.device_get(best(sent, received, known, run)) for run in runs]
        scores, chosen = (np.concatenate(part)[: len(nodes)] for part in zip(*found, strict=True))
        return Recommendations(np.where(scores == -np.inf, -1, chosen), scores)

    def _embed(self, graph: GraphsTuple) -> list[Array]:
        """The senders' embeddings, and the receivers'."""
        graph = self.prepare(graph)
        z = self._output(self.params, self.state, graph, pairs=_NO_PAIRS).embeddings
        return [z[side] for side in sides_of(graph, self.checkpoint.layout.types)]

    @use_full_precision()
    def _decode(
        self, sent: Array, received: Array, senders: Any, receivers: Any, features: Any = None
    ) -> Array:
        pairs = Pairs(senders, len(sent) + receivers, features=features)
        return self.twin.decode(self.params, jnp.concatenate([sent, received]), pairs)

    def _best_receivers(
        self, top: int, sent: Array, received: Array, known: ops.Known, run: Array
    ) -> Any:
        rows, columns = jnp.indices((len(run), len(received)))
        scores = self._decode(sent[run], received, rows.ravel(), columns.ravel())
        linked = ops.is_known(known.of(run), columns)
        return jax.lax.top_k(jnp.where(linked, -jnp.inf, scores.reshape(rows.shape)), top)

    def _links(self, graph: GraphsTuple, n_senders: int) -> tuple[np.ndarray, np.ndarray]:
        layout, links = self.checkpoint.layout, np.stack([graph.senders, graph.receivers], 1)
        links = edges_of(graph, graph.globals.find(layout.relation)) if layout.relation else links
        if len(set(layout.types)) < 2:
            links = np.concatenate(
                [links, links[:, ::-1], np.arange(n_senders)[:, None].repeat(2, 1)]
            )
        return links[:, 0], links[:, 1]


class KnowledgeModel(TrainedModel):
    """Entities and relations go by name. A model with an encoder also needs its `graph`."""

    def tails(
        self, head: str, relation: str, top: int | None = 10, graph: GraphsTuple | None = None
    ) -> list[tuple[str, float]]:
        """The best tails, each with its score. A `top` of None gives every entity."""
        return self._answers(
            head, _place(relation, self.checkpoint.classes, "relation"), top, graph
        )

    def heads(
        self, tail: str, relation: str, top: int | None = 10, graph: GraphsTuple | None = None
    ) -> list[tuple[str, float]]:
        relations = self.checkpoint.classes
        return self._answers(
            tail, len(relations) + _place(relation, relations, "relation"), top, graph
        )

    @use_full_precision()
    def predict(  # type: ignore[override]
        self, triples: Sequence[Sequence[str]], graph: GraphsTuple | None = None
    ) -> Float[Array, " triple"]:
        """The score of each (head, relation, tail)."""
        heads, relations, tails = zip(*triples, strict=True)
        saved, tables = self.checkpoint, self._tables(graph)
        ends = (_places(end, saved.layout.names, "entity") for end in (heads, tails))
        pairs = Pairs._make([*ends, _places(relations, saved.classes, "relation"), None])
        return pair_level.triple_scores(saved.config.scoring, *tables, pairs)[:, 0]

    def embed(self, graph: GraphsTuple | None = None, nodes: ArrayLike | None = None) -> np.ndarray:
        """A row for each entity, in the order of `checkpoint.layout.names`."""
        return chosen_rows(self._tables(graph)[0], nodes)

    @use_full_precision()
    def _answers(
        self, entity: str, relation: int, top: int | None, graph: Any
    ) -> list[tuple[str, float]]:
        names, scoring = self.checkpoint.layout.names, self.checkpoint.config.scoring
        place, (entities, relations) = _place(entity, names, "entity"), self._tables(graph)
        query = ops.query(scoring, entities[None, place], relations[None, relation])
        scores = np.asarray(ops.score_all(scoring, query, entities)[0])
        return [(names[n], float(scores[n])) for n in np.argsort(-scores, kind="stable")[:top]]

    def _tables(self, graph: GraphsTuple | None) -> tuple[Array, Array]:
        if isinstance(self.checkpoint.config, TripleConfig):
            graph = None
        elif graph is None:
            raise InputError("This model encodes the training triples: pass the dataset's graph.")
        given = (self.params, self.state, graph and self.prepare(graph))
        output = self._output(*given, pairs=_NO_PAIRS)
        return output.embeddings, output.relations


def _places(names: Sequence[str], known: Sequence[str], kind: str) -> np.ndarray:
    places = {name: place for place, name in enumerate(known)}
    return np.array([places[n if n in places else match_name(n, known, kind)] for n in names])


def _place(name: str, known: Sequence[str], kind: str) -> int:
    return int(_places([name], known, kind)[0])
