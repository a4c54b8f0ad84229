"""The stack and the training step that the PyTorch peers share, built from the zoo's own config."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from harness.peers.contender import Contender, Run, repeated
from harness.peers.workloads import Arrays, count_weights
from zoo.configs import GCNConfig, StackConfig, Stage

Product = Callable[[Any, Any], Any]  # (a value per entry or None, dense matrix) -> matrix

_ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh, "none": nn.Identity}
_NORMS = {"none": nn.Identity, "batch": nn.BatchNorm1d, "layer": nn.LayerNorm}


class Sparse(NamedTuple):
    values: Any
    product: Product


class Kit(NamedTuple):
    """One library's way to do the graph's part. A convolution takes (x, edges, initial)."""

    make_conv: Callable[[Stage, int], nn.Module]  # (stage, layer counted from 1)
    edges: Callable[[bool], Any]  # (training) -> those of one step, after any DropEdge


class Net(nn.Module):
    def __init__(self, config: StackConfig, kit: Kit) -> None:
        super().__init__()
        self.config, self.stages, self.edges = config, config.blocks(), kit.edges
        if config.encoder_features:
            self.encoder = Project(config.in_features, config.encoder_features, bias=True)
        self.convs = nn.ModuleList(kit.make_conv(s, n) for n, s in enumerate(self.stages, 1))
        inner = (stage for stage in self.stages if not stage.is_output)
        self.norms = nn.ModuleList(_NORMS[config.norm](stage.features) for stage in inner)
        self.activation = _ACTIVATIONS[config.activation]()
        if config.head_features:
            self.head = nn.Linear(config.head_features, config.out_features)

    def forward(self, x: Any) -> Any:
        config = self.config
        edges = self.edges(self.training)
        layers: list[Any] = []  # `list[Any]()` would be a graph break under torch.compile
        h = dropout(x, config.first_dropout, self.training)
        initial = h = self.activation(self.encoder(h)) if config.encoder_features else h
        for number, stage in enumerate(self.stages):
            read = torch.cat(layers, 1) if stage.reads_all else h
            out = self.convs[number](dropout(read, stage.dropout, self.training), edges, initial)
            if stage.is_output:
                return out
            if config.pairnorm != "none":
                out = functional.normalize(out - out.mean(0))
            out = self.activation(self.norms[number](out))
            h = h + out if stage.residual else out
            layers.append(h)
        if config.jumping != "none":
            greatest = config.jumping == "max"
            h = functools.reduce(torch.maximum, layers) if greatest else torch.cat(layers, 1)
        return self.head(dropout(h, config.dropout, self.training))


class Bound(nn.Module):
    """Layers, run by `call(*layers, x, edges, initial)`."""

    def __init__(self, call: Callable, *layers: nn.Module) -> None:
        super().__init__()
        self.layers, self.call = nn.ModuleList(layers), call

    def forward(self, *arguments: Any) -> Any:
        return self.call(*self.layers, *arguments)


class Project(nn.Module):
    """A linear map of dense or sparse rows."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.kernel = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Any) -> Any:
        if not isinstance(x, Sparse):
            return functional.linear(x, self.kernel.T, self.bias)
        y = x.product(x.values, self.kernel)
        return y if self.bias is None else y + self.bias


