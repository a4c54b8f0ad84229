"""DGL on sampled batches: its loader, alone or with a worker process, or GraphBolt."""

from collections.abc import Callable, Iterator
from typing import Any

import dgl
import numpy as np
import torch
from dgl import graphbolt
from dgl import nn as deep
from torch import nn
from torch.nn import functional

from harness.peers import torch_nets as nets
from harness.peers.contender import Contender
from harness.peers.workloads import FANOUT, LR, Arrays, Workload

Epoch = Callable[[], Iterator[tuple[Any, Any, Any]]]  # input nodes, targets and blocks


def build(workload: Workload, arrays: Arrays, style: str) -> Contender:
    starts = arrays.receivers.searchsorted(np.arange(len(arrays.features) + 1, dtype=np.int32))
    x, labels = torch.from_numpy(arrays.features), torch.from_numpy(arrays.labels).long()
    graph = tuple(torch.from_numpy(each).int() for each in (starts, arrays.senders, arrays.train))
    trains, size = workload.family == "sampled", workload.batch_size
    if style == "graphbolt":
        epoch = _graphbolt(graph, size, trains)
    else:
        epoch = _loader(graph, size, workers=2 * (style == "workers"))
    net = _Net(workload.model, workload.config(arrays))
    optimiser = torch.optim.Adam(net.parameters(), LR, foreach=True)

    def run(count: int) -> None:
        for sources, targets, blocks in (batch for _ in range(count) for batch in epoch()):
            if trains:
                optimiser.zero_grad()
                logits = net(blocks, x.index_select(0, sources))
                functional.cross_entropy(logits, labels[targets]).backward()
                optimiser.step()

    return Contender(run, nets.facts(net, dgl))


def _loader(arrays: Any, size: int, workers: int) -> Epoch:
    # With 32-bit numbers, its fused sampler gives blocks whose edges are out of range.
    starts, senders, targets = (each.long() for each in arrays)
    graph = dgl.graph(("csc", (starts, senders, senders[:0]))).formats("csc")
    sampler = dgl.dataloading.NeighborSampler(FANOUT[::-1])  # it lists the input side first
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": bool(workers)}
    return dgl.dataloading.DataLoader(graph, targets, sampler, batch_size=size, **options).__iter__


def _graphbolt(arrays: Any, size: int, wants_blocks: bool) -> Epoch:
    starts, senders, targets = arrays
    items = graphbolt.ItemSampler(graphbolt.ItemSet(targets, "seed_nodes"), size, shuffle=True)
    graph = graphbolt.fused_csc_sampling_graph(starts, senders)
    loader = graphbolt.DataLoader(items.sample_neighbor(graph, FANOUT[::-1]))
    return lambda: ((b.input_nodes, b.seed_nodes, wants_blocks and b.blocks) for b in loader)


class _Net(nn.Module):
    def __init__(self, model: str, config: Any) -> None:
        super().__init__()
        self.stages, self.convs = config.blocks(), nn.ModuleList()
        self.activation = getattr(functional, config.activation)
        for stage in self.stages:
            if model == "sage":
                self.convs.append(deep.SAGEConv(stage.in_features, stage.features, "mean"))
            else:
                ours = config.conv_options(stage)
                sizes = (stage.in_features, ours["features"], ours["heads"])
                options = {"attn_drop": ours["dropout_rate"], "allow_zero_in_degree": True}
                self.convs.append(deep.GATConv(*sizes, **options))

    def forward(self, blocks: Any, h: Any) -> Any:
        for stage, conv, block in zip(self.stages, self.convs, blocks, strict=True):
            h = conv(block, nets.dropout(h, stage.dropout, self.training)).flatten(1)
            h = h if stage.is_output else self.activation(h)
        return h
