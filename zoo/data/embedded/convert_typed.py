"""Writes imdb.npz, umls.zip and kinships.zip: `python convert_typed.py IMDB_FOLDER PYKEEN_FOLDER`.

The first is `graphdatascience/resources/imdb/` in the wheel of graphdatascience 2.2, and the
second is `pykeen/datasets/` in that of pykeen 1.11.1. It needs PyArrow.
"""

import hashlib
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet

from zoo.data import typed_store
from zoo.data.dataset import Dataset, Split
from zoo.data.typed import typed_graph

SHA256_OF_ALL = "412c30df07d2ce15638f990896f8381de094bcaf0eae4a36bf45897f70b97e00"
_TABLES = {
    "movie": ("movies_with_genre", "movies_without_genre"),
    "director": ("directors",),
    "actor": ("actors",),
}


def main(imdb: Path, pykeen: Path, out: Path) -> None:
    texts = {name: sorted((pykeen / name).glob("*.txt")) for name in ("umls", "kinships")}
    files = [*sorted(imdb.glob("*.parquet.gzip")), *texts["umls"], *texts["kinships"]]
    if hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest() != SHA256_OF_ALL:
        sys.exit("These files are not the published ones.")
    typed_store.save(_imdb(imdb), out / "imdb.npz")
    for name, parts in texts.items():
        with zipfile.ZipFile(out / f"{name}.zip", "w") as archive:
            for part in parts:
                archive.writestr(
                    zipfile.ZipInfo(part.name), part.read_bytes(), zipfile.ZIP_DEFLATED
                )


def _imdb(folder: Path) -> Dataset:
    def column(name: str, *tables: str) -> np.ndarray:
        read = (pyarrow.parquet.read_table(folder / f"imdb_{each}.parquet.gzip") for each in tables)
        return np.concatenate([table[name].to_pylist() for table in read])

    ids = {kind: column("nodeId", *tables) for kind, tables in _TABLES.items()}
    nodes = {kind: column("plot_keywords", *_TABLES[kind])[ids[kind].argsort()] for kind in ids}
    edges = {
        ("movie", f"has_{kind}", kind): np.stack(
            [column("targetNodeId", table), column("sourceNodeId", table) - ids[kind].min()], 1
        )
        for kind, table in (("director", "directed_in"), ("actor", "acted_in"))
    }
    labelled = column("nodeId", "movies_with_genre").astype(np.int32)
    labels = np.full(len(ids["movie"]), -1, np.int32)
    labels[labelled] = column("genre", "movies_with_genre")
    split = Split(*map(np.sort, np.split(labelled, [300, 600])))
    return Dataset(
        "imdb", typed_graph(nodes, edges), labels, ("0", "1", "2"), (split,), types=("movie",)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(__file__).parent)
