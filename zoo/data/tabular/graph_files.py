"""GraphML and GML files, as NetworkX reads them."""

import collections
import gzip
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from zoo.data.dataset import reading
from zoo.data.tabular.objects import from_networkx
from zoo.data.tabular.roles import Tables
from zoo.errors import InputError

SUFFIXES = (".graphml", ".gml")
_LARGEST = 2**28  # bytes; NetworkX takes some twenty times that


def read_graph_files(paths: Mapping[str, Path]) -> Tables:
    """Several files, or several graphs in one, are a set of graphs."""
    graphs: dict[str, Any] = {}
    for stem, path in paths.items():
        own = _read(path)
        graphs |= {stem if len(own) == 1 else f"{stem} {n}": each for n, each in enumerate(own, 1)}
    name = path.name if len(paths) == 1 else path.parent.name
    tables = from_networkx(graphs, len(graphs) > 1, name)
    return tables._replace(has_positional_ids=len(graphs) > len(paths))


def _read(path: Path) -> list[Any]:
    import networkx  # here, since it is slow to import

    with reading(path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        if len(content := file.read(_LARGEST + 1)) > _LARGEST:
            raise InputError(f"The limit is {_LARGEST >> 20} MiB. Save it as tables instead")
        try:
            return (_gml if ".gml" in path.name.lower() else _graphml)(networkx, content)
        except (networkx.NetworkXError, ElementTree.ParseError, KeyError) as error:
            raise InputError(f"It is malformed: {error}") from error


def _gml(networkx: Any, content: bytes) -> list[Any]:
    """Labels are the ids if every node has its own. Without `multigraph` a repeat is refused."""
    text = re.sub(r"(?m)^\s*multigraph\s+\d", "", content.decode("utf-8-sig"))
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    graph = networkx.parse_gml(text, label=None)
    if len(set(labels := dict(graph.nodes(data="label")).values()) - {None}) < len(graph):
        return [graph]
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return [networkx.relabel_nodes(graph, dict(zip(graph, labels, strict=True)))]


def _graphml(networkx: Any, content: bytes) -> list[Any]:
    """NetworkX would merge a repeated node, and make up one that only an edge names."""
    root = ElementTree.fromstring(content)
    for element in root.findall("{*}graph"):
        ids = collections.Counter(node.get("id") for node in element.iterfind(".//{*}node"))
        for name in (name for name, count in ids.items() if count > 1):
            raise InputError(f"Two nodes have the id {name!r}. Rename one")
        ends = (e.get(end) for e in element.iterfind(".//{*}edge") for end in ("source", "target"))
        for name in (name for name in ends if name not in ids):
            raise InputError(
                f"An edge names {name!r}, which is no node. Add it, or remove the edge"
            )
    if not root.tag.startswith("{"):
        root.set("xmlns", networkx.GraphMLReader.NS_GRAPHML)
        content = ElementTree.tostring(root)
    if not (graphs := list(networkx.GraphMLReader(force_multigraph=True)(string=content))):
        raise InputError("It holds no graph")
    return graphs
