"""PyTorch Geometric on batches of graphs, with its own loader and layers."""

from collections.abc import Iterator
from typing import Any

import torch
import torch_geometric
from torch import nn
from torch_geometric import nn as geometric
from torch_geometric import utils
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from harness.peers import batched_nets as nets
from harness.peers.contender import Contender
from harness.peers.torch_nets import Bound
from harness.peers.workloads import LR, WITH_EDGES, Arrays, Workload


def build(workload: Workload, arrays: Arrays, style: str) -> Contender:
    """Tuned, it has fused Adam, and sums neighbours by a sparse product where a layer can."""
    graphs = [
        Data(x, ends, edges if workload.model in WITH_EDGES else None, label[None])
        for x, ends, edges, label in nets.each_graph(arrays)
    ]
    loader, tuned = DataLoader(graphs, workload.batch_size, shuffle=True), style == "tuned"
    device = torch.empty(0).device  # older get_default_device() ignores `with torch.device`

    def epoch() -> Iterator[tuple[Any, ...]]:
        for batch in loader:
            batch = batch.to(device, non_blocking=True)
            batch.edges = batch.edge_index
            if tuned and workload.model in ("gin", "diffpool"):
                known = {"sparse_size": (len(batch.x),) * 2, "is_undirected": True}
                batch.edges = torch_geometric.EdgeIndex(batch.edges, sort_order="col", **known)
            yield batch.x, batch, batch.y

    net = nets.NETS[workload.model](workload.config(arrays), _PyG())
    optimiser = torch.optim.Adam(net.parameters(), LR, fused=tuned)
    return nets.contender(net, optimiser, epoch, torch_geometric)


class _PyG(nets.Library):
    def gin(self, mlp: nn.Module) -> nn.Module:
        return Bound(lambda conv, x, g: conv(x, g.edges), geometric.GINConv(mlp))

    def gine(self, mlp: nn.Module, edge_features: int, width: int) -> nn.Module:
        conv = geometric.GINEConv(mlp, edge_dim=edge_features)
        return Bound(lambda conv, x, g: conv(x, g.edges, g.edge_attr), conv)

    def sage(self, inputs: int, outputs: int) -> nn.Module:
        return Bound(lambda conv, x, g: conv(x, g.edges), geometric.SAGEConv(inputs, outputs))

    def top_k(self, inputs: int, outputs: int, ratio: float) -> nn.Module:
        def call(conv: Any, pool: Any, x: Any, g: Any) -> tuple[Any, ...]:
            x, g.edges, _, g.batch, *_ = pool(conv(x, g.edges).relu(), g.edges, None, g.batch)
            return x, g, torch.cat([self.readout(x, g, how) for how in ("max", "mean")], 1)

        return Bound(
            call, geometric.GraphConv(inputs, outputs), geometric.TopKPooling(outputs, ratio)
        )

    def dense_sage(self, inputs: int, outputs: int) -> nn.Module:
        return geometric.DenseSAGEConv(inputs, outputs)

    def coded_sums(self, x: Any, graphs: Any) -> Any:
        (senders, receivers), codes = (
            graphs.edges,
            nn.functional.pad(graphs.edge_attr, (0, 1), value=1),
        )
        return utils.scatter(
            x.index_select(0, senders)[:, None] * codes[..., None], receivers, 0, len(x)
        )

    def readout(self, x: Any, graphs: Any, how: str) -> Any:
        return utils.scatter(x, graphs.batch, 0, graphs.num_graphs, how)

    def padded(self, graphs: Any, *features: Any) -> tuple[Any, ...]:
        dense, masks = zip(*(utils.to_dense_batch(x, graphs.batch) for x in features), strict=True)
        return utils.to_dense_adj(graphs.edge_index, graphs.batch), masks[0], *dense

    def diff_pool(self, z: Any, adjacency: Any, logits: Any, mask: Any) -> tuple[Any, Any, Any]:
        x, adjacency, link, entropy = geometric.dense_diff_pool(z, adjacency, logits, mask)
        return x, adjacency, link + entropy
