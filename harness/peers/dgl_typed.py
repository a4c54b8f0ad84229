"""DGL on typed graphs: documented or tuned."""

import functools
from collections.abc import Callable
from typing import Any

import dgl
import numpy as np
import torch
from dgl import nn as deep
from torch import nn
from torch.nn import functional

from harness.peers import torch_nets as nets
from harness.peers import typed_nets
from harness.peers.contender import Contender
from harness.peers.dgl import sparse_product
from harness.peers.torch_nets import Bound, Project
from harness.peers.workloads import LR, TypedArrays, Workload


def build(workload: Workload, arrays: TypedArrays, style: str) -> Contender:
    config, is_tuned = workload.typed_config(arrays), style == "tuned"
    makers: dict[str, Callable] = {
        "rgcn": _rgcn,
        "hgt": _SparseHGT if is_tuned else _hgt,
        "han": _han,
    }
    make_conv = functools.partial(makers[workload.model], config, arrays)
    if is_tuned and workload.model == "rgcn":
        make_conv = functools.partial(typed_nets.SparseRGCN, config.hidden, arrays, sparse_product)
    net = typed_nets.Net(config, arrays, make_conv)
    optimiser = torch.optim.Adam(net.parameters(), LR, foreach=is_tuned)
    x = typed_nets.features(arrays, sparse_product if is_tuned else None)
    return nets.contender(net, optimiser, x, arrays, dgl)


def _graph(senders: np.ndarray, receivers: np.ndarray, n_senders: int, n_receivers: int) -> Any:
    block = dgl.create_block((senders, receivers), int(n_senders), int(n_receivers), torch.int32)
    block.create_formats_()
    return block


def _whole(arrays: TypedArrays) -> tuple[Any, torch.Tensor]:
    graph = dgl.graph((arrays.senders, arrays.receivers), num_nodes=arrays.shapes[:, 0].sum())
    return graph, torch.from_numpy(arrays.relations).long()


def _rgcn(config: Any, arrays: TypedArrays) -> nn.Module:
    (graph, kinds), groups = _whole(arrays), arrays.receivers * config.relations + arrays.relations
    shares = torch.from_numpy(1 / np.bincount(groups)[groups, None]).float()
    conv = deep.RelGraphConv(config.hidden, config.hidden, config.relations)
    return Bound(lambda conv, h: conv(graph, h, kinds, shares, presorted=True), conv)


def _hgt(config: Any, arrays: TypedArrays) -> nn.Module:
    graph, kinds = _whole(arrays)
    types = torch.from_numpy(np.arange(config.node_types).repeat(arrays.shapes[:, 0]))
    sizes = (config.hidden // config.heads, config.heads, config.node_types, config.relations)
    conv = deep.HGTConv(config.hidden, *sizes, dropout=0)
    return Bound(lambda conv, h: conv(graph, h, types, kinds, presorted=True), conv)


class _SparseHGT(nn.Module):
    """Each relation's matrices apply to its senders, not to its edges; then DGL's three kernels."""

    def __init__(self, config: Any, arrays: TypedArrays) -> None:
        super().__init__()
        width, heads = config.hidden, config.heads
        self.counts, self.sources = arrays.shapes[:, 0].tolist(), arrays.ends[:, 0].tolist()
        self.first = nn.ModuleList(nn.Linear(width, 3 * width) for _ in self.counts)
        self.last = nn.ModuleList(nn.Linear(width, width) for _ in self.counts)
        shape = (config.relations, 2, heads, width // heads, width // heads)
        self.matrices, self.prior = (
            nn.Parameter(torch.randn(shape) / 3),
            nn.Parameter(torch.ones(shape[:3:2])),
        )
        self.skip = nn.Parameter(torch.ones(len(self.counts)))
        starts = np.cumsum([0, *(self.counts[a] for a in self.sources)])
        senders = np.concatenate([arrays.edges(n)[0] + starts[n] for n in range(config.relations)])
        self.graph = _graph(senders, arrays.receivers, starts[-1], sum(self.counts))

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        parts, (heads, features) = h.split(self.counts), self.matrices.shape[2:4]
        q, k, v = zip(
            *(f(x).chunk(3, 1) for f, x in zip(self.first, parts, strict=True)), strict=True
        )
        keys, values = [], []
        for a, (att, msg), prior in zip(self.sources, self.matrices, self.prior, strict=True):
            # On CPU one product with a block-diagonal matrix is faster than a batch of small ones.
            keys.append(k[a] @ torch.block_diag(*(att * prior[:, None, None] / features**0.5)))
            values.append(v[a] @ torch.block_diag(*msg))
        q, k, v = (torch.cat(each).view(-1, heads, features) for each in (q, keys, values))
        alpha = dgl.ops.edge_softmax(self.graph, dgl.ops.u_dot_v(self.graph, k, q))
        m = functional.gelu(dgl.ops.u_mul_e_sum(self.graph, v, alpha).flatten(1)).split(self.counts)
        rows = zip(self.last, m, parts, self.skip.sigmoid(), strict=True)
        return torch.cat([torch.lerp(x, f(own), gate) for f, own, x, gate in rows])


def _han(config: Any, arrays: TypedArrays) -> nn.Module:
    def gat(number: int) -> nn.Module:
        graph = _graph(*arrays.looped_edges(number), *[arrays.shapes[0, 0]] * 2)
        conv = deep.GATConv(
            1, config.hidden // config.heads, config.heads, attn_drop=config.dropout
        )
        conv.fc = nn.Identity()
        return Bound(
            lambda conv, f, x: conv(graph, f(x)).flatten(1),
            conv,
            Project(config.in_features, config.hidden),
        )

    return typed_nets.HAN(config, [gat(number) for number in range(config.relations)])
