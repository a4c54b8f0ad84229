"""`pyg_script.py MODEL SEEDS FOLDER`: our recipes for Cora, in the style of PyG's manual."""

import sys
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy, dropout, elu
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GATConv, GCNConv, SGConv
from torch_geometric.transforms import NormalizeFeatures


class TwoLayers(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module, activation: Any, rate: float) -> None:
        super().__init__()
        self.first, self.second, self.activation, self.rate = first, second, activation, rate

    def forward(self, x: Any, edges: Any) -> Any:
        x = self.activation(self.first(dropout(x, self.rate, self.training), edges))
        return self.second(dropout(x, self.rate, self.training), edges)


def network(model: str, inputs: int, outputs: int) -> nn.Module:
    if model == "gcn":
        return TwoLayers(GCNConv(inputs, 16), GCNConv(16, outputs), torch.relu, 0.5)
    if model == "gat":
        layers = GATConv(inputs, 8, 8, dropout=0.6), GATConv(64, outputs, dropout=0.6)
        return TwoLayers(*layers, elu, 0.6)
    return SGConv(inputs, outputs, 2, cached=True)


# The most epochs, the patience, the learning rate and the weight decay.
RECIPES = {
    "gcn": (200, 200, 0.01, 5e-4),
    "gat": (1000, 100, 0.005, 5e-4),
    "sgc": (100, 100, 0.2, 1.3e-5),
}


def train(model: str, seed: int, data: Any) -> float:
    torch.manual_seed(seed)
    epochs, patience, lr, decay = RECIPES[model]
    net = network(model, data.num_features, int(data.y.max()) + 1)
    optimiser = torch.optim.Adam(net.parameters(), lr, weight_decay=decay)
    lowest, best_epoch, score = torch.inf, 0, 0.0
    for epoch in range(epochs):
        optimiser.zero_grad()
        logits = net.train()(data.x, data.edge_index)
        cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
        with torch.no_grad():
            logits = net.eval()(data.x, data.edge_index)
        if (loss := cross_entropy(logits[data.val_mask], data.y[data.val_mask])) < lowest:
            lowest, best_epoch = loss, epoch
            score = float((logits.argmax(1) == data.y)[data.test_mask].float().mean())
        if epoch - best_epoch >= patience:
            break
    return score


if __name__ == "__main__":
    model, seeds, folder = sys.argv[1:]
    cora = Planetoid(folder, "Cora", transform=NormalizeFeatures())[0]
    print([train(model, seed, cora) for seed in range(int(seeds))])
