"""Writes users.csv and friendships.csv: invented users, who tend to leave when their friends do."""

import csv
from pathlib import Path

import numpy as np

random, count = np.random.default_rng(0), 2000
circles = random.integers(0, 100, count)
ages, plans = random.integers(18, 70, count), random.choice(["free", "basic", "pro"], count)
joined = np.datetime64("2023-01-01") + random.integers(0, 700, count)
mood = random.normal(size=100)[circles]
visits = random.poisson(np.exp(1.5 - 0.15 * mood))
churned = np.where(mood + (plans == "free") + random.normal(0, 0.5, count) > 0.6, "yes", "no")
churned[random.random(count) < 0.1] = ""

ids = [f"{number:04}" for number in range(count)]
chance = np.where(circles[:, None] == circles, 0.35, 0.0003)
friends = np.argwhere(np.triu(random.random((count, count)) < chance, 1))
tables = {
    "users.csv": [
        ("user_id", "age", "plan", "joined", "visits", "churned"),
        *zip(ids, ages, plans, joined, visits, churned, strict=True),
    ],
    "friendships.csv": [("user", "friend"), *((ids[a], ids[b]) for a, b in friends)],
}
for name, rows in tables.items():
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
