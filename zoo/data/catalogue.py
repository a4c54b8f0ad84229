"""The named datasets, as `catalogue.toml` lists them."""

import dataclasses
import tomllib
from pathlib import Path

TASKS = ("node", "edge", "link", "graph")
EMBEDDED = Path(__file__).with_name("embedded")


@dataclasses.dataclass(frozen=True)
class Source:
    name: str
    description: str
    credit: str
    reader: str
    url: str | None = None
    files: dict[str, str] = dataclasses.field(default_factory=dict)
    folder: str | None = None  # under ZOO_DATA, if it is not `name`
    archive: str | None = None  # what `url` serves, if it does not serve the files themselves
    columns: list[str] = dataclasses.field(default_factory=list)  # the SMILES, then the targets
    folds: str | None = None  # a file of PUBLISHED_FOLDS
    addresses: dict[str, str] = dataclasses.field(default_factory=dict)  # of files not under `url`
    metric: str | None = None
    link: str | None = None  # the relation to predict, unless another is named
    # For a node type, the type from whose edges with it its features were computed.
    derived: dict[str, str] = dataclasses.field(default_factory=dict)

    def address(self, file: str) -> str:
        return self.addresses.get(file) or f"{self.url}{self.archive or file}"

    @property
    def embedded(self) -> bool:
        return self.url is None


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
PUBLISHED_FOLDS = Source("errica_splits", **_LISTED.pop("errica_splits"))
SOURCES = {name: Source(name, **entry) for name, entry in _LISTED.items()}
