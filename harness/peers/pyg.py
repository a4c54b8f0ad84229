"""PyTorch Geometric as a contender: documented, tuned, or tuned and compiled, graphed or both."""

import functools
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch import nn
from torch_geometric import nn as geometric
from torch_geometric.utils import dropout_edge

from harness.peers import torch_nets as nets
from harness.peers import traceable_product, tuned
from harness.peers.contender import COMPILED_STYLES, GRAPHED_STYLES, Contender
from harness.peers.torch_nets import Bound, Project
from harness.peers.workloads import LR, Arrays, Workload
from zoo.configs import Stage

_RECOMPILE_LIMIT = 128


def build(workload: Workload, arrays: Arrays, style: str) -> Contender:
    config = workload.config(arrays)
    name = nets.convolution_of(workload.model, config)
    product = select_product(style)
    if style == "documented":
        x, kit = torch.as_tensor(arrays.features), _documented(name, config, arrays)
    elif name in ("gat", "gatv2"):
        x, kit = tuned.features(arrays, product), _tuned_attention(name, config, arrays)
    else:
        # Learned edge weights, as in MoNet, have a gradient only with 64-bit indices.
        edges = functools.partial(sparse_product, torch.long) if name == "monet" else product
        x, kit = tuned.features(arrays, product), tuned.kit(name, config, arrays, edges)
    return contender(nets.Net(config, kit), x, arrays, style)


def select_product(style: str) -> tuned.MakeProduct:
    """Select the sparse product for constant entries.

    Args:
        style: One of PyG's styles.

    Returns:
        For `compiled_graphed`, one that compiles into the network's graph; otherwise PyG's.
    """
    if style == "compiled_graphed":
        return traceable_product.build_product
    return functools.partial(sparse_product, torch.int)


def contender(net: nn.Module, x: Any, arrays: Any, style: str) -> Contender:
    graphed = style in GRAPHED_STYLES
    options = {"fused": style != "documented", "capturable": graphed}
    optimiser = torch.optim.Adam(net.parameters(), LR, **options)
    if style in COMPILED_STYLES:
        # Each layer specializes the same functions, and those beyond the limit would run eagerly.
        torch._dynamo.config.recompile_limit = _RECOMPILE_LIMIT
        net = torch.compile(net, dynamic=False)
    return nets.contender(
        net,
        optimiser,
        x,
        arrays,
        torch_geometric,
        graphed,
        compile_loss=style == "compiled_graphed",
    )


def _documented(name: str, config: Any, arrays: Arrays) -> nets.Kit:
    edges = edge_index(*(nets.with_loops(arrays) if name == "monet" else arrays[1:3]))

    def make_conv(stage: Stage, layer: int) -> nn.Module:
        sizes = (stage.in_features, stage.features)
        match name:
            case "gcn":
                conv = geometric.GCNConv(*sizes)
            case "cheb":
                conv = geometric.ChebConv(*sizes, config.order + 1)
            case "sgc":
                conv = geometric.SGConv(*sizes, config.hops, cached=True)
            case "sage":
                conv = geometric.SAGEConv(*sizes)
            case "gat" | "gatv2":
                conv = _attention(name, config, stage)
            case "gin":
                conv = geometric.GINConv(nets.gin_mlp(*sizes))
            case "gps":
                local = geometric.GCNConv(*sizes)
                conv = geometric.GPSConv(config.hidden, local, config.heads, config.dropout)
            case "appnp":
                conv = geometric.APPNP(config.hops, config.alpha)
                return Bound(lambda f, conv, x, e, _: conv(f(x), e), nn.Linear(*sizes), conv)
            case "gcnii":
                conv = geometric.GCN2Conv(config.hidden, config.alpha, config.theta, layer)
                return Bound(lambda conv, x, e, initial: conv(x, initial, e), conv)
            case "mlp" | "nn4g" if not stage.takes:
                return Bound(lambda f, x, *_: f(x), nn.Linear(*sizes))
            case "nn4g":
                conv = geometric.GraphConv((stage.in_features, config.in_features), stage.features)
                return Bound(lambda conv, x, e, initial: conv((x, initial), e), conv)
            case "monet":
                conv = geometric.GMMConv(*sizes, 2, config.kernels, aggr="add")
                conv.root = None  # `root_weight=False` raises an error
                coordinates = nets.monet_coordinates(arrays)()
                return Bound(lambda conv, v, x, e, _: conv(x, e, v()), conv, coordinates)
        return Bound(lambda conv, x, e, _: conv(x, e), conv)

    if config.drop_edge:
        return nets.Kit(make_conv, lambda on: dropout_edge(edges, config.drop_edge, True, on)[0])
    return nets.Kit(make_conv, lambda _: edges)


def _attention(name: str, config: Any, stage: Stage, **options: Any) -> nn.Module:
    ours, kind = (
        config.conv_options(stage),
        {"gat": geometric.GATConv}.get(name, geometric.GATv2Conv),
    )
    sizes = (stage.in_features, ours["features"], ours["heads"])
    return kind(*sizes, dropout=ours["dropout_rate"], **options)


def _tuned_attention(name: str, config: Any, arrays: Arrays) -> nets.Kit:
    """The stock layer, with loops added once, and its linear maps where features may be sparse."""
    edges = edge_index(*nets.with_loops(arrays))

    def make_conv(stage: Stage, _: int) -> nn.Module:
        conv = _attention(name, config, stage, add_self_loops=False)
        sizes = (stage.in_features, stage.features)
        if name == "gat":
            conv.lin = nn.Identity()
            return Bound(lambda conv, f, x, e, _: conv(f(x), e), conv, Project(*sizes))
        conv.lin_l = conv.lin_r = nn.Identity()
        maps = (Project(*sizes, bias=True) for _ in range(2))
        return Bound(lambda conv, f, g, x, e, _: conv((f(x), g(x)), e), conv, *maps)

    return nets.Kit(make_conv, lambda _: edges)


def edge_index(senders: np.ndarray, receivers: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(np.stack([senders, receivers])).long()


def sparse_product(
    dtype: Any, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> nets.Product:
    entries = torch.as_tensor(np.stack([rows, columns])).to(dtype)
    index = torch_geometric.EdgeIndex(entries, sparse_size=shape, sort_order="row").fill_cache_()
    return torch.compiler.disable(lambda values, x: index.matmul(x, input_value=values))
