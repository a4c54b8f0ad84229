"""What is timed. Every contender builds the same network from the same description."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from zoo.configs import CONFIGS

DROPOUT, LR = 0.5, 0.01
NEGATIVES, MARGIN, RANKED = 64, 9.0, 512  # for each query; γ; test triples to rank
FANOUT, SAMPLED_TARGETS = [10, 25], 50_000  # the most in an epoch
AGAINST_ALL = ("complex", "distmult")  # the others train against negatives
WITH_EDGES = ("gine", "mpnn")
NO_PEER = ("mpnn", "dcnn")  # on nodes
_BIAS = re.compile(r"(bias(_[ih]h)?|shift)$")
METAPATHS = {
    "imdb": "movie-director-movie,movie-actor-movie",
    "hgb_acm": "paper-author-paper,paper-subject-paper",
}

# Beside each config's defaults. What is switched off is what the peers' stock layers lack.
_SETTINGS: dict[str, dict[str, Any]] = {
    "sgc": {"dropout": 0},
    "gae": {"dropout": 0},
    "vgae": {"dropout": 0},
    "appnp": {"adjacency_dropout": 0},
    "gat": {"value_dropout": 0},
    "gps": {"walk_steps": 0},
    "rgcn": {"encoder": True, "head": True},
    "hgt": {"dropout": 0, "typed_norm": False},
}

_ON_GRAPHS: dict[str, dict[str, Any]] = {
    "gin": {"readout": "sum", "readout_layers": "all", "head_dropout": DROPOUT},
    "gine": {"readout": "sum", "head_dropout": DROPOUT},
    "mpnn": {"form": "gilmer", "aggregator": "sum", "activation": "none", "readout": "gated"},
    "diffpool": {},
    "topk": {},
}

# Nodes, directed edges, dense features and classes; as in ogbn-arxiv, and in ogbn-products.
GENERATED: dict[str, tuple[Any, ...]] = {
    "hubs": (30_000, 400_000, 64, 10, 1.1),  # its largest hub meets 8,700 nodes
    "small": (16_934, 230_000, 128, 40),
    "mid": (20_000, 90_000, 128, 40),
    "big": (169_343, 2_300_000, 128, 40),
    "tenth": (244_903, 12_371_828, 100, 47),
    "products": (2_449_029, 123_718_280, 100, 47),
}


class Workload(NamedTuple):
    model: str
    data: str
    hidden: int
    layers: int
    batch_size: int = 0  # graphs, queries or targets
    family: str = "nodes"  # or another key of ARRAYS

    @property
    def name(self) -> str:
        last = self.family if self.family in ("ranking", "sampling") else self.batch_size
        return ".".join(map(str, filter(None, (self.model, self.data, self.hidden, last))))

    @property
    def aliases(self) -> set[str]:
        """The names that select this workload in `--only`."""
        return {self.model, self.data, f"{self.model}.{self.data}", self.name, self.family}

    def typed_config(self, arrays: "TypedArrays") -> Any:
        """HAN's relations are its metapaths."""
        kind: Any = CONFIGS[self.model]
        settings = {"hidden": self.hidden, "layers": self.layers, "dropout": DROPOUT}
        settings |= {"node_types": len(arrays.shapes), "relations": len(arrays.ends)}
        settings |= {"in_features": sum(n or count for count, n in arrays.shapes)}
        return kind(
            **settings | _SETTINGS.get(self.model, {}), out_features=arrays.labels.max() + 1
        )

    def config(self, arrays: "Arrays") -> Any:
        kind: Any = CONFIGS[self.model]
        settings = {"hidden": self.hidden, "layers": self.layers, "dropout": DROPOUT}
        settings |= {"in_features": arrays.features.shape[1], "out_features": arrays.outputs}
        if self.family == "links":
            del settings["out_features"]
        if self.family != "batched":
            settings |= {"input_dropout": 0} if self.batch_size else {}
            return kind(**settings | _SETTINGS.get(self.model, {}))
        settings |= {"dropout": 0, "edge_features": arrays.edges.shape[1]}
        if self.model == "diffpool":
            settings["largest_graph"] = arrays.sizes[0].max()
        return kind(**settings | _ON_GRAPHS[self.model])


