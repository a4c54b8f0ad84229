"""The settings of training, for each kind of label."""

import dataclasses
import re
from typing import Literal

from zoo.errors import InputError
from zoo.settings import Amount, Count, Settings, Size

_TARGETS_PER_BATCH = 512  # as in GraphSAGE's own code


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """It keeps the weights of the epoch that is best on validation data."""

    epochs: Count = 500
    patience: Size = 100  # epochs without improvement before stopping; 0 never stops early
    monitor: Literal["loss", "metric", "discrimination", "both", "last"] = "metric"
    optimiser: Literal["adam", "adagrad"] = "adam"
    lr: Amount = 0.01
    weight_decay: Amount = 0.0  # L2 added to the gradient, as in the papers; not AdamW's
    decayed: str = "*"  # a shell pattern for the names of the weights that decay
    other_decay: Amount = 0.0  # for the weights that `decayed` does not match
    lr_halving: Size = 0  # the learning rate halves after every so many epochs; 0 never
    clip: Amount = 0.0  # the greatest norm of the gradient; 0 sets none
    batch_size: Size = 0  # graphs, queries, or nodes if they are sampled
    protocol: Literal["fair", "gin"] = "fair"  # "gin" chooses the epoch on the test folds
    precision: Literal["f32", "bf16"] = "f32"  # of the training steps' arithmetic
    fanout: str = ""  # neighbours to draw at each hop from the targets outward; empty samples none

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.protocol == "gin":  # it compares whole curves
            object.__setattr__(self, "patience", 0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeTraining(Training):
    replace: bool = False  # a node with fewer neighbours than the fanout draws with replacement
    inductive: bool = False  # training sees no validation or test node
    loss: Literal["labels", "walks"] = "labels"
    walks: Count = 1  # from each node, in each epoch
    walk_length: Count = 5  # nodes
    negatives: Count = 20  # that a batch of pairs shares

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = re.findall(r"[^\s,;\[\]()]+", self.fanout.lower().replace("-1", "all"))
        if counts in ([], ["none"]):
            counts = ["all"] * (self.inductive or self.loss == "walks")
        if not all(re.fullmatch(r"all|[1-9][0-9]{0,8}", count) for count in counts):
            raise InputError(
                f"fanout must be counts from 1, or all, such as 10,25; not {self.fanout!r}."
            )
        if self.walk_length < 2:
            raise InputError("walk_length counts nodes, so it must be 2 or more.")
        object.__setattr__(self, "fanout", ",".join(counts))
        if counts and not self.batch_size:
            object.__setattr__(self, "batch_size", _TARGETS_PER_BATCH)

    def fanouts(self, layers: int) -> list[int]:
        """As the sampler takes them. A single count serves every hop."""
        counts = [-1 if count == "all" else int(count) for count in self.fanout.split(",")]
        if len(counts) not in (1, layers):
            raise InputError(
                f"fanout has {len(counts)} counts, but layers is {layers}. "
                "Give one for each layer, or one for all."
            )
        return counts * (layers // len(counts))


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkTraining(Training):
    negatives: Count = 1  # drawn for each link, at each step


@dataclasses.dataclass(frozen=True, kw_only=True)
class TripleTraining(Training):
    batch_size: Count = 512
    loss: Literal["margin", "adversarial", "softmax"] = "softmax"
    negatives: Size = 0  # for each query; a softmax shares them in a batch, and with 0 takes all
    margin: Amount = 1.0
    temperature: Amount = 1.0  # how much the adversarial loss prefers the hardest negatives
    n3: Amount = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss != "softmax" and not self.negatives:
            raise InputError(f"loss={self.loss} needs negatives of 1 or more.")


def training_for(level: str) -> type[Training]:
    kinds = {"node": NodeTraining, "typed": NodeTraining, "link": LinkTraining}
    return TripleTraining if level == "triple" else kinds.get(level, Training)
