"""The associative ways to merge the states of edges: a sum, a softmax and an argmax.

A state is a list of tiles. `merge` takes a list of states; `fold` merges one along its first axis.
"""

import dataclasses
from typing import Any

import triton
import triton.language as tl


@dataclasses.dataclass(frozen=True)
class Monoid:
    fold: Any
    merge: Any


@triton.jit
def _fold_sums(state: tl.tuple) -> tl.tuple:
    return [tl.sum(terms, 0, keep_dims=True) for terms in state]


@triton.jit
def _merge_sums(states: tl.tuple) -> tl.tuple:
    merged = []
    for index in tl.static_range(len(states[0])):
        total = states[0][index]
        for term in tl.static_range(1, len(states)):
            total += states[term][index]
        merged += [total]
    return merged


@triton.jit
def replace_empty_maximum(maximum: tl.tensor) -> tl.tensor:
    """0 for -inf, so that subtracting it from a logit of -inf gives no NaN."""
    return tl.where(maximum == -float("inf"), 0, maximum)


@triton.jit
def _rescale(state: tl.tuple, maximum: tl.tensor) -> tl.tuple:
    factor = tl.exp(state[0] - replace_empty_maximum(maximum))
    return [terms * factor for terms in state[1:]]


@triton.jit
def _fold_softmax(state: tl.tuple) -> tl.tuple:
    folded = [tl.max(state[0], 0, keep_dims=True)]
    folded += _fold_sums(_rescale(state, folded[0]))
    return folded


@triton.jit
def _merge_softmax(states: tl.tuple) -> tl.tuple:
    maximum = states[0][0]
    for index in tl.static_range(1, len(states)):
        maximum = tl.maximum(maximum, states[index][0])
    merged = [maximum]
    merged += _merge_sums([_rescale(state, maximum) for state in states])
    return merged


@triton.jit
def _fold_argmax(state: tl.tuple) -> tl.tuple:
    maximum = tl.max(state[0], 0, keep_dims=True)
    candidates = tl.where(state[0] == maximum, state[1], 2**31 - 1)
    return [maximum, tl.min(candidates, 0, keep_dims=True)]


@triton.jit
def _merge_argmax(states: tl.tuple) -> tl.tuple:
    maximum, winner = states[0]
    for index in tl.static_range(1, len(states)):
        value, edge = states[index]
        is_better = (value > maximum) | ((value == maximum) & (edge < winner))
        maximum = tl.where(is_better, value, maximum)
        winner = tl.where(is_better, edge, winner)
    return [maximum, winner]


SUM = Monoid(_fold_sums, _merge_sums)
SOFTMAX = Monoid(_fold_softmax, _merge_softmax)  # [max logit, sums of exp(logit − max) × ...]
ARGMAX = Monoid(_fold_argmax, _merge_argmax)  # [maximum, the first edge that has it]
