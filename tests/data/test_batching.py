import jax
import jraph
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.graphs import make_graph, many_graphs
from zoo.data.batching import share_shapes
from zoo.data.feeding import Parts


def drawn(sizes, seed=0):
    """Graphs of these numbers of nodes and edges, whose every row holds its own number."""
    random, graphs = np.random.default_rng(seed), []
    for number, (n_nodes, n_edges) in enumerate(sizes):
        ends = random.integers(0, max(n_nodes, 1), (2, n_edges * bool(n_nodes)))
        nodes, edges = (number + random.random((n, 2), "f4") for n in (n_nodes, ends.shape[1]))
        graphs.append(make_graph(*ends, nodes, edges)._replace(globals=np.array([number])))
    return graphs


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 60)), min_size=1, max_size=40),
    st.integers(1, 12),
    st.booleans(),
)
def test_an_epoch_holds_each_graph_once_whole_and_padded_as_in_jraph(sizes, batch_size, shuffle):
    graphs, seen = drawn(sizes), []
    loader = zoo.GraphLoader(graphs, batch_size, labels=np.arange(len(sizes)) * 2, shuffle=shuffle)
    for graph, context, labels, mask, index in (batches := list(loader)):
        assert (len(graph.n_node), len(graph.nodes), len(graph.senders)) in loader.shapes
        assert (graph.n_node.sum(), graph.n_edge.sum()) == (len(graph.nodes), len(graph.edges))
        assert 0 < mask.sum() <= batch_size
        assert (labels[mask] == 2 * index[mask]).all()
        assert jraph.get_number_of_padding_with_graphs_graphs(graph) == (~mask).sum()
        expected = jraph.batch_np([graphs[number] for number in index[mask]])
        assert context.node_mask.sum() == len(expected.nodes)
        for found, wanted in zip(graph, expected, strict=True):
            assert np.array_equal(found[: len(wanted)], wanted)
        assert not context.node_mask[graph.receivers[len(expected.edges) :]].any()
        seen += index[mask].tolist()
    assert (sorted(seen) if shuffle else seen) == list(range(len(graphs)))
    assert len(batches) == len(loader) == -(-len(graphs) // batch_size)
    assert len(loader.shapes) <= 4


def test_a_seed_fixes_the_epochs_and_each_epoch_differs():
    def epochs(seed):
        loader = zoo.GraphLoader(drawn([(n, n) for n in range(1, 40)]), 8, shuffle=True, seed=seed)
        return [{frozenset(batch.index.tolist()) for batch in loader} for _ in range(2)]

    assert epochs(0) == epochs(0) != epochs(1)
    assert not set.intersection(*epochs(0))


@pytest.mark.parametrize("giant", [0, 600, 6000])
@pytest.mark.parametrize("batch_size", [32, 128])
def test_padding_is_small_even_beside_an_outsized_graph(giant, batch_size):
    sizes = [giant, *np.random.default_rng(0).lognormal(3.2, 0.6, 1000).astype(int)]
    batches = list(zoo.GraphLoader(drawn([(n, 3 * n) for n in sizes]), batch_size, shuffle=True))
    assert sum(sizes) > 0.85 * sum(len(batch.graph.nodes) for batch in batches)
    assert 3 * sum(sizes) > 0.85 * sum(len(batch.graph.edges) for batch in batches)


def test_subsets_can_share_their_shapes():
    whole = zoo.GraphLoader(drawn([(n, 2 * n) for n in range(1, 60)]), 8, shuffle=True)
    parts = [whole.only(np.arange(k, 59, 2)) for k in (0, 1)]
    share_shapes(parts)
    assert parts[0].shapes == parts[1].shapes
    assert all((batch.index[batch.mask] % 2 == 1).all() for batch in parts[1])


def test_features_may_be_trees_and_edges_absent():
    graph = make_graph([], [], np.ones((3, 1)))._replace(senders=None, receivers=None)
    graph = graph._replace(nodes={"charge": jax.numpy.arange(3)})
    (batch,) = zoo.GraphLoader([graph, graph])
    assert batch.graph.nodes["charge"][:7].tolist() == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: {"graphs": []}, "a graph or more"),
        (lambda g: {"graphs": g, "batch_size": 0}, "batch_size"),
        (lambda g: {"graphs": g, "labels": [1]}, "5 graphs, but 1 labels"),
        (lambda g: {"graphs": g._replace(n_node=g.n_node + 1)}, "unlike the arrays"),
        (lambda g: {"graphs": g._replace(senders=g.senders[::-1])}, "Edge 0 names a node outside"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.GraphLoader(**change(jraph.batch_np(many_graphs())))


@pytest.mark.parametrize("count", [2, 3, 9])
def test_parts_of_a_batch_hold_its_graphs_once_in_a_smaller_shape(count):
    loader = zoo.GraphLoader(zoo.load_dataset("mutag").graph, 8, shuffle=True)
    divided = loader.divided_stacks(5, Parts(count, tuple(range(count))))
    for whole, parts in zip(loader.stacks(5), divided, strict=True):
        index = np.hstack([part.batches.index for part in parts])
        for own, wanted in zip(index, whole.batches.index, strict=True):
            assert sorted(own[own >= 0]) == sorted(wanted[wanted >= 0])
        (nodes,) = {part.batches.graph.nodes.shape[1] for part in parts}
        assert nodes < 0.7 * whole.batches.graph.nodes.shape[1]