class GPS(nn.Module):
    """The GraphGPS layer around `local`, on PyTorch's fused attention."""

    def __init__(self, config: Any, local: nn.Module) -> None:
        super().__init__()
        width, self.local, self.heads = config.hidden, local, config.heads
        self.split, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))
        self.drop, contract = nn.Dropout(config.dropout), nn.Linear(2 * width, width, bias=False)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), self.drop, contract)

    def forward(self, h: Any, *graph: Any) -> Any:
        heads = self.split(h).view(1, len(h), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        far = functional.scaled_dot_product_attention(*heads)[0].transpose(0, 1).flatten(1)
        u = self.norms[0](h + self.drop(self.local(h, *graph)))
        u = u + self.norms[1](h + self.drop(self.merge(far)))
        return self.norms[2](u + self.drop(self.feed(u)))


def convolution_of(model: str, config: StackConfig) -> str:
    return "gcn" if isinstance(config, GCNConfig) else model


def gin_mlp(inputs: int, outputs: int) -> nn.Sequential:
    first, second = (nn.Linear(width, outputs, bias=False) for width in (inputs, outputs))
    return nn.Sequential(first, nn.BatchNorm1d(outputs), nn.ReLU(), second)


def with_loops(arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Senders and receivers with a loop per node, sorted by receiver."""
    loops = np.arange(len(arrays.features), dtype=np.int32)
    senders, receivers = (np.concatenate([e, loops]) for e in (arrays.senders, arrays.receivers))
    order = np.lexsort((senders, receivers))
    return senders[order], receivers[order]


def monet_coordinates(arrays: Arrays) -> Callable[[], Any]:
    """Makes a layer's learned map of the degrees at the ends of each edge of `with_loops`."""
    senders, receivers = with_loops(arrays)
    u = torch.as_tensor(np.bincount(receivers)[np.stack([receivers, senders], 1)] ** -0.5).float()
    return lambda: Bound(lambda project: project(u).tanh(), nn.Linear(2, 2))


def contender(
    net: nn.Module,
    optimiser: Any,
    x: Any,
    arrays: Any,
    library: Any,
    graphed: bool = False,
    compile_loss: bool = False,
) -> Contender:
    config: Any = net.config
    loss_of = (_class_loss if config.decoder == "none" else _link_loss)(config, arrays)
    if compile_loss:
        loss_of = torch.compile(loss_of, dynamic=False)

    def step() -> None:
        optimiser.zero_grad()
        loss_of(net(x)).backward()
        optimiser.step()

    @torch.no_grad()
    def infer() -> None:
        net(x)

    def timed(call: Callable[[], None]) -> Run:
        once = functools.cache(lambda: _captured(call) if graphed else call)
        return in_mode(net, call is step, repeated(lambda: once()()))

    inference = timed(infer) if config.decoder == "none" else None
    return Contender(timed(step), facts(net, library), inference)


def in_mode(net: nn.Module, training: bool, run: Run) -> Run:
    def switched(count: int) -> None:
        if net.training != training:
            net.train(training)
        run(count)

    return switched


def _class_loss(_: Any, arrays: Any) -> Callable:
    train = torch.as_tensor(arrays.train).long()
    labels = torch.as_tensor(arrays.labels).long()[train]
    return lambda logits: functional.cross_entropy(logits[train], labels)


def _link_loss(config: Any, arrays: Arrays) -> Callable:
    """Against one drawn pair each. Unlike the zoo, it does not look for links among those."""
    ends = np.stack([arrays.senders, arrays.receivers])
    links = torch.as_tensor(ends[:, ends[0] < ends[1]]).long()
    wanted = torch.tensor([1.0, 0.0]).repeat_interleave(links.shape[1])

    def loss_of(z: Any) -> Any:
        penalty = 0
        if config.variational:
            mean, log_deviation = z.chunk(2, 1)
            deviation = (log_deviation := log_deviation.clamp(max=10)).exp()
            penalty = (mean**2 + deviation**2 - 1 - 2 * log_deviation).sum() / (2 * len(z) ** 2)
            z = mean + deviation * torch.randn_like(mean)
        first, second = torch.cat([links, torch.randint_like(links, len(z))], 1)
        logits = (z.index_select(0, first) * z.index_select(0, second)).sum(1)
        return functional.binary_cross_entropy_with_logits(logits, wanted) + penalty

    return loss_of


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """The whole step as one CUDA graph. PyTorch asks for a warm-up on a stream of its own."""
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()  # for both, so that autograd and cuBLAS need no new state
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        step()
    return graph.replay


def facts(net: nn.Module, library: Any) -> dict:
    size = count_weights({name: weight.numel() for name, weight in net.named_parameters()})
    versions = {module.__name__: module.__version__ for module in (library, torch)}
    return {"parameters": size, "versions": versions}


def dropout(x: Any, rate: float, training: bool) -> Any:
    if not (rate and training):
        return x
    if isinstance(x, Sparse):
        return Sparse(dropout(x.values, rate, training), x.product)
    return functional.dropout(x, rate)
