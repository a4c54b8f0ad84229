"""Where downloads and compiled programs are cached, and how a corrupt entry is detected."""

import hashlib
import os
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder(name: str) -> Path:
    root = os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("gnn-zoo")
    return Path(root).expanduser() / name


def append_checksum(path: Path) -> None:
    """Append the SHA-256 of a file's contents to it. Pickle and zip readers ignore such a trailer.

    Args:
        path: A completely written cache file.
    """
    checksum = hashlib.sha256(path.read_bytes()).digest()
    with path.open("ab") as file:
        file.write(checksum)


def has_valid_checksum(path: Path) -> bool:
    """Verify the trailer that `append_checksum` wrote.

    Args:
        path: A cache file.

    Returns:
        False if the file is missing, unreadable, truncated or modified.
    """
    try:
        content = memoryview(path.read_bytes())
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]
