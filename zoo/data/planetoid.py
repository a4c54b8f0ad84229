"""The citation graphs of Yang et al. 2016, with their public split."""

import collections
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from zoo.data.dataset import Dataset, Split, node_dataset
from zoo.errors import InputError

_VALIDATION_NODES = 500


class _PickledCsr:
    """Receives the attributes of a pickled `csr_matrix`, so that no SciPy class has to."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    _shape: tuple[int, int]

    def toarray(self) -> np.ndarray:
        return scipy.sparse.csr_array((self.data, self.indices, self.indptr), self._shape).toarray()


_reconstruct_array = np.empty(0).__reduce__()[0]  # its module is private, and has been renamed
# Every global in the published files, which Python 2 wrote.
_ALLOWED_GLOBALS = {
    ("__builtin__", "list"): list,
    ("collections", "defaultdict"): collections.defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): _reconstruct_array,
    ("scipy.sparse.csr", "csr_matrix"): _PickledCsr,
}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED_GLOBALS:
            raise InputError(f"A Planetoid file must not refer to {module}.{name}.")
        return _ALLOWED_GLOBALS[module, name]


def read_planetoid(name: str, files: Mapping[str, Path]) -> Dataset:
    """Read a Planetoid dataset. Its pickles can import nothing.

    Args:
        name: The dataset's name, as in `ind.NAME.graph`.
        files: The path of each `ind.NAME.*` file, by file name.

    Returns:
        The dataset, with the public split.
    """

    def unpickle(part: str) -> Any:
        with files[f"ind.{name}.{part}"].open("rb") as file:
            return _AllowListUnpickler(file, encoding="latin1").load()

    neighbours, others = unpickle("graph"), unpickle("allx").toarray()
    test = np.loadtxt(files[f"ind.{name}.test.index"], np.int64)
    # Citeseer's numbering has gaps among the test nodes: those keep no features and no label.
    features = np.zeros((len(neighbours), others.shape[1]), np.float32)
    labels = np.full(len(neighbours), -1)
    features[: len(others)], labels[: len(others)] = others, unpickle("ally").argmax(1)
    features[test], labels[test] = unpickle("tx").toarray(), unpickle("ty").argmax(1)
    edges = np.array([(i, j) for i, js in neighbours.items() for j in js])
    n_train = len(unpickle("y"))
    split = Split(np.arange(n_train), n_train + np.arange(_VALIDATION_NODES), np.sort(test))
    return node_dataset(name, features, edges, labels, [split])
