"""Memory limits of Linux control groups, v1 and v2, as containers, systemd and SLURM set them."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class MemoryLimit(NamedTuple):
    """One cgroup's limit, and the usage of all its processes without reclaimable page cache."""

    limit_bytes: int
    used_bytes: int


def read_memory_limits(mount: Path, membership_file: Path) -> list[MemoryLimit]:
    """Read the memory limits of a process's cgroup and of its ancestors.

    Args:
        mount: Where the cgroup file systems are mounted, normally `/sys/fs/cgroup`.
        membership_file: The process's `/proc/PID/cgroup`.

    Returns:
        Every limit that applies. Missing and unreadable files count as no limit.
    """
    paths = {}
    for line in _read_text(membership_file).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths.update(dict.fromkeys(controllers.split(","), path))  # v2 has the controller ""
    limits = []
    for directory in _list_ancestors(mount, paths.get("", "/")):
        statistics = _read_statistics(directory)
        used_bytes = statistics.get("anon", 0) + statistics.get("shmem", 0)
        limits += _read_limit(directory / "memory.max", used_bytes)
    for directory in _list_ancestors(mount / "memory", paths.get("memory", "/")):
        statistics = _read_statistics(directory)
        used_bytes = statistics.get("total_rss", 0) + statistics.get("total_shmem", 0)
        limits += _read_limit(directory / "memory.limit_in_bytes", used_bytes)
        if "hierarchical_memory_limit" in statistics:  # includes ancestors above the mount
            limits.append(MemoryLimit(statistics["hierarchical_memory_limit"], used_bytes))
    return limits


def _list_ancestors(mount: Path, cgroup_path: str) -> Iterator[Path]:
    """Yield `mount` and each directory from there down to the cgroup's."""
    names = PurePosixPath(cgroup_path).parts[1:]
    # Without a cgroup namespace, a container mounts only its subtree, but sees the host's path.
    while names and (".." in names or not _is_directory(mount.joinpath(*names))):
        names = names[1:]
    for depth in range(len(names) + 1):
        yield mount.joinpath(*names[:depth])


def _is_directory(path: Path) -> bool:
    try:
        return path.is_dir()
    except PermissionError:
        return False


def _read_limit(path: Path, used_bytes: int) -> list[MemoryLimit]:
    text = _read_text(path).strip()
    return [MemoryLimit(int(text), used_bytes)] if text.isdecimal() else []  # or it is "max"


def _read_statistics(directory: Path) -> dict[str, int]:
    rows = (line.partition(" ") for line in _read_text(directory / "memory.stat").splitlines())
    return {name: int(value) for name, _, value in rows if value.isdecimal()}


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="surrogateescape")
    except OSError:
        return ""
