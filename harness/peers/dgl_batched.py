"""DGL on batches of graphs, with its own loader and layers. It has no top-k or DiffPool layer."""

from collections.abc import Iterator
from typing import Any

import dgl
import torch
from dgl import nn as deep
from torch import nn

from harness.peers import batched_nets as nets
from harness.peers.contender import Contender
from harness.peers.torch_nets import Bound
from harness.peers.workloads import LR, WITH_EDGES, Arrays, Workload


def build(workload: Workload, arrays: Arrays, _: str) -> Contender:
    pairs = []
    for x, ends, edges, label in nets.each_graph(arrays):
        graph = dgl.graph(tuple(ends), num_nodes=len(x))
        graph.ndata["x"] = x
        graph.edata.update({"e": edges} if workload.model in WITH_EDGES else {})
        pairs.append((graph, label))
    loader = dgl.dataloading.GraphDataLoader(pairs, batch_size=workload.batch_size, shuffle=True)

    def epoch() -> Iterator[tuple[Any, ...]]:
        return ((graphs.ndata["x"], graphs, labels) for graphs, labels in loader)

    net = nets.NETS[workload.model](workload.config(arrays), _DGL())
    return nets.contender(net, torch.optim.Adam(net.parameters(), LR, foreach=True), epoch, dgl)


class _DGL(nets.Library):
    def gin(self, mlp: nn.Module) -> nn.Module:
        return Bound(lambda conv, x, g: conv(g, x), deep.GINConv(mlp))

    def gine(self, mlp: nn.Module, edge_features: int, width: int) -> nn.Module:
        layers = deep.GINEConv(mlp), nn.Linear(edge_features, width)
        return Bound(lambda conv, embed, x, g: conv(g, x, embed(g.edata["e"])), *layers)

    def coded_sums(self, x: Any, graphs: Any) -> Any:
        codes = nn.functional.pad(graphs.edata["e"], (0, 1), value=1)
        return dgl.ops.u_mul_e_sum(graphs, x[:, None], codes[..., None])

    def sage(self, inputs: int, outputs: int) -> nn.Module:
        return Bound(lambda conv, x, g: conv(g, x), deep.SAGEConv(inputs, outputs, "mean"))

    def top_k(self, inputs: int, outputs: int, ratio: float) -> nn.Module:
        """Dropped nodes are masked, so that no smaller graph has to be built."""

        def call(root: Any, neighbours: Any, scorer: Any, x: Any, g: Any) -> tuple[Any, ...]:
            owners, places = _places(g)
            left = g.ndata.get("left", torch.ones(len(x), dtype=torch.bool))
            x = (root(x) + neighbours(dgl.ops.copy_u_sum(g, x))).relu()
            scores = (scorer(x)[:, 0] / scorer.weight.norm()).tanh()
            order = (5 * owners - scores.detach().double().where(left, -2)).argsort()
            counts = (ratio * self.readout(left.float(), g, "sum")).ceil()
            g.ndata["left"] = left = torch.empty_like(left).index_put_(
                (order,), places < counts[owners]
            )
            x = x * (scores * left)[:, None]
            highest = self.readout(x.where(left[:, None], -torch.inf), g, "max")
            return x, g, torch.cat([highest, self.readout(x, g, "sum") / counts[:, None]], 1)

        maps = (nn.Linear(inputs, outputs, bias) for bias in (True, False))
        return Bound(call, *maps, nn.Linear(outputs, 1, bias=False))

    def dense_sage(self, inputs: int, outputs: int) -> nn.Module:
        def call(root: Any, neighbours: Any, x: Any, adjacency: Any) -> Any:
            return root(x) + neighbours(adjacency @ x / adjacency.sum(2, keepdim=True).clamp(min=1))

        return Bound(call, *(nn.Linear(inputs, outputs, bias) for bias in (True, False)))

    def readout(self, x: Any, graphs: Any, how: str) -> Any:
        return dgl.ops.segment_reduce(graphs.batch_num_nodes(), x, how)

    def padded(self, graphs: Any, *features: Any) -> tuple[Any, ...]:
        (owners, places), (senders, receivers) = _places(graphs), graphs.edges()
        shape = (graphs.batch_size, int(places.max()) + 1)
        adjacency = torch.zeros(*shape, shape[1])
        adjacency[owners[senders], places[receivers], places[senders]] = 1
        rows = (torch.ones(len(owners), 1), *features)
        return adjacency, *(
            x.new_zeros(*shape, x.shape[1]).index_put_((owners, places), x) for x in rows
        )

    def diff_pool(self, z: Any, adjacency: Any, logits: Any, mask: Any) -> tuple[Any, Any, Any]:
        logarithms = logits.log_softmax(2)
        s = logarithms.exp() if mask is None else logarithms.exp() * mask
        link = (adjacency - s @ s.mT).norm() / adjacency.numel()
        return s.mT @ z, s.mT @ adjacency @ s, link - (s * logarithms).sum(2).mean()


def _places(graphs: Any) -> tuple[Any, Any]:
    """Each node's graph, and its number there."""
    sizes = graphs.batch_num_nodes()
    owners = torch.repeat_interleave(sizes)
    return owners, torch.arange(len(owners)) - (sizes.cumsum(0) - sizes)[owners]
