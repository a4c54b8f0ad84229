"""Each convolution as fast as we could make it in PyTorch, around a library's sparse product.

Formats and normalisation are cached, input features may be sparse, and edges are crossed on the
narrower side of a linear map.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from harness.peers import torch_nets as nets
from harness.peers.torch_nets import Bound, Product, Project, Sparse
from harness.peers.workloads import Arrays
from zoo.configs import Stage

MakeProduct = Callable[[np.ndarray, np.ndarray, tuple[int, int]], Product]  # (rows, columns, shape)


def features(arrays: Arrays, make_product: MakeProduct) -> Any:
    return compress(arrays.features, make_product)


def compress(x: np.ndarray, make_product: MakeProduct) -> Any:
    if np.count_nonzero(x) > 0.15 * x.size:
        return torch.as_tensor(x)
    rows, columns = np.nonzero(x)
    return Sparse(torch.as_tensor(x[rows, columns]), make_product(rows, columns, x.shape))


def kit(name: str, config: Any, arrays: Arrays, make_product: MakeProduct) -> nets.Kit:
    """Its edges are the values of the matrix that `product` multiplies by."""
    n_nodes, loops = len(arrays.features), name not in ("sage", "cheb", "nn4g")
    senders, receivers = nets.with_loops(arrays) if loops else arrays[1:3]
    product = make_product(receivers, senders, (n_nodes, n_nodes))
    degree = np.bincount(receivers, minlength=n_nodes).astype(np.float32)
    mean = torch.as_tensor(1 / degree[receivers])
    symmetric = (mean / torch.as_tensor(degree[senders])).sqrt()
    values = {"gin": None, "nn4g": None, "sage": mean, "cheb": -symmetric}.get(name, symmetric)

    def make_conv(stage: Stage, layer: int) -> nn.Module:
        if name == "monet":
            return _MoNet(config, stage, product, nets.monet_coordinates(arrays)())
        if name == "gcnii":
            return _gcnii(config, layer, product)
        special = {"cheb": _cheb, "sgc": _sgc, "appnp": _appnp}.get(name)
        conv = special(config, stage, product) if special else _OneHop(name, config, stage, product)
        return nets.GPS(config, conv) if name == "gps" else conv

    if config.drop_edge:
        dropped = _drop_edge(config.drop_edge, senders, receivers)
        return nets.Kit(make_conv, lambda training: dropped() if training else values)
    return nets.Kit(make_conv, lambda _: values)


class _OneHop(nn.Module):
    """GCN, GraphSAGE, GIN, NN4G or the MLP."""

    def __init__(self, name: str, config: Any, stage: Stage, product: Product) -> None:
        super().__init__()
        inputs, outputs = stage.in_features, stage.features
        self.name, self.product, self.narrows = name, product, inputs > outputs
        self.mixes = name not in ("mlp", "nn4g") or bool(stage.takes)
        self.project = Project(inputs, outputs)
        own = {"sage": inputs, "nn4g": config.in_features * self.mixes}.get(name)
        self.root = Project(own, outputs) if own else None
        self.rest = nets.gin_mlp(inputs, outputs)[1:] if name == "gin" else nn.Identity()
        self.bias = nn.Parameter(torch.zeros(outputs)) if stage.use_bias and name != "gps" else None

    def forward(self, x: Any, values: Any, initial: Any) -> Any:
        if not self.mixes:
            h = self.project(x)
        elif self.narrows or isinstance(x, Sparse):
            h = self.product(values, self.project(x))
        else:
            h = self.project(self.product(values, x))
        if self.root is not None:
            h = h + self.root(x if self.name == "sage" else initial)
        return self.rest(h if self.bias is None else h + self.bias)


class _MoNet(nn.Module):
    def __init__(self, config: Any, stage: Stage, product: Product, coordinates: nn.Module) -> None:
        super().__init__()
        self.product, self.coordinates = product, coordinates
        sizes = (stage.in_features, stage.features)
        self.maps = nn.ModuleList(Project(*sizes) for _ in range(config.kernels))
        self.centres = nn.Parameter(0.1 * torch.randn(config.kernels, 2, 1))
        self.sharpness = nn.Parameter(torch.ones(config.kernels, 2, 1))
        self.bias = nn.Parameter(torch.zeros(stage.features))

    def forward(self, x: Any, *_: Any) -> Any:
        gaps = (self.coordinates().T.contiguous() - self.centres) * self.sharpness
        pairs = zip((-0.5 * gaps.square().sum(1)).exp(), self.maps, strict=True)
        return sum((self.product(weights, project(x)) for weights, project in pairs), self.bias)


def _cheb(config: Any, stage: Stage, product: Product) -> nn.Module:
    def call(maps: Any, x: Any, values: Any, _: Any) -> Any:  # Clenshaw's recurrence
        current, previous = maps[-1](x), None
        for order in reversed(range(config.order)):
            term = maps[order](x) if previous is None else maps[order](x) - previous
            current, previous = term.add(product(values, current), alpha=2 if order else 1), current
        return current

    sizes = (stage.in_features, stage.features)
    return Bound(call, nn.ModuleList(Project(*sizes, not k) for k in range(config.order + 1)))


def _sgc(config: Any, stage: Stage, product: Product) -> nn.Module:
    smoothed: list[Any] = []

    def spread(h: Any, values: Any) -> Any:
        for _ in range(config.hops):
            h = product(values, h)
        return h

    def call(project: Any, x: Any, values: Any, _: Any) -> Any:
        if isinstance(x, Sparse):
            return spread(x.product(x.values, project.kernel), values) + project.bias
        if not smoothed:
            smoothed.append(spread(x, values))
        return project(smoothed[0])

    return Bound(call, Project(stage.in_features, stage.features, bias=True))


def _appnp(config: Any, stage: Stage, product: Product) -> nn.Module:
    def call(project: Any, x: Any, values: Any, _: Any) -> Any:
        z = guesses = project(x)
        teleport, values = config.alpha * guesses, (1 - config.alpha) * values
        for _ in range(config.hops):
            z = product(values, z) + teleport
        return z

    return Bound(call, Project(stage.in_features, stage.features, bias=True))


def _gcnii(config: Any, layer: int, product: Product) -> nn.Module:
    beta, identity = math.log(config.theta / layer + 1), torch.eye(config.hidden)

    def call(project: Any, x: Any, values: Any, initial: Any) -> Any:
        support = product((1 - config.alpha) * values, x).add(initial, alpha=config.alpha)
        return support @ identity.lerp(project.kernel, beta)

    return Bound(call, Project(config.hidden, config.hidden))


def _drop_edge(rate: float, senders: np.ndarray, receivers: np.ndarray) -> Callable[[], Any]:
    """Weights of 0 in the cached matrix, which is faster than building a smaller one."""
    _, pairs = np.unique(np.sort([senders, receivers], 0), axis=1, return_inverse=True)
    pairs, sent, received = (torch.as_tensor(a.ravel()).long() for a in (pairs, senders, receivers))
    loops, draws = sent == received, torch.empty(int(pairs.max()) + 1)
    zeros = torch.zeros(int(receivers.max()) + 1)

    def values() -> Any:
        kept = ((draws.uniform_() >= rate).index_select(0, pairs) | loops).float()
        scale = zeros.index_add(0, received, kept).rsqrt()
        return kept * scale.index_select(0, sent) * scale.index_select(0, received)

    return values
