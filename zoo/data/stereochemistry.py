"""Atom order and chirality that depend on the molecule, and not on how its SMILES is written."""

from typing import Any

# The key of a checkpoint's `encoding` and `origin` for features that follow the written SMILES.
WRITTEN_ORDER = "smiles_written_order"

_MAX_CIP_ITERATIONS = 1_250_000  # about a second; highly symmetric cages need more
_TAG_NAMES = {"R": "CHI_TETRAHEDRAL_CW", "S": "CHI_TETRAHEDRAL_CCW"}


def canonicalise_atom_order(molecule: Any) -> Any:
    """Parse a molecule again from its canonical SMILES, without atom map numbers.

    Args:
        molecule: An RDKit molecule, which is not modified.

    Returns:
        The same molecule, with atoms and bonds in canonical order.
    """
    from rdkit import Chem, rdBase

    unmapped = Chem.Mol(molecule)
    mapped_atoms = [atom for atom in unmapped.GetAtoms() if atom.GetAtomMapNum()]
    for atom in mapped_atoms:
        atom.SetAtomMapNum(0)
    with rdBase.BlockLogs():
        if mapped_atoms:  # map numbers can make equivalent substituents differ
            Chem.AssignStereochemistry(unmapped, cleanIt=True, force=True)
        canonical = Chem.MolFromSmiles(Chem.MolToSmiles(unmapped))
    return unmapped if canonical is None else canonical


def assign_cip_tags(molecule: Any) -> Any:
    """Replace each tetrahedral chiral tag by the centre's Cahn-Ingold-Prelog descriptor.

    RDKit's tag is relative to the order in which the SMILES lists the centre's neighbours.

    Args:
        molecule: An RDKit molecule, which is not modified.

    Returns:
        A copy for featurisation only: R and r are clockwise, S and s anticlockwise, and a centre
        without a descriptor is `CHI_OTHER`.
    """
    from rdkit import Chem
    from rdkit.Chem import rdCIPLabeler

    centres = [
        atom.GetIdx()
        for atom in molecule.GetAtoms()
        if str(atom.GetChiralTag()) in _TAG_NAMES.values()
    ]
    if not centres:
        return molecule
    labelled = Chem.Mol(molecule)  # the labeller also rewrites the bonds' stereo
    for atom in labelled.GetAtoms():
        atom.ClearProp("_CIPCode")
    try:
        rdCIPLabeler.AssignCIPLabels(labelled, maxRecursiveIterations=_MAX_CIP_ITERATIONS)
        descriptors = [
            labelled.GetAtomWithIdx(i).GetPropsAsDict(True).get("_CIPCode", "") for i in centres
        ]
    except RuntimeError:  # the iteration limit
        descriptors = [""] * len(centres)
    tagged = Chem.Mol(molecule)
    for index, descriptor in zip(centres, descriptors, strict=True):
        tag_name = _TAG_NAMES.get(descriptor.upper(), "CHI_OTHER")
        tagged.GetAtomWithIdx(index).SetChiralTag(Chem.ChiralType.names[tag_name])
    return tagged
