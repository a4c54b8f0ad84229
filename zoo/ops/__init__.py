"""Everything that owns no parameters, as pure functions that both frameworks share."""

from zoo.ops.adjacency import (
    Adjacency,
    Context,
    DenseGraphs,
    Positions,
    adjacency_of,
    with_self_loops,
)
from zoo.ops.aggregate import (
    Reduction,
    aggregate,
    aggregate_edges,
    at_receivers,
    at_senders,
    edge_dot,
    in_degree,
)
from zoo.ops.attention import (
    Attention,
    attend,
    attend_dynamically,
    attention_weights,
    drop_attention,
    dynamic_attention,
    edge_softmax,
    head_scores,
)
from zoo.ops.devices import BATCH_AXIS, batch_mean, batch_sum
from zoo.ops.diffusion import chebyshev, diffuse, gaussian_mixture, hop_means, propagate
from zoo.ops.encodings import flip_signs, laplacian_spectrum, positions, return_probabilities
from zoo.ops.gather import take_rows
from zoo.ops.graphs import between_real_nodes, graph_sizes, readout
from zoo.ops.layers import ACTIVATIONS, States, concatenate_layers, gelu, max_of_layers, widen
from zoo.ops.linear import narrow_side, project
from zoo.ops.messages import edge_features, matrix_messages, rectified_sum
from zoo.ops.metapaths import (
    MetapathAttention,
    both_levels,
    metapath_copies,
    mix_metapaths,
    semantic_weights,
)
from zoo.ops.normalise import (
    batch_norm,
    layer_norm,
    pair_norm,
    running_average,
    standardise,
    unit_rows,
)
from zoo.ops.pooling import Coarse, attention_readout, diff_pool, top_k, top_k_pool
from zoo.ops.primitive import use_kernels
from zoo.ops.random import drop_edges, dropout, random_below, split
from zoo.ops.ranking import Known, filtered_ranks, is_known
from zoo.ops.recurrent import attend_to_layers, gru, lstm_aggregate
from zoo.ops.relations import (
    block_shape,
    node_types,
    of_own_type,
    relational_attention,
    relational_mean,
    typed_norm,
    typed_project,
)
from zoo.ops.segments import segment_outer, segment_project
from zoo.ops.sparse import Nodes, Selected, SparseFeatures, TypedFeatures, compress, dense, own_rows
from zoo.ops.transformer import global_attention
from zoo.ops.triples import (
    Scoring,
    cubed_moduli,
    inverse_relations,
    query,
    score_all,
    score_candidates,
    score_rows,
)
from zoo.ops.validation import validate_inputs

__all__ = [
    "ACTIVATIONS",
    "BATCH_AXIS",
    "Adjacency",
    "Attention",
    "Coarse",
    "Context",
    "DenseGraphs",
    "Known",
    "MetapathAttention",
    "Nodes",
    "Positions",
    "Reduction",
    "Scoring",
    "Selected",
    "SparseFeatures",
    "States",
    "TypedFeatures",
    "adjacency_of",
    "aggregate",
    "aggregate_edges",
    "at_receivers",
    "at_senders",
    "attend",
    "attend_dynamically",
    "attend_to_layers",
    "attention_readout",
    "attention_weights",
    "batch_mean",
    "batch_norm",
    "batch_sum",
    "between_real_nodes",
    "block_shape",
    "both_levels",
    "chebyshev",
    "compress",
    "concatenate_layers",
    "cubed_moduli",
    "dense",
    "diff_pool",
    "diffuse",
    "drop_attention",
    "drop_edges",
    "dropout",
    "dynamic_attention",
    "edge_dot",
    "edge_features",
    "edge_softmax",
    "filtered_ranks",
    "flip_signs",
    "gaussian_mixture",
    "gelu",
    "global_attention",
    "graph_sizes",
    "gru",
    "head_scores",
    "hop_means",
    "in_degree",
    "inverse_relations",
    "is_known",
    "laplacian_spectrum",
    "layer_norm",
    "lstm_aggregate",
    "matrix_messages",
    "max_of_layers",
    "metapath_copies",
    "mix_metapaths",
    "narrow_side",
    "node_types",
    "of_own_type",
    "own_rows",
    "pair_norm",
    "positions",
    "project",
    "propagate",
    "query",
    "random_below",
    "readout",
    "rectified_sum",
    "relational_attention",
    "relational_mean",
    "return_probabilities",
    "running_average",
    "score_all",
    "score_candidates",
    "score_rows",
    "segment_outer",
    "segment_project",
    "semantic_weights",
    "split",
    "standardise",
    "take_rows",
    "top_k",
    "top_k_pool",
    "typed_norm",
    "typed_project",
    "unit_rows",
    "use_kernels",
    "validate_inputs",
    "widen",
    "with_self_loops",
]
