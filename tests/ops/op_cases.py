"""Valid arguments for every public op that takes arrays."""

import jax
import jraph
import numpy as np

from tests.graphs import awkward_graph as make_edge_case_graph
from zoo import ops
from zoo.schema import Relation, Schema

NODE_COUNT = 12
EDGE_COUNT = 28


def make_batch(seed):
    """Return two graphs as one batch, with sizes that two devices divide evenly."""
    sizes = ((8, 18), (4, 10))
    graphs = [make_edge_case_graph(seed + n, n_nodes=n, n_edges=e) for n, e in sizes]
    return jax.tree.map(lambda x: x.astype(f"{x.dtype.kind}4"), jraph.batch_np(graphs))


def build_op_arguments(seed=0):
    """Return keyword arguments by case name, which is the op's name and an optional suffix."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.normal(size=shape).astype("f4")

    def positive(*shape):
        return random.uniform(0.5, 1.5, shape).astype("f4")

    def integers(limit, *shape):
        return random.integers(0, limit, shape).astype("i4")

    n = NODE_COUNT
    e = EDGE_COUNT
    graph = {"graph": make_batch(seed)}
    relations = (Relation("a", "to", "b"), Relation("b", "to", "a"))
    schema = Schema(("a", "b"), (4, 4), relations)
    typed = {"graph": make_batch(seed)._replace(globals=schema, edges=integers(2, e))}
    x = {"x": normal(n, 4)}
    weights = {"weights": positive(e)}
    context = {"context": ops.Context(edge_weight=positive(e))}
    affine = {"scale": normal(4), "bias": normal(4)}
    scores = {"sent": normal(n, 2), "received": normal(n, 2)}
    pairs = {"sent": normal(n, 2, 4), "received": normal(n, 2, 4)}
    values = {"values": normal(n, 2, 4)}
    vector = {"vector": normal(2, 4)}
    states = {"states": [normal(n, 4), normal(2, n, 4)]}
    sizes = {"sizes": np.array([5 + seed, 7 - seed], "i4")}
    known = ops.Known(*(np.array(a, "i4") for a in ([0, 2], [2, 4], [0, 3 + seed, 1, 2])))
    queries = {"queries": normal(2, 4)}
    entities = {"entities": normal(n, 4)}
    dropout = {"rate": 0.3, "key": jax.random.key(seed)}
    return {
        "aggregate": graph | x | weights,
        "aggregate-mean": graph | x | weights | {"reduction": "mean"},
        "aggregate-max": graph | x | weights | {"reduction": "max"},
        "aggregate_edges": graph | {"messages": normal(e, 4)} | weights,
        "at_receivers": graph | x,
        "at_senders": graph | x,
        "attend": graph | scores | values | dropout,
        "attend-weighted": graph | scores | values | weights,
        "attend_dynamically": graph | pairs | vector | values,
        "attend_to_layers": states
        | {"kernels": normal(2, 6, 8), "biases": normal(2, 8), "vectors": normal(2, 2)},
        "attention_readout": graph | {"scores": normal(n)} | x,
        "attention_weights": graph | scores | weights,
        "batch_mean": x | {"weights": positive(n, 4)},
        "batch_norm": x | affine | {"context": ops.Context(np.arange(n) < 9 + seed)},
        "chebyshev": graph | {"terms": [normal(n, 4) for _ in range(3)]} | context,
        "concatenate_layers": states,
        "cubed_moduli": {"scoring": "complex"} | x,
        "diff_pool": graph | {"z": normal(n, 4), "logits": normal(n, 2)} | context,
        "diffuse": graph | x | {"hops": 4, "alpha": 0.1} | context | dropout,
        "drop_attention": graph | {"alpha": positive(e, 2)} | dropout,
        "drop_edges": graph | dropout | context,
        "dropout": x | dropout,
        "dynamic_attention": graph | pairs | vector,
        "edge_dot": graph | pairs,
        "edge_softmax": graph | {"logits": normal(e, 2)} | weights,
        "filtered_ranks": {
            "scores": normal(2, n),
            "answers": np.array([0, 1], "i4"),
            "known": known,
        },
        "gaussian_mixture": graph
        | {"z": normal(n, 2, 4), "coordinates": (normal(2, 2), normal(2))}
        | {"centres": normal(2, 2), "sharpness": normal(2, 2)}
        | context,
        "global_attention": graph | {"queries": normal(n, 2, 4), "keys": normal(n, 2, 4)} | values,
        "gru": {"h": normal(n, 2), "from_input": normal(n, 6), "from_state": normal(n, 6)},
        "head_scores": {"z": normal(n, 8), "vectors": normal(2, 2, 4)},
        "hop_means": graph | x | {"hops": 2} | context,
        "hop_means-exact": graph | x | {"hops": 2, "exact": True, "per_graph": True},
        "in_degree": graph | weights,
        "inverse_relations": {"scoring": "complex", "relations": normal(2, 4)},
        "is_known": {"known": known, "candidates": integers(5, 2, 6)},
        "layer_norm": x | affine,
        "lstm_aggregate": graph
        | {"inputs": normal(n, 8), "kernel": normal(2, 8), "bias": normal(8), "limit": 3}
        | weights,
        "matrix_messages": graph
        | x
        | {"codes": normal(e, 2), "matrices": normal(3, 4, 4)}
        | weights,
        "max_of_layers": states,
        "metapath_copies": typed | {"count": 2} | context,
        "mix_metapaths": {"z": normal(2 * n, 4), "weights": positive(n, 2)},
        "of_own_type": typed | {"table": normal(2, 4)},
        "pair_norm": graph | x | {"mode": "si"},
        "project": x | {"kernel": normal(4, 4)},
        "propagate": graph | x | context,
        "query": {"scoring": "rotate", "heads": normal(4, 4), "relations": normal(4, 2)},
        "readout": graph | x | {"reduction": "max"},
        "rectified_sum": graph
        | x
        | {"codes": normal(e, 2), "kernel": normal(2, 4), "bias": normal(4)},
        "relational_attention": typed
        | {name: normal(n, 8) for name in ("queries", "keys", "values")}
        | {name: normal(2, 2, 4, 4) for name in ("scoring", "messaging")},
        "relational_mean": typed | x | {"kernel": normal(4, 2, 1, 4)} | context,
        "return_probabilities": graph | {"steps": 3} | context,
        "running_average": {"old": normal(4), "new": normal(4)},
        "score_all": {"scoring": "transe"} | queries | entities,
        "score_candidates": {"scoring": "rotate"}
        | queries
        | entities
        | {"candidates": integers(n, 2, 6)},
        "score_rows": {"scoring": "rotate", "queries": normal(4, 4), "tails": normal(4, 4)},
        "segment_outer": sizes | x | {"y": normal(n, 4)},
        "segment_project": sizes | x | {"matrices": normal(2, 4, 4)},
        "semantic_weights": typed | {"scores": normal(n, 2)},
        "standardise": x | {"mean": normal(4), "var": positive(4)} | affine,
        "take_rows": x | {"indices": integers(n, 6)},
        "top_k": graph | {"scores": normal(n), "ratio": 0.5},
        "top_k_pool": {"graph": graph["graph"]._replace(nodes=normal(n, 4))}
        | {"vector": normal(4), "ratio": 0.5}
        | context,
        "typed_norm": typed | x | {"scale": normal(2, 4), "bias": normal(2, 4)},
        "typed_project": typed | x | {"kernel": normal(2, 4, 4)},
        "unit_rows": x,
        "widen": x | {"width": 6, "dtype": np.float32},
        "with_self_loops": graph | weights,
    }


def get_op(case_name):
    return getattr(ops, case_name.split("-")[0])
