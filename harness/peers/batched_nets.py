"""The networks and the epoch that the PyTorch peers share on batches of graphs."""

import abc
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from harness.peers.contender import Contender, repeated
from harness.peers.torch_nets import facts, gin_mlp, in_mode
from harness.peers.workloads import Arrays


class Library(abc.ABC):
    """One library's way to do the graphs' part. `graphs` is whatever it makes of a batch."""

    @abc.abstractmethod
    def gin(self, mlp: nn.Module) -> nn.Module:
        """Like the next three, a layer that takes (x, graphs)."""

    @abc.abstractmethod
    def gine(self, mlp: nn.Module, edge_features: int, width: int) -> nn.Module: ...

    @abc.abstractmethod
    def sage(self, inputs: int, outputs: int) -> nn.Module: ...

    @abc.abstractmethod
    def top_k(self, inputs: int, outputs: int, ratio: float) -> nn.Module:
        """A convolution, ReLU and pooling. It gives x, the graphs, and their max_mean readout."""

    @abc.abstractmethod
    def dense_sage(self, inputs: int, outputs: int) -> nn.Module:
        """It takes (x, adjacency), each with a leading axis of graphs."""

    @abc.abstractmethod
    def coded_sums(self, x: Any, graphs: Any) -> Any:
        """(node, code, feature): sums of neighbours by each feature of the edges, and by 1."""

    @abc.abstractmethod
    def readout(self, x: Any, graphs: Any, how: str) -> Any: ...

    @abc.abstractmethod
    def padded(self, graphs: Any, *features: Any) -> tuple[Any, ...]:
        """The adjacency matrices, the mask of real nodes, then each of `features` by graph."""

    @abc.abstractmethod
    def diff_pool(self, z: Any, adjacency: Any, logits: Any, mask: Any) -> tuple[Any, Any, Any]:
        """The clusters' features and adjacency, and the loss."""


class GIN(nn.Module):
    """With a head on the input and on each layer; or, as GINE, an encoder and one head."""

    def __init__(self, config: Any, library: Library) -> None:
        super().__init__()
        self.config, self.library, width = config, library, config.hidden
        if config.encoder:
            self.encoder = nn.Sequential(nn.Linear(config.in_features, width), nn.ReLU())
        mlps = (gin_mlp(stage.in_features, width) for stage in config.blocks())
        self.convs = nn.ModuleList(
            library.gine(mlp, config.edge_features, width) if config.encoder else library.gin(mlp)
            for mlp in mlps
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in self.convs)
        self.heads = nn.ModuleList(
            nn.Linear(n, config.out_features) for n in config.readout_widths()
        )
        self.drop = nn.Dropout(config.last_dropout)

    def forward(self, x: Any, graphs: Any) -> tuple[Any, Any]:
        layers = [self.encoder(x) if self.config.encoder else x]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            layers.append(norm(conv(layers[-1], graphs)).relu())
        sums = [self.library.readout(h, graphs, "sum") for h in layers[-len(self.heads) :]]
        if self.config.reads_last:
            return self.heads[0](self.drop(sums[0])), 0
        return sum(self.drop(head(h)) for head, h in zip(self.heads, sums, strict=True)), 0


class Gilmer(nn.Module):
    """Neighbours are summed once for each code of the edges, which is faster than `NNConv`."""

    def __init__(self, config: Any, library: Library) -> None:
        super().__init__()
        self.config, self.library, width = config, library, config.hidden
        self.encoder, self.gru = nn.Linear(config.in_features, width), nn.GRUCell(width, width)
        self.matrices = nn.Linear((config.edge_features + 1) * width, width, bias=False)
        self.gate, self.value = (nn.Linear(width + config.in_features, width) for _ in range(2))
        self.head = nn.Linear(width, config.out_features)

    def forward(self, x: Any, graphs: Any) -> tuple[Any, Any]:
        h = self.encoder(x)
        for _ in range(self.config.steps):
            h = self.gru(self.matrices(self.library.coded_sums(h, graphs).flatten(1)), h)
        h = torch.cat([h, x], 1)
        gated = self.gate(h).sigmoid() * self.value(h)
        return self.head(self.library.readout(gated, graphs, "sum")), 0


