"""Small datasets as a user would save them."""

import csv

import numpy as np


def blobs(n_classes=3):
    """90 nodes whose features hint at the class, and whose edges mostly stay within it."""
    random, nodes = np.random.default_rng(0), np.arange(90)
    labels = nodes % n_classes
    senders = random.integers(0, 90, 300)
    receivers = (
        senders + n_classes * random.integers(1, 20, 300) + (random.random(300) < 0.1)
    ) % 90
    parts = np.stack([nodes // 30, (nodes // 30 + 1) % 3])
    return {
        "node_features": np.eye(5)[labels] + random.normal(size=(90, 5)),
        "node_labels": labels,
        "edges": np.stack([senders, receivers], axis=1),
        **{f"{name}_masks": parts == k for k, name in enumerate(("train", "val", "test"))},
    }


def rings_and_chains(count=40):
    """TU tables. A graph's class is whether it closes, which its nodes' labels do not show."""
    random, ends, owners = np.random.default_rng(0), [], []
    for number in range(count):
        first, size = len(owners) + 1, 4 + number // 2 % 3
        pairs = [(first + i, first + (i + 1) % size) for i in range(size - number % 2)]
        ends += pairs + [pair[::-1] for pair in pairs]
        owners += [number + 1] * size
    return {
        "A": ends,
        "graph_indicator": owners,
        "graph_labels": 1 - 2 * (np.arange(count) % 2),
        "node_labels": np.full(len(owners), 7),
        "node_attributes": random.normal(50, 1e-3, (len(owners), 2)).round(1),
    }


def save_tu(folder, tables):
    folder.mkdir(parents=True)
    for name, table in tables.items():
        np.savetxt(folder / f"toy_{name}.txt", table, "%.8g", ", ")
    return folder


def save(path, arrays):
    np.savez(path, **arrays)
    return str(path)


def save_npy(folder, arrays):
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def users(count=60):
    """A table of nodes and one of edges, as rows of text. Friends mostly share `churned`."""
    random = np.random.default_rng(0)
    nodes = [["id", "spend", "plan", "joined", "active", "churned"]]
    for n in range(count):
        spend, plan = (
            f"{random.normal(20 + 2 * (n % 2), 5):.2f}",
            str(random.choice(["free", "pro"])),
        )
        joined, active = (
            f"2024-{1 + n % 12:02}-{1 + n % 28:02}",
            str(random.choice(["true", "false"])),
        )
        nodes.append(
            [f"{n:03}", spend, plan, joined, active, ["no", "yes"][n % 2] * (n < count - 5)]
        )
    pairs = {(a, (a + 2 * step) % count) for a in range(count) for step in random.integers(1, 9, 3)}
    return nodes, [["source", "target"], *([f"{a:03}", f"{b:03}"] for a, b in sorted(pairs))]


def save_rows(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def as_columns(rows):
    return {name: list(cells) for name, *cells in zip(*rows, strict=True)}
