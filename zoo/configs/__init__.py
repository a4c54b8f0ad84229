"""What each model is, apart from any framework. `CONFIGS` is the registry of names."""

import dataclasses
import math
from typing import ClassVar, Literal

from zoo.configs.stack import (
    Activation,
    Decoder,
    Jumping,
    Norm,
    PairNormMode,
    ReadoutChoice,
    ReadoutLayers,
    StackConfig,
    Stage,
)
from zoo.configs.stack import GraphOutput as GraphOutput
from zoo.configs.stack import JumpingMode as JumpingMode
from zoo.configs.stack import Output as Output
from zoo.configs.stack import PairOutput as PairOutput
from zoo.configs.stack import Pairs as Pairs
from zoo.configs.stack import ReadoutMode as ReadoutMode
from zoo.configs.triples import (
    ComplExConfig,
    DistMultConfig,
    RotatEConfig,
    TransEConfig,
    TripleConfig,
)
from zoo.configs.typed import HANConfig, HGTConfig, RGCNConfig
from zoo.errors import InputError
from zoo.settings import Amount, Count, Rate, Settings, Share, Size

FRAMEWORKS = ("linen", "equinox")

SageAggregator = Literal["mean", "sum", "gcn", "max", "lstm"]
DCNNForm = Literal["diffusion", "distance"]
MoNetAggregator = Literal["sum", "mean"]

_SEVERAL_HOPS = "each of its layers looks several edges away"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preprocessing(Settings):
    """What is done to the features before a model sees them."""

    normalise_rows: bool = False  # divide each node's features by the sum of their magnitudes


