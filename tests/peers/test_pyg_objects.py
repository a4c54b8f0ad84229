"""To PyTorch Geometric's objects and back."""

import numpy as np
import pytest

import zoo

pytest.importorskip("torch_geometric")


@pytest.mark.parametrize("name", ["citeseer", "mutag", "imdb"])
def test_a_dataset_comes_back_from_pyg(name):
    data = zoo.load_dataset(name)
    objects = zoo.to_pyg(data)
    assert all(each.validate() for each in (objects if name == "mutag" else [objects]))
    back = zoo.load_dataset(objects)
    assert (back.level, back.types) == (data.level, data.types)
    np.testing.assert_array_equal(back.labels, data.labels)
    assert len(back.graph.senders) == len(data.graph.senders)
    if name != "imdb":  # whose types come back in sorted order
        np.testing.assert_array_equal(back.graph.nodes, data.graph.nodes)
        assert (zoo.to_scipy(back) != zoo.to_scipy(data)).nnz == 0
    if name != "mutag":
        assert all(map(np.array_equal, back.splits[0], map(np.sort, data.splits[0])))
