"""Pairs of nodes that short random walks join, for GraphSAGE's unsupervised loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.neighbours import IndexedGraph
from zoo.data.sampling import NeighbourSampler
from zoo.errors import InputError

_NEGATIVE_POWER = 0.75  # of the degree, as in word2vec


class WalkSampler(NeighbourSampler):
    """A batch's targets are its `negatives`, then the two nodes of each of its pairs in turn.

    In an epoch, each node with an edge starts so many `walks` of `length` nodes, and is paired
    with every other node on them. `batch_size` counts pairs.
    """

    def __init__(
        self, index: IndexedGraph, *sizes: Any, walks: int, length: int, negatives: int, **more: Any
    ) -> None:
        if index.schema or not index.degree.any():
            raise InputError("Random walks need a graph with edges, and without types.")
        super().__init__(index, *sizes, targets=index.degree > 0, **more)
        self.walks, self.length, self.negatives = walks, length, negatives

    def __len__(self) -> int:
        return -(-len(self.targets) * self.walks * (self.length - 1) // self.batch_size)

    def _batches(self, random: np.random.Generator) -> Sequence[np.ndarray]:
        starts, senders = self.index.starts, self.index.runs.senders
        here = origins = self.targets.repeat(self.walks)
        pairs = []
        for _ in range(self.length - 1):
            degrees = starts[here + 1] - starts[here]
            places = starts[here] + random.integers(degrees.clip(1))
            here, origins = senders[places[degrees > 0]], origins[degrees > 0]
            pairs.append(np.stack([origins, here], 1)[origins != here])
        found = np.concatenate(pairs)
        batches = np.array_split(found[random.permutation(len(found))], len(self))
        chances = self.index.degree.astype(float) ** _NEGATIVE_POWER
        shape = (len(batches), self.negatives)
        negatives = random.choice(len(chances), shape, p=chances / chances.sum())
        return list(map(np.append, negatives, batches))

    def _shares(self, n_targets: int) -> Sequence[np.ndarray]:
        """Every part has all the negatives."""
        negatives, pairs = np.split(np.arange(n_targets), [self.negatives])
        shares = np.array_split(pairs.reshape(-1, 2), self.parts.count)
        return [np.append(negatives, share) for share in shares]
