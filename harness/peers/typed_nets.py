"""R-GCN, HGT and HAN in PyTorch, around the layers or the sparse product of either library."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from harness.peers import torch_nets as nets
from harness.peers import tuned
from harness.peers.workloads import TypedArrays


class Net(nn.Module):
    """A linear map for each type, the layers, and a head. HAN's layer reads the features itself."""

    def __init__(
        self, config: Any, arrays: TypedArrays, make_conv: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.config, width = config, config.hidden
        self.maps = nn.ModuleList(
            nets.Project(int(n), width) if n else nn.Embedding(count, width)
            for count, n in (arrays.shapes if config.encoder else ())
        )
        self.bias = nn.Parameter(torch.zeros(width))
        self.convs = nn.ModuleList(make_conv() for _ in range(config.layers))
        self.head = nn.Linear(width, config.out_features)

    def forward(self, tables: list[Any]) -> torch.Tensor:
        config = self.config
        activation = torch.relu if config.activation == "relu" else lambda x: x
        h, *_ = tables = [
            x if x is None else nets.dropout(x, config.dropout, self.training) for x in tables
        ]
        if config.encoder:
            parts = [
                f.weight if x is None else f(x) for f, x in zip(self.maps, tables, strict=True)
            ]
            h = activation(torch.cat(parts) + self.bias)
        for conv, stage in zip(self.convs, config.blocks(), strict=True):
            h = activation(conv(nets.dropout(h, stage.dropout, self.training)))
        return self.head(nets.dropout(h, config.dropout, self.training))


class SparseRGCN(nn.Module):
    """A sparse product for each relation; its matrix applies at the end with fewer nodes."""

    def __init__(self, width: int, arrays: TypedArrays, make_product: tuned.MakeProduct) -> None:
        super().__init__()
        self.counts, self.ends = arrays.shapes[:, 0].tolist(), arrays.ends.tolist()
        self.root = nn.Linear(width, width)
        self.maps = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in self.ends)
        self.products = []
        for number, (a, b) in enumerate(self.ends):
            senders, receivers = arrays.edges(number)
            shares = torch.as_tensor(1 / np.bincount(receivers)[receivers]).float()
            product = make_product(receivers, senders, (self.counts[b], self.counts[a]))
            self.products.append((product, shares))

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        parts, out = h.split(self.counts), list(self.root(h).split(self.counts))
        for (a, b), f, (product, shares) in zip(self.ends, self.maps, self.products, strict=True):
            early = self.counts[a] < self.counts[b]
            out[b] = out[b] + (
                product(shares, f(parts[a])) if early else f(product(shares, parts[a]))
            )
        return torch.cat(out)


class HAN(nn.Module):
    """`gats` give a node's embedding along each metapath."""

    def __init__(self, config: Any, gats: list[nn.Module]) -> None:
        super().__init__()
        inner = config.semantic_hidden
        self.gats = nn.ModuleList(gats)
        self.vote = nn.Sequential(
            nn.Linear(config.hidden, inner), nn.Tanh(), nn.Linear(inner, 1, bias=False)
        )

    def forward(self, x: Any) -> torch.Tensor:
        z = functional.elu(torch.stack([gat(x) for gat in self.gats]))
        return (self.vote(z).mean(1, keepdim=True).softmax(0) * z).sum(0)


def features(arrays: TypedArrays, make_product: tuned.MakeProduct | None) -> list[Any]:
    """Sparse where that is faster, if there is a product for it; None for a type without any."""
    tables = (table if table.size else None for table in arrays.tables())
    convert = (lambda x: tuned.compress(x, make_product)) if make_product else torch.as_tensor
    return [table if table is None else convert(table) for table in tables]