@dataclasses.dataclass(frozen=True, kw_only=True)
class MLPConfig(StackConfig):
    """Multilayer perceptron: the baseline that ignores the edges."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MPNNConfig(StackConfig):
    """Message passing with learned messages and updates (Gilmer et al. 2017)."""

    encoder: bool = True  # so that messages are never as wide as the input
    head: bool = True
    aggregator: Literal["sum", "mean", "max"] = "mean"
    form: Literal["general", "gilmer"] = "general"  # "gilmer": edge matrices and a GRU
    steps: Count = 3  # that each of Gilmer's layers takes with the same weights
    edge_hidden: Size = 0  # the width of a ReLU layer on the way from an edge to its matrix

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.form != "gilmer":
            return
        if self.aggregator != "sum" or not self.head_features:
            raise InputError("form=gilmer needs aggregator=sum and head=true.")
        if not self.encoder_features and self.in_features > self.hidden:
            raise InputError(
                f"form=gilmer pads its {self.in_features} input features to hidden "
                f"({self.hidden}). Make that wider, or set encoder=true."
            )

    @property
    def sums(self) -> bool:  # type: ignore[override]
        return self.aggregator == "sum"

    @property
    def sampling_obstacle(self) -> str:
        return _SEVERAL_HOPS if self.form == "gilmer" else super().sampling_obstacle


@dataclasses.dataclass(frozen=True, kw_only=True)
class GCNConfig(StackConfig):
    """Graph convolutional network (Kipf and Welling 2017)."""

    sums = True

    hidden: Count = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChebConfig(StackConfig):
    """ChebNet: Chebyshev polynomials of the Laplacian (Defferrard et al. 2016)."""

    sampling_obstacle = _SEVERAL_HOPS

    hidden: Count = 16
    order: Count = 2  # the highest power, so there is one term more
    lambda_max: Amount = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.lambda_max:
            raise InputError("lambda_max must be above 0.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SGCConfig(StackConfig):
    """Simplified graph convolution: a linear model of smoothed features (Wu et al. 2019)."""

    depth_setting: ClassVar[str] = "hops"
    sampling_obstacle = _SEVERAL_HOPS

    layers: Count = 1
    dropout: Rate = 0.0
    hops: Count = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class APPNPConfig(StackConfig):
    """An MLP's predictions, spread by personalised PageRank (Gasteiger et al. 2019)."""

    depth_setting: ClassVar[str] = "hops"
    sampling_obstacle = _SEVERAL_HOPS

    encoder: bool = True
    layers: Count = 1
    hops: Count = 10
    alpha: Rate = 0.1
    adjacency_dropout: Rate | None = None  # None: the same as `dropout`

    def conv_options(self, stage: Stage) -> dict:
        """The arguments of this stage's `APPNPConv`."""
        rate = self.dropout if self.adjacency_dropout is None else self.adjacency_dropout
        shape = {"features": stage.features, "use_bias": stage.use_bias}
        return shape | {"hops": self.hops, "alpha": self.alpha, "dropout_rate": rate}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GCNIIConfig(StackConfig):
    """GCN with an initial residual and identity mapping (Chen et al. 2020)."""

    sums = True

    encoder: bool = True
    head: bool = True
    layers: Count = 16
    dropout: Rate = 0.6
    alpha: Rate = 0.1
    theta: Amount = 0.5  # the paper's λ
    share_weights: bool = True  # False gives GCNII*

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_one_width("GCNII")

    def blocks(self) -> list[Stage]:
        return [stage._replace(takes=("initial", "layer")) for stage in super().blocks()]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAGEConfig(StackConfig):
    """GraphSAGE, with mean, sum, gcn, max-pool or LSTM aggregation (Hamilton et al. 2017)."""

    aggregator: SageAggregator = "mean"
    unit_length: bool = False  # scale each hidden layer's output to length 1
    lstm_neighbours: Count = 25

    @property
    def sums(self) -> bool:  # type: ignore[override]
        """The mean of "gcn" weighs a node against the sum of its neighbours."""
        return self.aggregator in ("sum", "gcn")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GATConfig(StackConfig):
    """Graph attention network (Veličković et al. 2018)."""

    dropout: Rate = 0.6
    activation: Activation = "elu"
    heads: Count = 8
    output_heads: Count = 1  # averaged
    attention_dropout: Rate | None = None  # None, for both: the same as `dropout`
    value_dropout: Rate | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_heads(self.heads)

    def conv_options(self, stage: Stage) -> dict:
        """The arguments of this stage's `GATConv`."""
        attention, value = self.attention_dropout, self.value_dropout
        return {
            "features": stage.features if stage.is_output else stage.features // self.heads,
            "heads": self.output_heads if stage.is_output else self.heads,
            "dropout_rate": self.dropout if attention is None else attention,
            "value_dropout_rate": self.dropout if value is None else value,
            "concat": not stage.is_output,
            "use_bias": stage.use_bias,
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class GATv2Config(GATConfig):
    """Graph attention whose ranking of senders depends on the receiver (Brody et al. 2022)."""

    value_dropout: Rate | None = 0.0
    share_weights: bool = False

    def conv_options(self, stage: Stage) -> dict:
        return super().conv_options(stage) | {"share_weights": self.share_weights}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GINConfig(StackConfig):
    """Graph isomorphism network (Xu et al. 2019)."""

    sums = True

    norm: Norm = "batch"
    head: bool = True
    learn_epsilon: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class GINEConfig(GINConfig):
    """GIN whose messages include the features of edges (Hu et al. 2020)."""

    encoder: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class NN4GConfig(StackConfig):
    """Neural network for graphs, trained end to end (Micheli 2009)."""

    sums = True

    layers: Count = 3
    activation: Activation = "tanh"
    jumping: Jumping = "concat"
    wiring: Literal["all", "previous"] = "all"  # which earlier layers each one reads

    def blocks(self) -> list[Stage]:
        first, *rest = super().blocks()
        rest = [stage._replace(takes=("initial",)) for stage in rest]
        if self.wiring == "all":
            rest[1:] = [
                stage._replace(in_features=earlier * self.hidden, reads_all=True)
                for earlier, stage in enumerate(rest[1:], 2)
            ]
        return [first, *rest]


@dataclasses.dataclass(frozen=True, kw_only=True)
class DCNNConfig(StackConfig):
    """Diffusion-convolutional network, or its exact-distance form (Atwood and Towsley 2016)."""

    depth_setting: ClassVar[str] = "hops"
    sampling_obstacle = _SEVERAL_HOPS

    layers: Count = 1
    dropout: Rate = 0.0
    hops: Count = 2
    form: DCNNForm = "diffusion"

    def conv_options(self, stage: Stage) -> dict:
        """The arguments of this stage's `DCNNConv`. A mean readout with no head is the paper's."""
        shape = {"features": stage.features, "use_bias": stage.use_bias}
        per_graph = stage.is_output and self.readout == "mean"
        return shape | {"hops": self.hops, "form": self.form, "per_graph": per_graph}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoNetConfig(StackConfig):
    """Mixture model network: Gaussian kernels over degrees (Monti et al. 2017)."""

    sums = True

    hidden: Count = 16
    kernels: Count = 3
    aggregator: MoNetAggregator = "sum"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GPSConfig(StackConfig):
    """Graph transformer: message passing beside global attention (Rampášek et al. 2022)."""

    sampling_obstacle = "every node attends to all the others"

    encoder: bool = True
    head: bool = True
    activation: Activation = "none"
    dropout: Rate = 0.2
    walk_steps: Size = 16
    heads: Count = 4
    attention_dropout: Rate = 0.0
    local: Literal["gcn", "gin", "gine"] = "gcn"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_one_width("GPS")
        self.check_heads(self.heads)

    def blocks(self) -> list[Stage]:
        return [stage._replace(dropout=0) for stage in super().blocks()]  # the branches have it


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResGCNConfig(GCNConfig):
    """GCN with residual connections."""

    encoder: bool = True
    head: bool = True
    hidden: Count = 64
    layers: Count = 4
    residual: bool = True
    norm: Norm = "layer"  # without one, the sum of many layers grows exponentially


@dataclasses.dataclass(frozen=True, kw_only=True)
class JKNetConfig(GCNConfig):
    """GCN with jumping knowledge (Xu et al. 2018)."""

    hidden: Count = 64
    layers: Count = 4
    jumping: Jumping = "max"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DropEdgeConfig(GCNConfig):
    """GCN with DropEdge (Rong et al. 2020)."""

    drop_edge: Rate = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairNormConfig(GCNConfig):
    """GCN with PairNorm (Zhao and Akoglu 2020)."""

    pairnorm: PairNormMode = "si"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffPoolConfig(SAGEConfig):
    """GraphSAGE that merges nodes into learned clusters, level by level (Ying et al. 2018)."""

    layers: Count = 3  # in each GraphSAGE: a level has one to embed and one to assign
    norm: Norm = "batch"
    dropout: Rate = 0.0
    readout: ReadoutChoice = "max"
    readout_layers: ReadoutLayers = "concat"  # of the levels
    head_hidden: Size = 64
    largest_graph: Count = 100  # its nodes; the harness takes this from the data
    levels: Count = 2
    cluster_ratio: Share = 0.25
    link_weight: Amount = 1.0
    entropy_weight: Amount = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.aggregator not in ("mean", "sum") or self.readout == "none" or self.pools:
            raise InputError("DiffPool needs aggregator mean or sum, a readout, and pool_ratio=1.")

    @property
    def head_features(self) -> int:
        return self.hidden

    def readout_widths(self) -> list[int]:
        if self.reads_last:
            return [self.hidden]
        return [self.in_features] * (self.readout_layers == "all") + [self.hidden] * (
            self.levels + 1
        )

    def clusters(self) -> list[int]:
        """Each level has `cluster_ratio` as many as the one before, from the largest graph on."""
        counts = [self.largest_graph]
        for _ in range(self.levels):
            counts.append(math.ceil(round(self.cluster_ratio * counts[-1], 6)))
        return counts[1:]

    def network(self, level: int, features: int) -> SAGEConfig:
        """A GraphSAGE with so many outputs per node, on the graph after `level` poolings."""
        own = {key: getattr(self, key) for key in SAGEConfig.keys()}  # noqa: SIM118
        own |= {"readout": "none", "readout_layers": "last", "head_hidden": 0, "head_dropout": 0}
        if level:  # clusters have neither raw features nor a list of edges
            own |= {"in_features": self.hidden, "input_dropout": None, "encoder": False}
            own |= {"drop_edge": 0, "walk_steps": 0, "eigenvectors": 0}
        own["out_features"] = features
        return SAGEConfig(**own)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopKConfig(SAGEConfig):
    """Top-k pooling after each layer (Gao and Ji 2019; Cangea et al. 2018)."""

    aggregator: SageAggregator = "sum"
    layers: Count = 3
    dropout: Rate = 0.0
    head_dropout: Rate | None = 0.5
    pool_ratio: Share = 0.8
    readout: ReadoutChoice = "max_mean"
    readout_layers: ReadoutLayers = "sum"
    head_hidden: Size = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class GAEConfig(GCNConfig):
    """Graph auto-encoder: a GCN whose dot products predict links (Kipf and Welling 2016)."""

    out_features: Count = 1
    hidden: Count = 32
    dropout: Rate = 0.0
    decoder: Decoder = "dot"


@dataclasses.dataclass(frozen=True, kw_only=True)
class VGAEConfig(GAEConfig):
    """Variational graph auto-encoder (Kipf and Welling 2016)."""

    variational: bool = True


Config = StackConfig | TripleConfig

CONFIGS: dict[str, type[Config]] = {
    "mlp": MLPConfig,
    "mpnn": MPNNConfig,
    "gcn": GCNConfig,
    "cheb": ChebConfig,
    "sgc": SGCConfig,
    "appnp": APPNPConfig,
    "gcnii": GCNIIConfig,
    "sage": SAGEConfig,
    "gat": GATConfig,
    "gatv2": GATv2Config,
    "gin": GINConfig,
    "gine": GINEConfig,
    "nn4g": NN4GConfig,
    "dcnn": DCNNConfig,
    "monet": MoNetConfig,
    "gps": GPSConfig,
    "resgcn": ResGCNConfig,
    "jknet": JKNetConfig,
    "dropedge": DropEdgeConfig,
    "pairnorm": PairNormConfig,
    "diffpool": DiffPoolConfig,
    "topk": TopKConfig,
    "rgcn": RGCNConfig,
    "hgt": HGTConfig,
    "han": HANConfig,
    "gae": GAEConfig,
    "vgae": VGAEConfig,
    "transe": TransEConfig,
    "rotate": RotatEConfig,
    "complex": ComplExConfig,
    "distmult": DistMultConfig,
}
