"""A folder of arrays as Orbax writes them, beside a JSON card with a digest of both."""

import errno
import hashlib
import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from zoo.errors import InputError

CARD, ARRAYS = "card.json", "weights"
ROWS = "rows.npz"

logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax narrates every save


def write(
    folder: Path, card: dict[str, Any], arrays: dict[str, Any], rows: bytes | None = None
) -> None:
    """Write a directory atomically.

    Args:
        folder: The directory to create.
        card: The content of `CARD`, without its digest.
        arrays: A pytree of arrays.
        rows: The content of `ROWS`, if there is any.
    """
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft = Path(scratch).resolve() / "draft"
        try:
            with _checkpointer() as checkpointer:
                # NumPy arrays record no device, so they restore on any.
                checkpointer.save(draft / ARRAYS, jax.tree.map(np.asarray, arrays))
        except ValueError as error:  # TensorStore's, which hold the system's error only as text
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(folder)) from error
            raise
        (draft / ARRAYS / "commit_success.txt").write_text("")  # Orbax names the user's path here
        if rows is not None:
            (draft / ROWS).write_bytes(rows)
        signed = card | {"sha256": _digest(card, draft)}
        (draft / CARD).write_text(json.dumps(signed, indent=1) + "\n", "utf-8")
        draft.rename(folder)


def read_card(folder: Path, latest_format: int) -> dict[str, Any]:
    """Orbax must not meet a damaged file: its errors come from threads, and name no cause."""
    try:
        card = json.loads((folder / CARD).read_bytes())
        version, digest = card["format_version"], card.pop("sha256", None)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"It is damaged: {CARD} is missing or unreadable.") from error
    if version not in range(1, latest_format + 1):
        raise InputError(f"It has format {version}; this release reads up to {latest_format}.")
    if digest != _digest(card, folder):
        raise InputError("It is damaged: what it holds is not what was saved.")
    return card


def read_arrays(folder: Path) -> dict[str, Any]:
    with _checkpointer() as checkpointer:
        return checkpointer.restore((folder / ARRAYS).resolve())


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other process of a distributed run."""
    me = jax.process_index()
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(me, {me})}
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(**alone), **alone)


def _digest(card: dict[str, Any], folder: Path) -> str:
    digest = hashlib.sha256(json.dumps(card, sort_keys=True).encode())
    files = (path for path in (*(folder / ARRAYS).rglob("[!.]*"), folder / ROWS) if path.is_file())
    for name in sorted(path.relative_to(folder).as_posix() for path in files):
        digest.update(name.encode() + (folder / name).read_bytes())
    return digest.hexdigest()
