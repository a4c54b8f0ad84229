import collections
import threading

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.files import blobs, save, save_npy
from tests.graphs import NODES, awkward_graph, edge_lists, make_graph
from tests.typed import library, types_of
from zoo import ops
from zoo.configs import Preprocessing
from zoo.data.feeding import Parts, ahead
from zoo.data.neighbours import IndexedGraph
from zoo.data.preprocessing import preprocess, preprocess_lazily
from zoo.data.walks import WalkSampler

STAR = make_graph(range(1, 21), [0] * 20, np.eye(21, dtype="f4"))


def edges_of(sample):
    """Senders and receivers in the whole graph, and the values on those edges."""
    graph, real = sample.graph, sample.graph.senders >= 0
    ends = (sample.context.numbers[end[real]] for end in (graph.senders, graph.receivers))
    return *ends, None if graph.edges is None else graph.edges[real]


@given(edge_lists(), st.lists(st.sampled_from([1, 2, 4, -1]), min_size=1, max_size=3), st.data())
def test_each_node_draws_its_hops_fanout_of_distinct_edges(ends, fanout, data):
    senders, receivers = ends.clip(0)
    features = np.arange(1.0, NODES + 1)[:, None]
    graph = make_graph(senders, receivers, features, np.arange(len(senders)))
    targets = data.draw(st.lists(st.integers(0, NODES - 1), min_size=1, max_size=4, unique=True))
    sample = zoo.NeighbourSampler(graph, fanout, 4, rescale=True).sample(targets, seed=len(targets))
    sent, received, numbers = edges_of(sample)
    assert len(set(numbers)) == len(numbers)
    assert np.array_equal([senders[numbers], receivers[numbers]], [sent, received])

    met, frontier, degrees = set(targets), targets, np.bincount(receivers, minlength=NODES)
    weights = sample.context.edge_weight[sample.graph.senders >= 0]
    for most in [*fanout, 0]:
        for node in frontier:
            assert (received == node).sum() == min(degrees[node], most if most >= 0 else 99)
            assert weights[received == node].sum() == pytest.approx(degrees[node] * bool(most))
        frontier = list(set(sent[np.isin(received, frontier)]) - met)
        met |= set(frontier)
    nodes, mask = sample.context.numbers, sample.context.node_mask
    assert sorted(nodes[mask]) == sorted(met)
    assert sample.targets[sample.mask].tolist() == targets
    assert np.array_equal(sample.graph.nodes[:, 0], nodes + 1)  # so padding is 0
    without_loops = np.bincount(receivers[senders != receivers], minlength=NODES)
    assert np.array_equal(sample.context.degree[mask], without_loops[nodes[mask]])


@pytest.mark.parametrize(("fanout", "replace"), [(5, False), (5, True), (30, True)])
def test_every_neighbour_is_as_likely(fanout, replace):
    sampler = zoo.NeighbourSampler(STAR, [fanout], targets=[0], replace=replace)
    draws = [edges_of(sampler.sample([0], seed))[0] for seed in range(400)]
    assert {len(each) for each in draws} == {fanout}
    assert all(len(set(each)) == fanout for each in draws) == (fanout <= 20)
    counts, expected = np.bincount(np.concatenate(draws))[1:], 400 * fanout / 20
    assert ((counts - expected) ** 2 / expected).sum() < 43.8  # χ² with 19 degrees, at 0.001


def test_epochs_cover_the_targets_in_one_shape_and_follow_the_seed():
    graph = awkward_graph(n_nodes=2000, n_edges=30_000)

    def epochs(seed):
        targets = np.arange(2000) % 2 == 0
        sampler = zoo.NeighbourSampler(graph, [3, 4], 64, targets=targets, shuffle=True, seed=seed)
        return [*sampler, *sampler]

    first, again, other = epochs(0), epochs(0), epochs(1)
    assert len({jax.tree.structure(sample) for sample in first + other}) == 1
    seen = np.concatenate([sample.targets[sample.mask] for sample in first]).reshape(2, -1)
    assert np.array_equal(np.sort(seen), [np.arange(0, 2000, 2)] * 2)
    assert not np.array_equal(*seen)
    assert all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(again)))
    assert not np.array_equal(first[0].targets, other[0].targets)
    assert np.mean([sample.context.node_mask.mean() for sample in first]) > 0.75


def test_a_batch_that_overruns_the_shape_loses_nothing():
    sampler = zoo.NeighbourSampler(STAR, [-1], 1, targets=[5])
    assert sorted(edges_of(sampler.sample([0]))[0]) == list(range(1, 21))