# The width and the layers, on each graph.
_SIZES = {
    "mlp": {"cora": (64, 2), "mid": (128, 3)},
    "mpnn": {"cora": (32, 2), "mid": (64, 2)},
    "gcn": {"cora": (16, 2), "mid": (128, 3), "small": (256, 3), "big": (256, 3)},
    "cheb": {"cora": (16, 2), "mid": (128, 3)},
    "sgc": {"cora": (64, 1), "mid": (128, 1)},
    "appnp": {"cora": (64, 1), "mid": (128, 1)},
    "gcnii": {"cora": (64, 16), "mid": (128, 8)},
    "sage": {"cora": (64, 2), "mid": (128, 3), "big": (256, 3)},
    "gat": {"cora": (64, 2), "mid": (128, 3), "small": (128, 2), "big": (128, 2)},
    "gatv2": {"cora": (64, 2), "mid": (128, 3)},
    "gin": {"cora": (64, 2), "mid": (128, 3), "big": (128, 2)},
    "nn4g": {"cora": (32, 3), "mid": (128, 3)},
    "dcnn": {"cora": (64, 1), "mid": (128, 1)},
    "monet": {"cora": (16, 2), "mid": (128, 3)},
    "gps": {"cora": (64, 2), "amazon_photo": (64, 1)},
    "resgcn": {"cora": (64, 8), "mid": (128, 4)},
    "jknet": {"cora": (64, 8), "mid": (128, 4)},
    "dropedge": {"cora": (16, 2), "mid": (128, 3)},
    "pairnorm": {"cora": (16, 2), "mid": (128, 3)},
}
_RELATIONAL = {"imdb": 2, "hgb_dblp": 3}  # layers
WORKLOADS = [
    Workload(model, data, *sizes[data])
    for data in ("cora", "mid", "amazon_photo", "small", "big")
    for model, sizes in _SIZES.items()
    if data in sizes
]
# Other widths and graphs. GAT's eight heads make its odd width 104.
WORKLOADS += [
    Workload(model, "amazon_photo", width + -width % 8 * (model == "gat"), 2)
    for model in ("gcn", "gat")
    for width in (16, 64, 100, 256)
]
WORKLOADS += [
    Workload(model, data, 64, 3)
    for data, third in {
        "pubmed": "sage",
        "minesweeper": "gin",
        "tolokers": "sage",
        "hubs": "gin",
    }.items()
    for model in ("gcn", "gat", third)
]
WORKLOADS += [
    Workload(model, data, 32, 2, 0, "links")
    for data in ("cora", "pubmed")
    for model in ("gae", "vgae")
]
WORKLOADS += [
    Workload(model, data, 64, layers, batch_size, "batched")
    for data in ("nci1", "tox21")
    for model, layers in {"gin": 4, "gine": 4, "mpnn": 1, "diffpool": 3, "topk": 3}.items()
    for batch_size in (32, 128)
]
WORKLOADS += [
    Workload(model, data, 64, layers, 0, "typed")
    for model, sizes in {
        "rgcn": _RELATIONAL,
        "hgt": _RELATIONAL,
        "han": dict.fromkeys(METAPATHS, 1),
    }.items()
    for data, layers in sizes.items()
]
WORKLOADS += [
    Workload(model, data, 128, 0, 512 * (family == "triples"), family)
    for family in ("triples", "ranking")
    for data in ("umls", "fb15k-237")
    for model in ("transe", "rotate", *AGAINST_ALL)
]
WORKLOADS += [
    Workload("sage", data, 256, 2, 1024, family)
    for family in ("sampling", "sampled")
    for data in ("pubmed", "amazon_photo", "big", "products")
]
WORKLOADS.append(Workload("gat", "big", 128, 2, 1024, "sampled"))


class Arrays(NamedTuple):
    features: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    edges: np.ndarray = np.zeros((0, 0))  # features
    sizes: np.ndarray = np.zeros((2, 0))  # the nodes, and the edges, of each of many graphs

    @property
    def outputs(self) -> int:
        """Labels are classes, or a column of flags for each task."""
        return self.labels.max() + 1 if self.labels.ndim == 1 else self.labels.shape[1]


class TypedArrays(NamedTuple):
    """A typed graph whose first type has the labels."""

    features: np.ndarray  # all the tables, flat
    shapes: np.ndarray  # of each table
    ends: np.ndarray  # the two types of each relation
    senders: np.ndarray
    receivers: np.ndarray
    relations: np.ndarray
    labels: np.ndarray
    train: np.ndarray

    def tables(self) -> list[np.ndarray]:
        parts = np.split(self.features, self.shapes.prod(1).cumsum()[:-1])
        return list(map(np.reshape, parts, self.shapes))

    def edges(self, relation: int) -> np.ndarray:
        """Senders and receivers within their types, sorted by receiver."""
        starts = np.cumsum([0, *self.shapes[:, 0]], dtype=np.int32)[self.ends[relation], None]
        return np.stack([self.senders, self.receivers])[:, self.relations == relation] - starts

    def looped_edges(self, relation: int) -> np.ndarray:
        edges, loops = self.edges(relation), np.tile(np.arange(self.shapes[0, 0]), (2, 1))
        return np.hstack([edges[:, edges[0] != edges[1]], loops])


class TripleArrays(NamedTuple):
    triples: np.ndarray  # heads, tails and relations
    train: np.ndarray
    test: np.ndarray

    @property
    def counts(self) -> tuple[int, int]:
        """Of entities and of relations."""
        return int(self.triples[:, :2].max()) + 1, int(self.triples[:, 2].max()) + 1


ARRAYS: dict[str, Any] = {
    "nodes": Arrays,
    "links": Arrays,
    "batched": Arrays,
    "sampled": Arrays,
    "sampling": Arrays,
    "typed": TypedArrays,
    "triples": TripleArrays,
    "ranking": TripleArrays,
}


def generate(
    n_nodes: int, n_edges: int, width: int, classes: int, power: float = 0.6
) -> tuple[np.ndarray, ...]:
    """Features, edges and labels. Degrees follow a power law; node numbers give no locality."""
    random = np.random.default_rng(0)
    pull = random.permutation(np.arange(1, n_nodes + 1) ** -power)
    edges = random.choice(n_nodes, (n_edges // 2, 2), p=pull / pull.sum())
    features = random.standard_normal((n_nodes, width), np.float32)
    # Labels that can be learned: on noise, units die, which would flatter kernels that skip zeros.
    votes = features @ random.standard_normal((width, classes), np.float32)
    links = scipy.sparse.coo_array((np.ones(len(edges), np.float32), edges.T), (n_nodes,) * 2)
    return features, edges, (votes + links @ votes + links.T @ votes).argmax(1)


def count_weights(sizes: Mapping[str, int]) -> int:
    """Without biases, since libraries differ in whether they keep one that a norm cancels."""
    return sum(size for name, size in sizes.items() if not _BIAS.search(name))
