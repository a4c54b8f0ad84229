"""PyTorch Geometric on typed graphs, in the same styles as on plain ones."""

import functools
from typing import Any

import torch
from torch import nn
from torch_geometric import nn as geometric

from harness.peers import typed_nets
from harness.peers.contender import Contender
from harness.peers.pyg import contender, edge_index, select_product
from harness.peers.torch_nets import Bound, Project
from harness.peers.workloads import TypedArrays, Workload


def build(workload: Workload, arrays: TypedArrays, style: str) -> Contender:
    config, is_tuned = workload.typed_config(arrays), style != "documented"
    product = select_product(style)
    make_conv = functools.partial(
        {"rgcn": _rgcn, "hgt": _hgt, "han": _han}[workload.model], config, arrays
    )
    if is_tuned and workload.model == "rgcn":
        make_conv = functools.partial(typed_nets.SparseRGCN, config.hidden, arrays, product)
    net = typed_nets.Net(config, arrays, make_conv)
    x = typed_nets.features(arrays, product if is_tuned else None)
    return contender(net, x, arrays, style)


def _rgcn(config: Any, arrays: TypedArrays) -> nn.Module:
    edges, kinds = (
        edge_index(arrays.senders, arrays.receivers),
        torch.as_tensor(arrays.relations).long(),
    )
    conv = geometric.RGCNConv(config.hidden, config.hidden, config.relations, is_sorted=True)
    return Bound(lambda conv, h: conv(h, edges, kinds), conv)


def _hgt(config: Any, arrays: TypedArrays) -> nn.Module:
    counts, types = arrays.shapes[:, 0].tolist(), [f"t{n}" for n in range(config.node_types)]
    edges = {
        (types[a], f"r{n}", types[b]): edge_index(*arrays.edges(n))
        for n, (a, b) in enumerate(arrays.ends)
    }

    def call(conv: nn.Module, h: torch.Tensor) -> torch.Tensor:
        out = conv(dict(zip(types, h.split(counts), strict=True)), edges)
        return torch.cat([out[name] for name in types])

    return Bound(
        call, geometric.HGTConv(config.hidden, config.hidden, (types, list(edges)), config.heads)
    )


def _han(config: Any, arrays: TypedArrays) -> nn.Module:
    """GATConv for each metapath: `HANConv` shares one projection among them."""

    def gat(number: int) -> nn.Module:
        edges, sizes = edge_index(*arrays.looped_edges(number)), (config.in_features, config.hidden)
        conv = geometric.GATConv(
            1, sizes[1] // config.heads, config.heads, dropout=config.dropout, add_self_loops=False
        )
        conv.lin = nn.Identity()
        return Bound(lambda conv, f, x: conv(f(x), edges), conv, Project(*sizes))

    return typed_nets.HAN(config, [gat(number) for number in range(config.relations)])