def test_a_typed_graph_draws_for_each_relation():
    graph, papers = library(), np.arange(5, 13)
    sample = zoo.NeighbourSampler(graph, [1, 2], targets=papers).sample(papers)
    sent, received, relations = edges_of(sample)
    assert set(zip(sent, received, relations, strict=True)) <= set(zip(*graph[3:0:-1], strict=True))
    drawn = collections.Counter(zip(received, relations, strict=True))
    for (node, relation), count in collections.Counter(zip(*graph[2:0:-1], strict=True)).items():
        if node in sample.context.numbers[: sample.graph.globals.within(1)[0]]:
            assert drawn[node, relation] == min(count, 1 if node in papers else 2)
    nodes, mask = sample.context.numbers, sample.context.node_mask
    assert np.array_equal(ops.node_types(sample.graph)[mask], types_of(graph)[nodes[mask]])
    assert np.array_equal(ops.dense(sample.graph.nodes)[mask], ops.dense(graph.nodes)[nodes[mask]])


def test_parts_hold_the_whole_batch_and_count_each_node_once():
    graph = awkward_graph(n_nodes=60, n_edges=300)
    samplers = (
        zoo.NeighbourSampler(graph, [2, 3], 10, parts=Parts(n, (*range(n),))) for n in (1, 3)
    )
    (whole,), parts = ([own for (own,) in next(sampler.epoch(7))] for sampler in samplers)

    def counted(samples):
        return sorted(n for each in samples for n in each.context.numbers[each.context.node_mask])

    def edges(samples):
        return {edge for each in samples for edge in zip(*edges_of(each)[:2], strict=True)}

    assert (counted(parts), edges(parts)) == (counted([whole]), edges([whole]))
    assert len({jax.tree.structure(part) for part in parts}) == 1
    assert all(len(edges([part])) < len(edges([whole])) for part in parts)


def test_walks_pair_near_nodes_and_draw_negatives_by_degree():
    ring = np.arange(30)
    ends = np.append(ring, [0] * 15), np.append((ring + 1) % 30, range(30, 45))
    graph = make_graph(np.hstack(ends), np.hstack(ends[::-1]), np.zeros((46, 1), "f4"))
    sampler = WalkSampler(IndexedGraph(graph), [1], 50, walks=20, length=3, negatives=40)
    batches = [sample.targets[sample.mask] for sample in sampler]
    pairs = np.concatenate([batch[40:] for batch in batches]).reshape(-1, 2)
    steps = np.zeros((46, 46))
    steps[graph.senders, graph.receivers] = 1
    assert (steps + steps @ steps)[*pairs.T].all()
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert set(pairs[:, 0]) == set(range(45))
    chances = steps.sum(0) ** 0.75 / (steps.sum(0) ** 0.75).sum()
    negatives = np.concatenate([batch[:40] for batch in batches])
    assert np.bincount(negatives, minlength=46) / len(negatives) == pytest.approx(chances, abs=0.02)


def test_work_runs_ahead_of_its_use():
    second_began = threading.Event()
    results = ahead(lambda n: second_began.set() if n == 1 else n, [(0,), (1,), (2,)])
    assert next(results) == 0
    assert second_began.wait(30)
    assert list(results) == [None, 2]


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f2", "C"), (">f8", "F")])
def test_features_in_npy_files_stay_on_disk(tmp_path, dtype, order):
    arrays = blobs()
    arrays["node_features"] = arrays["node_features"].astype("f2").astype(dtype, order)
    mapped = zoo.load_dataset(
        save_npy(tmp_path / "Blobs", {k.upper(): v for k, v in arrays.items()})
    )
    held = zoo.load_dataset(save(tmp_path / "blobs.npz", arrays))
    assert isinstance(mapped.graph.nodes, np.memmap)
    for rows in (Preprocessing(), Preprocessing(normalise_rows=True)):
        graphs = preprocess_lazily(mapped.graph, rows), preprocess(held.graph, rows)
        first, second = (zoo.NeighbourSampler(each, [2, 2]).sample([3, 1]) for each in graphs)
        assert all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "node_features.npy is cut off"),
        (lambda file: np.save(file, np.array([{}])), "no array of numbers"),
        (lambda file: np.save(file, np.full((90, 2), np.inf)), "Feature 0 of node 0"),
        (lambda file: file.with_name("edges.npy").unlink(), "lacks the arrays edges"),
    ],
)
def test_bad_npy_files_are_refused_by_name(tmp_path, damage, message):
    damage(save_npy(tmp_path / "blobs", blobs()) / "node_features.npy")
    with pytest.raises(zoo.InputError, match=message):
        zoo.load_dataset(tmp_path / "blobs")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fanout": []}, "fanout must list"),
        ({"fanout": [0, 2]}, "fanout must list"),
        ({"fanout": 3}, "fanout must list"),
        ({"batch_size": 0}, "batch_size"),
        ({"targets": [21]}, "from 0 to 20"),
        ({"targets": []}, "one or more nodes"),
        ({"graph": STAR._replace(senders=STAR.senders + 1)}, "edges name nodes from 2 to 21"),
        ({"graph": STAR._replace(nodes=STAR.nodes[:5])}, "there are 5 nodes"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.NeighbourSampler(**{"graph": STAR, "fanout": [2]} | change)
