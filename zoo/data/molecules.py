"""Molecules as graphs, with the features of the Open Graph Benchmark (Hu et al. 2020).

Each feature is one-hot, so a linear layer on them is the sum of embeddings that OGB's models use.
Unlike in OGB's files, a chiral tag is the centre's R or S, which no spelling of the SMILES changes.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jraph import GraphsTuple

from zoo.data.graphs import join_graphs, one_hot
from zoo.data.stereochemistry import assign_cip_tags, canonicalise_atom_order
from zoo.errors import InputError

_OTHER = "other"
# By RDKit's method, the values in the order of OGB's codes. An unlisted value takes the last.
_ATOM: dict[str, list[Any]] = {
    "AtomicNum": [*range(1, 119), _OTHER],
    "ChiralTag": [
        "CHI_UNSPECIFIED",
        "CHI_TETRAHEDRAL_CW",
        "CHI_TETRAHEDRAL_CCW",
        "CHI_OTHER",
        _OTHER,
    ],
    "TotalDegree": [*range(11), _OTHER],
    "FormalCharge": [*range(-5, 6), _OTHER],
    "TotalNumHs": [*range(9), _OTHER],
    "NumRadicalElectrons": [*range(5), _OTHER],
    "Hybridization": ["SP", "SP2", "SP3", "SP3D", "SP3D2", _OTHER],
    "IsAromatic": [False, True],
    "IsInRing": [False, True],
}
_BOND: dict[str, list[Any]] = {
    "BondType": ["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC", _OTHER],
    "Stereo": [f"STEREO{kind}" for kind in ("NONE", "Z", "E", "CIS", "TRANS", "ANY")],
    "IsConjugated": [False, True],
}


def _names(listed: dict[str, list[Any]]) -> list[str]:
    return [f"{name} {value}" for name, values in listed.items() for value in values]


FEATURES = (*_names(_ATOM), *_names(_BOND))


class Molecules(NamedTuple):
    """OGB's tables: a code per feature of each atom and bond. A bond's ends count per molecule."""

    atoms: np.ndarray
    bonds: np.ndarray
    ends: np.ndarray
    n_atoms: np.ndarray
    n_bonds: np.ndarray

    def graph(self) -> GraphsTuple:
        graphs, starts = np.arange(len(self.n_atoms)), self.n_atoms.cumsum() - self.n_atoms
        if ((self.ends < 0) | (self.ends >= self.n_atoms.repeat(self.n_bonds)[:, None])).any():
            raise InputError("A bond names an atom that its molecule does not have")
        ends = self.ends + starts.repeat(self.n_bonds)[:, None]
        atoms, bonds = _one_hot(self.atoms, _ATOM), _one_hot(self.bonds, _BOND)
        return join_graphs(graphs.repeat(self.n_atoms), atoms, ends, bonds, len(graphs))


def from_smiles(smiles: str | Sequence[str]) -> GraphsTuple:
    """Convert molecules to graphs. It needs RDKit: `pip install "gnn-zoo[molecules]"`.

    Args:
        smiles: One SMILES, or several. All spellings of a molecule give the same graph.

    Returns:
        One batch of graphs, each with its atoms in the order of RDKit's canonical SMILES.
    """
    texts = [smiles] if isinstance(smiles, str) else list(smiles)

    def checked(number: int, text: str) -> Any:
        if (molecule := parse(text)) is None:
            raise InputError(f"RDKit cannot read SMILES number {number}, {text!r}.")
        return canonicalise_atom_order(molecule)

    return featurise(itertools.starmap(checked, enumerate(texts, 1))).graph()


def parse(smiles: str) -> Any:
    """RDKit's molecule, or None if the text is not one."""
    options = rdkit().Chem.SmilesParserParams()
    options.parseName = False  # or all that follows a space would be dropped
    with rdkit().rdBase.BlockLogs():
        molecule = rdkit().Chem.MolFromSmiles(smiles.strip(), options)
    return molecule if molecule is not None and molecule.GetNumAtoms() else None


def scaffold(molecule: Any) -> str:
    """Its rings and what links them (Bemis and Murcko 1996)."""
    murcko = rdkit().Chem.Scaffolds.MurckoScaffold
    return murcko.MurckoScaffoldSmiles(mol=molecule, includeChirality=True)


def featurise(molecules: Iterable[Any], written_order: bool = False) -> Molecules:
    """Encode the atoms and bonds of molecules, in the order that RDKit has them.

    Args:
        molecules: RDKit molecules.
        written_order: Keep RDKit's chiral tags, which follow the order of the written SMILES.
            Checkpoints of formats 1 to 4 were trained on those.

    Returns:
        OGB's tables.
    """
    atom_codes, bond_codes = _coder(_ATOM), _coder(_BOND)
    atoms, bonds, ends, counts = (list[Any]() for _ in range(4))
    for molecule in molecules if written_order else map(assign_cip_tags, molecules):
        own = list(molecule.GetBonds())
        atoms += map(atom_codes, molecule.GetAtoms())
        bonds += map(bond_codes, own)
        ends += [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in own]
        counts.append((molecule.GetNumAtoms(), len(own)))
    tables = zip((atoms, bonds, ends, counts), (len(_ATOM), len(_BOND), 2, 2), strict=True)
    *rows, sizes = (np.array(table, np.int64).reshape(-1, width) for table, width in tables)
    return Molecules(*rows, *sizes.T)


def rdkit() -> Any:
    try:
        import rdkit.Chem.Scaffolds.MurckoScaffold
    except ImportError:
        raise InputError('Reading SMILES needs RDKit: pip install "gnn-zoo[molecules]".') from None
    return rdkit


def _coder(listed: dict[str, list[Any]]) -> Any:
    readers = [
        (name if name == "IsInRing" else f"Get{name}", {str(v): k for k, v in enumerate(values)})
        for name, values in listed.items()
    ]
    return lambda part: [
        codes.get(str(getattr(part, method)()), len(codes) - 1) for method, codes in readers
    ]


def _one_hot(codes: np.ndarray, listed: dict[str, list[Any]]) -> np.ndarray:
    sizes = np.array([len(values) for values in listed.values()])
    if codes.shape[1] != len(sizes) or ((codes < 0) | (codes >= sizes)).any():
        raise InputError("Its features are not the codes that OGB gives atoms and bonds")
    return one_hot(codes + sizes.cumsum() - sizes, _names(listed)).values
