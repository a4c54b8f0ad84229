"""Tables that compare the contenders of each race."""

import itertools
import statistics
from collections.abc import Sequence

from harness.peers.contender import NOT_BASELINES, OURS
from harness.report.tables import Table, figure
from harness.storage import Record

Races = dict[str, list[Record]]  # by the workload's name; the twins come first

AIM = 3
_TENFOLD = {"small": "big"}


def races_of(records: Sequence[Record]) -> Races:
    return {name: list(group) for name, group in itertools.groupby(records, _workload)}


def best_peer(race: Sequence[Record], key: str) -> float:
    return min(record[key] for record in race if record["library"] not in NOT_BASELINES)


def lead(race: Sequence[Record], key: str) -> float:
    return best_peer(race, key) / max(_worse(race, "ours", key), 1e-3)


def verdict(races: Races, key: str) -> str:
    leads = [lead(race, key) for race in races.values()]
    return (
        f"Of {len(leads)} rows, {sum(x >= 2 for x in leads)} lead by 2× or more and "
        f"{sum(x >= AIM for x in leads)} by {AIM}×. "
        f"The geometric mean is {statistics.geometric_mean(leads):.1f}×."
    )


def side_by_side(races: Races, key: str) -> Table:
    everyone = [each for race in races.values() for each in race if each["library"] != "loop"]
    ordered = sorted(everyone, key=lambda each: (each["library"] != "ours", each["library"]))
    contenders, rows = list(dict.fromkeys(map(_contender, ordered))), []
    floors = key == "step_ms" and any("floor_ms" in each for each in everyone)
    for name, race in races.items():
        figures = {_contender(each): figure(each[key]) for each in race if key in each}
        row = [name, *(figures.get(each, "–") for each in contenders), f"{lead(race, key):.2f}×"]
        rows.append(row + [_over_floor(race)] * floors)
    return Table(["workload", *contenders, "lead", *["over floor"] * floors], rows).on(everyone)


def profiles(races: Races) -> Table:
    """Of the steps that fall short of the aim."""
    rows = []
    for name, race in races.items():
        if "profile" in race[0] and (own := lead(race, "step_ms")) < AIM:
            shares = ", ".join(f"{kind} {share:.0%}" for kind, share in race[0]["profile"].items())
            rows.append([name, f"{own:.2f}×", _over_floor(race), shares])
    return Table(["workload", "lead", "over floor", "where the time goes"], rows)


def own_loops(races: Races) -> Table:
    rows = []
    for name, race in races.items():
        if any(record["library"] == "loop" for record in race):
            ours, loop = (_worse(race, library, "step_ms") for library in OURS)
            ahead = best_peer(race, "step_ms") / loop
            rows.append(
                [name, figure(ours), figure(loop), f"{loop / ours - 1:+.0%}", f"{ahead:.2f}×"]
            )
    return Table(["workload", "harness", "own loop", "difference", "its lead"], rows)


def growth(races: Races) -> Table:
    rows = []
    for name, race in races.items():
        data = race[0]["data"]
        if data in _TENFOLD and (larger := races.get(name.replace(data, _TENFOLD[data]))):
            keys = ("step_ms", "inference_ms", "peak_mb", "step_mb")
            ratios = (
                _worse(larger, "ours", key) / _worse(race, "ours", key)
                for key in keys
                if key in race[0]
            )
            rows.append([name, *(f"{ratio:.1f}×" for ratio in ratios)])
    header = ["from", "step", "inference", "peak memory", "memory of steps"]
    return Table(header[: max(map(len, rows), default=0)], rows)


def _worse(race: Sequence[Record], library: str, key: str) -> float:
    return max(record[key] for record in race if record["library"] == library)


def _over_floor(race: Sequence[Record]) -> str:
    floor = race[0].get("floor_ms")
    return f"{_worse(race, 'ours', 'step_ms') / floor:.1f}×" if floor else "–"


def _workload(record: Record) -> str:
    layers = f"{record['layers']} × " if record["layers"] else "width "
    name = f"{record['model']}, {record['data']}, {layers}{record['hidden']}"
    return f"{name}, batch {size}" if (size := record["batch_size"]) else name


def _contender(record: Record) -> str:
    return f"{record['library']} {record['style']}".removeprefix("ours ")
