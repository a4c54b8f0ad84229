"""Brings the card of an older checkpoint up to today's format, so that it predicts as it did."""

from typing import Any

from zoo.data.catalogue import SOURCES
from zoo.data.molecules import FEATURES
from zoo.data.stereochemistry import WRITTEN_ORDER


def migrate_card(card: dict[str, Any]) -> dict[str, Any]:
    """Fill in the settings whose default has changed since the card's `format_version`.

    Args:
        card: The parsed `card.json`, after its checksum has been verified.

    Returns:
        The card with those settings stated.
    """
    if card["format_version"] >= 5:
        return card
    origin = card["origin"]
    if card.get("encoding") and tuple(origin.get("features", ())) == FEATURES:
        return card | {"encoding": card["encoding"] | {WRITTEN_ORDER: True}}
    source = SOURCES.get(origin["load"])
    if source and source.reader == "smiles":
        return card | {"origin": origin | {WRITTEN_ORDER: True}}
    return card
