import collections
import io
import pickle
import re
import sys

import numpy as np
import pytest
import scipy.sparse

import zoo
from tests.files import blobs, save
from zoo.data.planetoid import read_planetoid


def test_embedded_citeseer_has_the_published_counts():
    data = zoo.load_dataset("CiteSeer")
    graph = data.graph
    assert (graph.nodes.shape, graph.senders.shape, len(data.classes)) == ((3327, 3703), (9104,), 6)
    assert [len(part) for part in data.splits[0]] == [120, 500, 1000]
    assert np.bincount(data.labels[data.splits[0].train]).tolist() == [20] * 6
    assert (data.labels[graph.senders] == data.labels[graph.receivers]).mean() > 0.72


def test_edges_are_mirrored_and_merged(tmp_path):
    edges = np.array([[3, 1], [1, 3], [3, 1], [2, 2], [0, 3]])
    graph = zoo.load_dataset(save(tmp_path / "a.npz", blobs() | {"edges": edges})).graph
    assert (graph.senders.tolist(), graph.receivers.tolist()) == ([3, 3, 0, 1], [0, 1, 3, 3])


@pytest.mark.parametrize(
    "respell",
    [
        lambda a: {key.upper(): value for key, value in a.items()},
        lambda a: a | {"edges": a["edges"].T.astype(np.uint8)},
        lambda a: a | {"node_labels": 10.0 * a["node_labels"][:, None]},
        lambda a: a | {"node_labels": np.array(["ant", "bee", "cat"])[a["node_labels"]]},
        lambda a: a | {"train_masks": a["train_masks"].T.astype(int)},
        lambda a: a | {"node_features": np.asfortranarray(a["node_features"], ">f8")},
        lambda a: a | {"notes": np.array([{}], object)},
    ],
)
def test_other_spellings_give_the_same_dataset(tmp_path, respell):
    clean = zoo.load_dataset(save(tmp_path / "clean.npz", blobs()))
    assert zoo.load_dataset(save(tmp_path / "other.npz", respell(blobs()))).digest == clean.digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": np.array([[0, 1], [2, 90], [1, 1]])}, r"Edge 1 joins \[2, 90\]"),
        ({"edges": np.array([[0, 1.5], [0, 1], [1, 1]])}, "whole numbers"),
        ({"edges": np.zeros((4, 3))}, r"shape \(edges, 2\)"),
        ({"node_features": np.full((90, 2), 1e300)}, "Feature 0 of node 0"),
        ({"node_features": np.array([[{}]] * 90, object)}, "Object arrays"),
        ({"node_labels": np.zeros(90)}, "fewer than two classes"),
        ({"node_labels": np.arange(89)}, "labels have shape"),
        ({"node_labels": np.arange(90) % 4 - 1}, "node 0, which has no label"),
        ({"val_masks": np.ones((2, 90), bool)}, "more than one part"),
        ({"val_masks": np.zeros((2, 90), bool)}, "validation part of split 0 is empty"),
        ({"val_masks": np.arange(90)}, "true or false"),
        ({"test_masks": None}, "lacks the arrays test_masks"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, change, message):
    arrays = {key: value for key, value in (blobs() | change).items() if value is not None}
    with pytest.raises(zoo.InputError, match=rf"bad\.npz.*{message}"):
        zoo.load_dataset(save(tmp_path / "bad.npz", arrays))


def test_a_file_damaged_anywhere_is_refused_or_unchanged(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, **blobs())
    whole, digest, refused = path.read_bytes(), zoo.load_dataset(path).digest, 0
    for place in range(0, len(whole), 7):
        for damaged in (whole[:place], whole[:place] + b"\xff" + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert zoo.load_dataset(path).digest == digest
            except zoo.InputError:
                refused += 1
    assert refused > len(whole) // 7


def csr_arrays(prefix, matrix):
    matrix = scipy.sparse.csr_array(matrix)
    return {
        f"{prefix}_{key}": getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")
    }


def test_the_sparse_layout_gets_ten_splits_by_class(tmp_path):
    features, labels = np.eye(200)[:, :7], np.repeat([0, 1, 2], [100, 91, 9])
    arrays = csr_arrays("adj", np.eye(200, k=1)) | csr_arrays("attr", features) | {"labels": labels}
    data = zoo.load_dataset(save(tmp_path / "a.npz", arrays))
    np.testing.assert_array_equal(data.graph.nodes, features)
    assert len(data.graph.senders) == 2 * 199
    assert len({split.train.tobytes() for split in data.splits}) == 10
    counts = [np.bincount(labels[part]).tolist() for part in data.splits[0]]
    assert counts == [[20, 20, 3], [30, 30, 3], [50, 41, 3]]
    for change, message in (
        ({"attr_shape": (200, 10**9)}, "the limit is 8 GiB"),
        ({"attr_indices": np.full(7, 99)}, "not a CSR matrix"),
    ):
        with pytest.raises(zoo.InputError, match=message):
            zoo.load_dataset(save(tmp_path / "b.npz", arrays | change))


def pickle_as_python_2(value):
    """Protocol 2, with the module names of the published files and bytes as Python 2's `str`."""

    class Pickler(pickle._Pickler):
        def save(self, value, save_persistent_id=True):
            if isinstance(value, bytes):
                self.write(pickle.BINSTRING + len(value).to_bytes(4, "little") + value)
            else:
                super().save(value, save_persistent_id)

    file = io.BytesIO()
    Pickler(file, protocol=2).dump(value)
    content = file.getvalue().replace(b"numpy._core.", b"numpy.core.")
    return re.sub(rb"scipy\.sparse\S*\ncsr_array", b"scipy.sparse.csr\ncsr_matrix", content)


def test_planetoid_rejects_a_pickle_with_an_unlisted_global(tmp_path):
    path = tmp_path / "ind.toy.graph"
    path.write_bytes(pickle.dumps(collections.OrderedDict()))
    with pytest.raises(zoo.InputError, match=r"collections\.OrderedDict"):
        read_planetoid("toy", {path.name: path})


def test_planetoid_puts_shuffled_test_rows_back_and_leaves_gaps_unlabelled(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse.csr", None)  # as in SciPy 2
    test, labels = [506, 503, 505], np.eye(3)[np.arange(507) % 3]
    features = scipy.sparse.csr_array(np.arange(507.0)[:, None])
    neighbours = collections.defaultdict(list, {node: [0] for node in range(507)})
    parts = {"allx": features[:503], "ally": labels[:503], "y": labels[:3], "graph": neighbours}
    for name, value in (parts | {"tx": features[test], "ty": labels[test]}).items():
        (tmp_path / f"ind.toy.{name}").write_bytes(pickle_as_python_2(value))
    np.savetxt(tmp_path / "ind.toy.test.index", test, "%d")
    data = read_planetoid("toy", {path.name: path for path in tmp_path.iterdir()})
    assert data.graph.nodes[503:, 0].tolist() == [503, 0, 505, 506]
    assert data.labels[503:].tolist() == [2, -1, 1, 2]
    assert [part[[0, -1]].tolist() for part in data.splits[0]] == [[0, 2], [3, 502], [503, 506]]


@pytest.mark.parametrize(("file", "name"), [("=1+2 |x.npz", "1_2_x"), ("Cora.npz", "Cora-file")])
def test_a_files_name_is_harmless(tmp_path, file, name):
    assert zoo.load_dataset(save(tmp_path / file, blobs())).name == name
