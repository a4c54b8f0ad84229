"""DGL as a contender: documented or tuned."""

from typing import Any

import dgl
import numpy as np
import torch
from dgl import nn as deep
from torch import nn

from harness.peers import torch_nets as nets
from harness.peers import tuned
from harness.peers.contender import Contender
from harness.peers.torch_nets import Bound, Project
from harness.peers.workloads import LR, Arrays, Workload
from zoo.configs import Stage


def build(workload: Workload, arrays: Arrays, style: str) -> Contender:
    config, is_tuned = workload.config(arrays), style == "tuned"
    name = nets.convolution_of(workload.model, config)
    x = tuned.features(arrays, sparse_product) if is_tuned else torch.from_numpy(arrays.features)
    if is_tuned and name not in ("gat", "gatv2"):
        kit = tuned.kit(name, config, arrays, sparse_product)
    else:
        kit = _stock(name, config, arrays, project_outside=is_tuned)
    net = nets.Net(config, kit)
    optimiser = torch.optim.Adam(net.parameters(), LR, foreach=is_tuned)
    return nets.contender(net, optimiser, x, arrays, dgl)


def _stock(name: str, config: Any, arrays: Arrays, project_outside: bool) -> nets.Kit:
    loops = name not in ("cheb", "sage", "gin", "nn4g") and not config.drop_edge
    ends = nets.with_loops(arrays) if loops else arrays[1:3]
    graph = dgl.graph(ends, num_nodes=len(arrays.features), idtype=torch.int32)
    graph.create_formats_()

    def make_conv(stage: Stage, layer: int) -> nn.Module:
        sizes = (stage.in_features, stage.features)
        match name:
            case "gcn" | "gps":
                conv = deep.GraphConv(*sizes)
            case "sgc":
                conv = deep.SGConv(*sizes, config.hops, cached=True)
            case "sage":
                conv = deep.SAGEConv(*sizes, "mean")
            case "gin":
                conv = deep.GINConv(nets.gin_mlp(*sizes))
            case "gat" | "gatv2":
                return _attention(name, config, stage, project_outside)
            case "cheb":
                conv = deep.ChebConv(*sizes, config.order + 1, activation=None)
                return Bound(lambda conv, x, g, _: conv(g, x, [config.lambda_max]), conv)
            case "appnp":
                conv = deep.APPNPConv(config.hops, config.alpha)
                return Bound(lambda f, conv, x, g, _: conv(g, f(x)), nn.Linear(*sizes), conv)
            case "gcnii":
                conv = deep.GCN2Conv(config.hidden, layer, config.alpha, config.theta, bias=False)
                return Bound(lambda conv, x, g, initial: conv(g, x, initial), conv)
            case "nn4g" if not stage.takes:
                return Bound(lambda f, x, *_: f(x), nn.Linear(*sizes))
            case "nn4g":
                conv = deep.GraphConv(*sizes, "none", bias=False, allow_zero_in_degree=True)
                root = nn.Linear(config.in_features, stage.features)
                return Bound(lambda conv, f, x, g, initial: conv(g, x) + f(initial), conv, root)
            case "monet":
                conv = deep.GMMConv(*sizes, 2, config.kernels)
                coordinates = nets.monet_coordinates(arrays)()
                return Bound(lambda conv, v, x, g, _: conv(g, x, v()), conv, coordinates)
        bound = Bound(lambda conv, x, g, _: conv(g, x), conv)
        return nets.GPS(config, bound) if name == "gps" else bound

    if config.drop_edge:
        drop, whole = dgl.DropEdge(config.drop_edge), graph.add_self_loop()
        return nets.Kit(make_conv, lambda on: drop(graph.clone()).add_self_loop() if on else whole)
    return nets.Kit(make_conv, lambda _: graph)


def _attention(name: str, config: Any, stage: Stage, project_outside: bool) -> nn.Module:
    ours, kind = config.conv_options(stage), deep.GATConv if name == "gat" else deep.GATv2Conv
    conv = kind(stage.in_features, ours["features"], ours["heads"], attn_drop=ours["dropout_rate"])
    sizes = (stage.in_features, stage.features)
    if not project_outside:
        return Bound(lambda conv, x, g, _: conv(g, x).flatten(1), conv)
    if name == "gat":
        conv.fc = nn.Identity()
        return Bound(lambda conv, f, x, g, _: conv(g, f(x)).flatten(1), conv, Project(*sizes))
    conv.fc_src = conv.fc_dst = nn.Identity()
    maps = (Project(*sizes, bias=True) for _ in range(2))
    return Bound(lambda conv, f, h, x, g, _: conv(g, (f(x), h(x))).flatten(1), conv, *maps)


def sparse_product(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> nets.Product:
    sizes = {"row": shape[0], "column": shape[1]}
    graph = dgl.heterograph({("column", "to", "row"): (columns, rows)}, sizes, idtype=torch.int32)
    graph.create_formats_()

    def product(values: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
        if values is None:
            return dgl.ops.copy_u_sum(graph, x)
        return dgl.ops.u_mul_e_sum(graph, x, values[:, None])

    return product
