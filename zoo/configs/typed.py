"""The models for graphs with several types of node and edge."""

import dataclasses
from typing import Literal

from zoo.configs.stack import Activation, StackConfig, Stage
from zoo.errors import InputError
from zoo.settings import Count, Rate, Size

MeanOver = Literal["relation", "node"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RGCNConfig(StackConfig):
    """Relational GCN, with full, basis or block-diagonal weights (Schlichtkrull et al. 2018)."""

    bases: Size = 0  # that the relations' matrices are mixed from; 0 gives each its own
    diagonal_blocks: Count = 1  # in each matrix
    mean_over: MeanOver = "relation"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.diagonal_blocks > 1:
            self.check_one_width("block-diagonal")
        if self.hidden % self.diagonal_blocks:
            raise InputError(f"hidden ({self.hidden}) must be a multiple of diagonal_blocks.")

    def conv_options(self, stage: Stage) -> dict:
        """The arguments of this stage's `RGCNConv`."""
        shape = {"features": stage.features, "relations": self.relations}
        weights = {"bases": self.bases, "blocks": self.diagonal_blocks}
        return shape | weights | {"mean_over": self.mean_over, "use_bias": stage.use_bias}


@dataclasses.dataclass(frozen=True, kw_only=True)
class HGTConfig(StackConfig):
    """Heterogeneous graph transformer (Hu et al. 2020)."""

    encoder: bool = True
    head: bool = True
    activation: Activation = "none"
    dropout: Rate = 0.2
    heads: Count = 8
    typed_norm: bool = True  # each layer ends in a layer norm for each type

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_one_width("HGT")
        self.check_heads(self.heads)

    def blocks(self) -> list[Stage]:
        return [stage._replace(dropout=0) for stage in super().blocks()]  # the layers have it

    def conv_options(self) -> dict:
        """The arguments of each `HGTConv`."""
        shape = {"features": self.hidden // self.heads, "heads": self.heads}
        schema = {"node_types": self.node_types, "relations": self.relations}
        return shape | schema | {"dropout_rate": self.dropout, "use_norm": self.typed_norm}


@dataclasses.dataclass(frozen=True, kw_only=True)
class HANConfig(StackConfig):
    """Heterogeneous graph attention network, over metapaths (Wang et al. 2019)."""

    sampling_obstacle = "its attention to metapaths is a mean over all nodes"

    layers: Count = 1
    head: bool = True
    activation: Activation = "none"  # the layer has its own ELU
    dropout: Rate = 0.6
    heads: Count = 8
    semantic_hidden: Count = 128
    attention_dropout: Rate | None = None  # None: the same as `dropout`
    metapaths: str = ""  # comma-separated; the harness finds them from the schema if there are none

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_heads(self.heads)
        if not self.head_features:
            raise InputError("A HAN layer ends in an ELU, so head must be true.")

    def conv_options(self) -> dict:
        """The arguments of each `HANConv`. Without `metapaths`, each relation is taken for one."""
        count = len(self.metapaths.split(",")) if self.metapaths else self.relations
        rate = self.dropout if self.attention_dropout is None else self.attention_dropout
        shape = {"features": self.hidden // self.heads, "heads": self.heads}
        semantic = {"metapaths": count, "semantic_features": self.semantic_hidden}
        return shape | semantic | {"dropout_rate": rate}
