"""The settings that all models share, and the plan of layers that follows from them."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from zoo.errors import InputError
from zoo.settings import Amount, Count, Rate, Settings, Share, Size

if TYPE_CHECKING:
    from jax import Array

    from zoo.ops import Attention

Activation = Literal["relu", "elu", "tanh", "none"]
JumpingMode = Literal["concat", "max", "lstm"]
Jumping = Literal["none", JumpingMode]
Norm = Literal["none", "batch", "layer"]
PairNormMode = Literal["none", "pn", "si", "scs"]
ReadoutMode = Literal["sum", "mean", "max", "max_mean", "attention", "gated"]
ReadoutChoice = Literal["none", ReadoutMode]
Decoder = Literal["none", "dot", "mlp", "distmult"]
ReadoutLayers = Literal["last", "all", "sum", "concat"]


class Output(NamedTuple):
    """What a model returns when it predicts for nodes."""

    logits: "Array"
    hidden: "tuple[Array, ...]"  # the output of each block
    penalty: "Array | float" = 0.0  # a loss of the model's own, to add to the task's
    attention: "tuple[Attention, ...]" = ()  # one per layer, with `return_attention=True`


class GraphOutput(NamedTuple):
    """What a model with a readout returns: the fields of `Output`, and three more."""

    logits: "Array"  # a row per graph
    hidden: "tuple[Array, ...]"
    penalty: "Array | float"
    attention: "tuple[Attention, ...]"
    embeddings: "Array"  # a row per graph: what the head reads
    kept: "tuple[Array, ...]" = ()  # for each level of top-k pooling, True for the nodes left
    assignments: "tuple[Array, ...]" = ()  # for each level of DiffPool, nodes × clusters


class Pairs(NamedTuple):
    """Pairs of nodes to score, by their numbers in the graph. With `relations` they are triples."""

    senders: "Array"
    receivers: "Array"
    relations: "Array | None" = None
    features: "Array | None" = None  # a row per pair, for a decoder with `pair_features`


class PairOutput(NamedTuple):
    """What a model that scores pairs or triples returns: the fields of `Output`, and two more."""

    logits: "Array"  # a row per pair
    hidden: "tuple[Array, ...]"
    penalty: "Array | float"
    attention: "tuple[Attention, ...]"
    embeddings: "Array"  # a row per node: what the decoder reads
    relations: "Array | None" = None  # for triples, a row per relation and then one per inverse


class Stage(NamedTuple):
    """One block of a stack or, if `repeat` is above 1, that many alike, run as a scan."""

    in_features: int
    features: int
    dropout: float  # on its input
    use_bias: bool
    residual: bool
    is_output: bool = False  # gives the logits, so no norm or activation follows
    takes: tuple[str, ...] = ()  # what else its convolution is given: "initial", "layer"
    reads_all: bool = False  # its input is the last block's input and output, side by side
    repeat: int = 1
    is_embedding: bool = False  # scaled to length 1, in place of the activation and the residual


@dataclasses.dataclass(frozen=True, kw_only=True)
class StackConfig(Settings):
    """[Encoder] → `layers` × (dropout → convolution → norm → activation) → [jumping] → [head].

    With a `readout` it predicts for whole graphs: the nodes are pooled just before the head.
    With a `decoder` it predicts for pairs of nodes, from an embedding of each.
    """

    depth_setting: ClassVar[str] = "layers"  # the one that says how far a node sees
    scoring: ClassVar[Literal["distmult"]] = "distmult"  # of triples
    sums: ClassVar[bool] = False  # its convolution adds up neighbours, so a sample is scaled up

    in_features: Count
    out_features: Count
    edge_features: Size = 0
    node_types: Count = 1
    relations: Count = 1  # with their inverses
    hidden: Count = 64
    layers: Count = 2
    dropout: Rate = 0.5
    input_dropout: Rate | None = None  # None: the same as `dropout`
    activation: Activation = "relu"
    encoder: bool = False  # a linear map and the activation, before the first convolution
    head: bool = False  # a linear map gives the logits, instead of the last convolution
    unit_embedding: bool = False  # a head reads the last layer at length 1, without activation
    unroll: Size = 4  # a stack with more layers than this runs its inner ones as a scan

    residual: bool = False  # h + block(h), wherever both are `hidden` wide
    linear_skip: bool = False  # conv(h) + h W, before the norm
    jumping: Jumping = "none"  # how the head reads all layers, instead of the last
    norm: Norm = "none"
    pairnorm: PairNormMode = "none"
    pairnorm_scale: Amount = 1.0
    drop_edge: Rate = 0.0
    drop_edge_layerwise: bool = False  # a draw for each layer, instead of one for all
    drop_edge_directed: bool = False  # a draw for each direction, instead of one for both

    walk_steps: Size = 0  # of the random-walk encoding
    eigenvectors: Size = 0  # of the Laplacian encoding

    readout: ReadoutChoice = "none"
    readout_layers: ReadoutLayers = "last"  # "all" is GIN's: a head for the input and each layer
    head_hidden: Size = 0  # the width of a ReLU layer between the readout and the head
    head_dropout: Rate | None = None  # None: the same as `dropout`
    pool_ratio: Share = 1.0  # below 1, top-k pooling keeps this share of nodes after each layer

    decoder: Decoder = "none"
    embedding: Count = 16  # the width of what it reads
    pair_features: Size = 0  # that its MLP reads beside the two embeddings
    symmetric: bool = False  # its MLP averages over both orders of a pair
    variational: bool = False  # in training an embedding is drawn from a learned Gaussian

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decoder == "none" and self.variational:
            raise InputError("variational needs a decoder.")
        if self.decoder != "none" and self.readout != "none":
            raise InputError("A model has a readout or a decoder, not both.")
        if self.decoder in ("dot", "distmult") and self.out_features > 1:
            raise InputError(f"For {self.out_features} outputs per pair, decoder must be mlp.")
        if self.pair_features and self.decoder != "mlp":
            raise InputError("To read the features of pairs, decoder must be mlp.")
        if self.readout == "none" and (self.pools or self.head_hidden or not self.reads_last):
            raise InputError("pool_ratio, head_hidden and readout_layers need a readout.")
        if not self.reads_last and self.jumping != "none":
            raise InputError("jumping combines the layers already, so readout_layers must be last.")
        if self.readout_layers == "all" and self.head_hidden:
            raise InputError(
                "With readout_layers=all each head is linear, so head_hidden must be 0."
            )
        if self.encodings and not self.encoding_features:
            raise InputError("Each encoding takes a quarter of hidden, so that must be 4 or more.")

    @property
    def predicts(self) -> str:
        """For "node", "graph", "pair" or "triple"."""
        if self.decoder == "none":
            return "node" if self.readout == "none" else "graph"
        return "triple" if self.decoder == "distmult" else "pair"

    @property
    def sampling_obstacle(self) -> str:
        """Why it cannot run on sampled neighbours; empty if it can."""
        if self.predicts != "node":
            return f"it predicts for each {self.predicts}"
        if self.pairnorm != "none":
            return "PairNorm centres on the mean of all nodes"
        return "its positional encodings depend on the whole graph" if self.encodings else ""

    @property
    def node_outputs(self) -> int:
        """The width of the last layer: logits, embeddings, or their means and log deviations."""
        if self.decoder == "none":
            return self.out_features
        return self.embedding * (1 + self.variational)

    @property
    def first_dropout(self) -> float:
        return self.dropout if self.input_dropout is None else self.input_dropout

    @property
    def last_dropout(self) -> float:
        return self.dropout if self.head_dropout is None else self.head_dropout

    @property
    def is_random(self) -> bool:
        rates = (self.dropout, self.first_dropout, self.last_dropout, self.drop_edge)
        return any(rates) or bool(self.eigenvectors) or self.variational

    @property
    def pools(self) -> bool:
        return self.pool_ratio < 1

    @property
    def reads_last(self) -> bool:
        return self.readout_layers == "last"

    @property
    def encodings(self) -> int:
        return bool(self.walk_steps) + bool(self.eigenvectors)

    @property
    def encoding_features(self) -> int:
        return self.hidden // 4

    @property
    def encoder_features(self) -> int:
        """What the encodings leave of `hidden`; 0 if there is no encoder."""
        wanted = self.encoder or self.encodings
        return self.hidden - self.encodings * self.encoding_features if wanted else 0

    @property
    def head_features(self) -> int:
        """The width of the nodes that go to the head; 0 if there is no head."""
        if self.jumping == "concat":
            return self.layers * self.hidden
        implied = self.jumping != "none" or self.readout in ("max_mean", "gated")
        implied = implied or self.pools or bool(self.head_hidden) or not self.reads_last
        return self.hidden if self.head or self.unit_embedding or implied else 0

    def readout_widths(self) -> list[int]:
        """The width of each set of nodes that is read out."""
        if not self.reads_last:
            return [self.in_features] * (self.readout_layers == "all") + [self.hidden] * self.layers
        beside = self.in_features if self.readout == "gated" else 0
        return [(self.head_features or self.out_features) + beside]

    def blocks(self) -> list[Stage]:
        """A stage for each layer."""
        # A bias just before centring has a gradient of pure rounding noise, which Adam inflates.
        centred = self.norm == "batch" or self.pairnorm in ("pn", "si")
        stages = [Stage(self.hidden, self.hidden, self.dropout, not centred, self.residual)]
        stages *= self.layers
        if not self.encoder_features:  # then the input's own dropout comes just before
            stages[0] = stages[0]._replace(in_features=self.in_features, dropout=0, residual=False)
        if not self.head_features:
            stages[-1] = stages[-1]._replace(
                features=self.node_outputs, is_output=True, use_bias=True, residual=False
            )
        if self.unit_embedding:
            stages[-1] = stages[-1]._replace(is_embedding=True)
        return stages

    def stages(self) -> list[Stage]:
        """`blocks`, with the inner ones of a deep stack as a single stage if they are alike."""
        stages = self.blocks()
        if self.layers > max(self.unroll, 3) and len(set(stages[1:-1])) == 1 and not self.pools:
            stages[1:-1] = [stages[1]._replace(repeat=self.layers - 2)]
        return stages

    def check_heads(self, heads: int) -> None:
        if self.hidden % heads:
            raise InputError(
                f"hidden ({self.hidden}) is the width of all heads together, "
                f"so it must be a multiple of heads ({heads})."
            )

    def check_one_width(self, name: str) -> None:
        if not (self.encoder_features and self.head_features):
            raise InputError(f"A {name} layer keeps its width, so encoder and head must be true.")