class TopK(nn.Module):
    def __init__(self, config: Any, library: Library) -> None:
        super().__init__()
        sizes = ((stage.in_features, stage.features) for stage in config.blocks())
        self.levels = nn.ModuleList(library.top_k(*each, config.pool_ratio) for each in sizes)
        self.head = _head(2 * config.hidden, config)

    def forward(self, x: Any, graphs: Any) -> tuple[Any, Any]:
        total = 0
        for level in self.levels:
            x, graphs, readout = level(x, graphs)
            total = total + readout
        return self.head(total), 0


class DiffPool(nn.Module):
    """Its first level is sparse, unlike that of PyG's example, so padding costs it nothing."""

    def __init__(self, config: Any, library: Library) -> None:
        super().__init__()
        self.library, self.head = library, _head(sum(config.readout_widths()), config)
        self.embed, self.assign = (
            nn.ModuleList(
                _SAGE(config.network(level, n), library.dense_sage if level else library.sage)
                for level, n in enumerate(widths)
            )
            for widths in ([config.hidden] * (config.levels + 1), config.clusters())
        )

    def forward(self, x: Any, graphs: Any) -> tuple[Any, Any]:
        z, logits = self.embed[0](x, graphs), self.assign[0](x, graphs)
        readouts, penalty = [self.library.readout(z, graphs, "max")], 0
        adjacency, mask, z, logits = self.library.padded(graphs, z, logits)
        for level in range(1, len(self.embed)):
            x, adjacency, loss = self.library.diff_pool(z, adjacency, logits, mask)
            z, mask, penalty = self.embed[level](x, adjacency), None, penalty + loss
            readouts.append(z.max(1).values)
            logits = self.assign[level](x, adjacency) if level < len(self.assign) else None
        return self.head(torch.cat(readouts, 1)), penalty


class _SAGE(nn.Module):
    def __init__(self, config: Any, make_conv: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.convs = nn.ModuleList(make_conv(s.in_features, s.features) for s in config.blocks())
        self.norms = nn.ModuleList(nn.BatchNorm1d(config.hidden) for _ in self.convs[1:])

    def forward(self, x: Any, graphs: Any) -> Any:
        for conv, norm in zip(self.convs, self.norms, strict=False):
            x = conv(x, graphs)
            x = norm(x.flatten(0, -2)).relu().view(x.shape)
        return self.convs[-1](x, graphs)


NETS: dict[str, Any] = {"gin": GIN, "gine": GIN, "mpnn": Gilmer, "diffpool": DiffPool, "topk": TopK}


def each_graph(arrays: Arrays) -> Iterator[tuple[Any, ...]]:
    """Its features, its edges' ends (sorted by receiver) and features, and its label."""
    node_ends, edge_ends = arrays.sizes.cumsum(1)
    ends = np.stack([arrays.senders, arrays.receivers], 1).astype(np.int64)
    ends -= (node_ends - arrays.sizes[0]).repeat(arrays.sizes[1])[:, None]
    labels = torch.from_numpy(arrays.labels)
    parts = (
        np.split(arrays.features.astype(np.float32), node_ends[:-1]),
        (each.T.copy() for each in np.split(ends, edge_ends[:-1])),
        np.split(arrays.edges.astype(np.float32), edge_ends[:-1]),
    )
    tensors = (map(torch.from_numpy, part) for part in parts)
    return zip(*tensors, labels.long() if labels.ndim == 1 else labels, strict=True)


def contender(
    net: nn.Module, optimiser: Any, epoch: Callable[[], Iterable], library: Any
) -> Contender:
    """`epoch` shuffles and batches, and gives (x, graphs, labels) for each batch."""

    def run(count: int) -> None:
        for x, graphs, labels in (batch for _ in range(count) for batch in epoch()):
            optimiser.zero_grad()
            logits, penalty = net(x, graphs)
            if labels.ndim == 1:
                loss = functional.cross_entropy(logits, labels)
            else:
                known = ~labels.isnan()
                loss = functional.binary_cross_entropy_with_logits(logits[known], labels[known])
            (loss + penalty).backward()
            optimiser.step()

    @torch.no_grad()
    def infer() -> None:
        for x, graphs, _ in epoch():
            net(x, graphs)

    inference = in_mode(net, False, repeated(infer))
    return Contender(in_mode(net, True, run), facts(net, library), inference)


def _head(inputs: int, config: Any) -> nn.Module:
    inner, outputs = nn.Linear(inputs, config.head_hidden), config.out_features
    drop = nn.Dropout(config.last_dropout)
    return nn.Sequential(inner, nn.ReLU(), drop, nn.Linear(config.head_hidden, outputs))
