"""The Numba kernels behind `zoo.ops` on CPU. Imported when a program is first lowered for one."""

from zoo.ops.kernels.cpu.attention import attend, attend_cotangent, softmax
from zoo.ops.kernels.cpu.distances import all_distances, edge_distances, edge_distances_cotangent
from zoo.ops.kernels.cpu.linear import outer_sum, project
from zoo.ops.kernels.cpu.norm import batch_norm, batch_norm_cotangent
from zoo.ops.kernels.cpu.pairs import pair_scores, pair_scores_cotangent
from zoo.ops.kernels.cpu.products import argmax, edge_dot, weighted_sum
from zoo.ops.kernels.cpu.ranking import defeats, is_known
from zoo.ops.kernels.cpu.rectified import rectified, rectified_cotangent
from zoo.ops.kernels.cpu.rows import row_norm, row_norm_cotangent
from zoo.ops.kernels.cpu.segments import segment_outer, segment_project
from zoo.ops.kernels.cpu.selection import highest
from zoo.ops.kernels.cpu.shells import shell_sum
from zoo.ops.kernels.cpu.sort import sort_edges
from zoo.ops.kernels.cpu.transformer import attend_all, attend_all_cotangent

__all__ = [
    "all_distances",
    "argmax",
    "attend",
    "attend_all",
    "attend_all_cotangent",
    "attend_cotangent",
    "batch_norm",
    "batch_norm_cotangent",
    "defeats",
    "edge_distances",
    "edge_distances_cotangent",
    "edge_dot",
    "highest",
    "is_known",
    "outer_sum",
    "pair_scores",
    "pair_scores_cotangent",
    "project",
    "rectified",
    "rectified_cotangent",
    "row_norm",
    "row_norm_cotangent",
    "segment_outer",
    "segment_project",
    "shell_sum",
    "softmax",
    "sort_edges",
    "weighted_sum",
]
