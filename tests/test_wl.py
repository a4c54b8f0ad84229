import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.studies import pairs
from harness.studies.expressiveness import told_apart
from tests.graphs import make_graph
from zoo import wl


def from_networkx(graph):
    ends = np.array(graph.to_directed().edges).reshape(-1, 2).T
    return make_graph(*ends, np.array([graph.nodes[node]["label"] for node in graph]))


@given(st.integers(0, 999), st.integers(1, 4))
def test_colours_part_the_nodes_as_networkx_does(seed, rounds):
    graphs = [nx.gnm_random_graph(12, 14, seed + k) for k in (0, 1)]
    for graph in graphs:
        nx.set_node_attributes(graph, {node: int(node < seed % 3) for node in graph}, "label")
    hashes = (
        nx.weisfeiler_lehman_subgraph_hashes(g, node_attr="label", iterations=rounds)
        for g in graphs
    )
    theirs = [each[node][-1] for each in hashes for node in range(12)]
    ours = np.concatenate(wl.colours(list(map(from_networkx, graphs)), rounds)).tolist()
    assert len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True)))


def test_direction_counts_and_bad_edges_are_refused():
    into, out_of = make_graph([1, 2], [0, 0], np.ones(3)), make_graph([0, 0], [1, 2], np.ones(3))
    assert wl.distinguishes(into, out_of._replace(nodes=None))
    assert not wl.distinguishes(into, out_of, rounds=0)
    with pytest.raises(ValueError, match="3 nodes"):
        wl.colours([into._replace(senders=np.array([1, 3]))])


def test_only_the_control_pairs_are_isomorphic():
    def as_networkx(graph):
        return nx.Graph(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))

    for name in ("cycles", "skip links", "strongly regular", "isomorphic"):
        for pair in pairs.families()[name][:6]:
            assert not wl.distinguishes(*pair)
            assert nx.vf2pp_is_isomorphic(*map(as_networkx, pair)) == (name == "isomorphic")


def shares(model, key="share", **changes):
    return {each["family"]: each[key] for each in told_apart(model, changes)["families"]}


def test_gin_matches_the_test_and_encodings_go_beyond():
    assert shares("gin") == shares("gin", "wl")
    encoded = shares("gin", walk_steps=16)
    assert (encoded["cycles"], encoded["skip links"], encoded["isomorphic"]) == (1, 1, 0)


@pytest.mark.parametrize("aggregator", ["mean", "max"])
def test_mean_and_max_fall_short(aggregator):
    found = shares("sage", aggregator=aggregator)
    assert found["same size"] == 0 < found["labelled"]
