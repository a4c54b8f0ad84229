"""Molecule features depend on the molecule, and not on how its SMILES is written."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

import zoo
from zoo.data import moleculenet, molecules, stereochemistry

STEREOISOMERS = {
    "serine": ["OC[C@H](N)C(=O)O", "OC[C@@H](N)C(=O)O", "OCC(N)C(=O)O"],
    "tartaric acid, with its meso form": [
        "OC(=O)[C@H](O)[C@@H](O)C(=O)O",
        "OC(=O)[C@@H](O)[C@H](O)C(=O)O",
        "OC(=O)[C@H](O)[C@H](O)C(=O)O",
    ],
    "1,4-dimethylcyclohexane": ["C[C@H]1CC[C@@H](C)CC1", "C[C@H]1CC[C@H](C)CC1"],
    "decalin": ["C1CC[C@H]2CCCC[C@@H]2C1", "C1CC[C@H]2CCCC[C@H]2C1"],
    "pseudoasymmetric pentitols": [
        "OC[C@H](O)[C@H](O)[C@H](O)CO",
        "OC[C@H](O)[C@@H](O)[C@H](O)CO",
    ],
    "inositol": [
        "O[C@H]1[C@H](O)[C@@H](O)[C@H](O)[C@@H](O)[C@@H]1O",
        "O[C@H]1[C@H](O)[C@@H](O)[C@H](O)[C@@H](O)[C@H]1O",
    ],
    "camphor": ["CC1(C)[C@@H]2CC[C@@]1(C)C(=O)C2", "CC1(C)[C@H]2CC[C@]1(C)C(=O)C2"],
    "a sulfoxide": ["C[S@](=O)c1ccccc1", "C[S@@](=O)c1ccccc1"],
    "a diene": ["C/C=C/C=C/CO", r"C/C=C\C=C/CO", r"C/C=C/C=C\CO", "CC=CC=CCO"],
    "a salt": ["C/C=C/[C@H](O)C(=O)[O-].[Na+]", r"C/C=C\[C@H](O)C(=O)[O-].[Na+]"],
}
ALL_SMILES = [smiles for isomers in STEREOISOMERS.values() for smiles in isomers]


def serialise_graph(smiles):
    return [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(zoo.from_smiles(smiles))]


def get_sorted_codes(smiles):
    """Return the atom and bond codes, featurised in the written order and then sorted."""
    tables = molecules.featurise([molecules.parse(smiles)])
    return sorted(tables.atoms.tolist()), sorted(tables.bonds.tolist())


@pytest.mark.parametrize("family", STEREOISOMERS)
@given(seed=st.integers(1, 2**31 - 1))
def test_random_spellings_give_the_same_graph(family, seed):
    for smiles in STEREOISOMERS[family]:
        (spelling,) = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), 1, seed)
        assert serialise_graph(spelling) == serialise_graph(smiles)
        assert get_sorted_codes(spelling) == get_sorted_codes(smiles)


@pytest.mark.parametrize("family", STEREOISOMERS)
def test_stereoisomers_give_different_graphs(family):
    graphs = {str(serialise_graph(smiles)) for smiles in STEREOISOMERS[family]}
    assert len(graphs) == len(STEREOISOMERS[family])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Oc1ccccc1", "[H]OC1=CC=CC=C1"),
        ("CC(C)O", "[CH3:1][C@H]([CH3:2])[OH:3]"),
        ("C[N+](=O)[O-]", "O=N(=O)C"),
    ],
)
def test_equivalent_notations_give_the_same_graph(first, second):
    assert serialise_graph(first) == serialise_graph(second)


@pytest.mark.parametrize(
    ("smiles", "expected"), [("F[C@H](Cl)Br", "CW"), ("Cl[C@H](F)Br", "CCW")], ids="RS"
)
def test_chiral_tag_is_the_cip_descriptor(smiles, expected):
    column = molecules.FEATURES.index(f"ChiralTag CHI_TETRAHEDRAL_{expected}")
    assert zoo.from_smiles(smiles).nodes[:, column].sum() == 1


def test_centres_beyond_the_cip_iteration_limit_get_the_tag_other(monkeypatch):
    monkeypatch.setattr(stereochemistry, "_MAX_CIP_ITERATIONS", 1)
    column = molecules.FEATURES.index("ChiralTag CHI_OTHER")
    assert zoo.from_smiles(STEREOISOMERS["inositol"][0]).nodes[:, column].sum() == 6


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "isomers.csv"
    rows = (f"{smiles},{index}" for index, smiles in enumerate(ALL_SMILES))
    path.write_text("\n".join(["smiles,y", *rows]))
    return path


@pytest.mark.parametrize("suffix", [".zip", ".sha256"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_corrupt_cache_is_rebuilt(table, suffix, kept_fraction):
    path = moleculenet.featurised(table, ["smiles", "y"]).with_suffix(suffix)
    expected = path.read_bytes()
    path.write_bytes(expected[: int(kept_fraction * len(expected))])
    moleculenet.featurised(table, ["smiles", "y"])
    assert path.read_bytes() == expected


def test_cache_is_reused_only_for_the_same_features(table, monkeypatch):
    path = moleculenet.featurised(table, ["smiles", "y"])
    inode = path.stat().st_ino
    assert moleculenet.featurised(table, ["smiles", "y"]).stat().st_ino == inode
    assert moleculenet.featurised(table, ["smiles", "y"], True).read_bytes() != path.read_bytes()
    monkeypatch.setattr(moleculenet, "_FEATURES_VERSION", 0)
    assert moleculenet.featurised(table, ["smiles", "y"]) != path
