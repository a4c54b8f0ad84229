"""Results as the terminal and a notebook show them."""

from collections.abc import Sequence
from typing import Any

import rich.box
import rich.console
import rich.table

from harness.report import tables
from harness.report.tables import Table
from harness.storage import Record

Display = Sequence[str | Table]
_BEST_TRIALS = 10
_MOST_LABELS = 8


class Outcome(dict[str, Any]):
    """What `--json` prints. It shows itself as the command does."""

    def __init__(self, record: Record, display: Display) -> None:
        super().__init__(record)
        self.display = display

    def __repr__(self) -> str:
        return as_text(self.display)

    def _repr_markdown_(self) -> str:
        return as_markdown(self.display)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))


def show(display: Display) -> None:
    console = rich.console.Console(markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = 200  # a file or a pipe has no edge to wrap at
    _print(display, console)


def as_text(display: Display) -> str:
    options: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "width": 200}
    console = rich.console.Console(**options, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        _print(display, console)
    return captured.get()


def as_markdown(display: Display) -> str:
    return "\n\n".join(x.markdown() if isinstance(x, Table) else tables.as_text(x) for x in display)


def of_training(record: Record) -> Outcome:
    published = record["published"] and tables.score(record["published"], record["metric"])
    lines, fair = of_scores(record), record["protocol"] == "fair"
    lines[1] = f"{lines[1]} (published: {published})" if published else lines[1]
    if "baseline" in record:
        lines.append(f"Without the edges (mlp): {tables.mean_score(record['baseline'])}")
    if not fair:
        lines.append(
            "GIN's optimistic protocol: the epoch was chosen on the folds that are scored."
        )
    if record["settings"].get("loss") == "walks":
        lines.append("That is a linear probe's score. Every node's embedding is in embeddings.npz.")
    if "positives" in record:
        lines.append(_format_positives(record["positives"]))
    lines += one_split(record)
    timing = f"{tables.figure(record['step_ms'])} ms a step, {record['compile_s']:.1f} s to compile"
    written = "Checkpoint and TensorBoard logs" if fair else "TensorBoard logs"
    return Outcome(record, [*lines, timing, f"{written}: {record['out']}"])


def of_scores(record: Record) -> list[str | Table]:
    who = f"{record['model']} on {record['dataset']} ({record['framework']})"
    part = "optimistic" if record.get("protocol") == "gin" else "test"
    headline = f"{who}: {part} {tables.METRIC_NAMES[record['metric']]} {tables.mean_score(record)}"
    details = [tables.details_line(record)] if "details" in record else []
    return [tables.seeds_table(record), headline, *details]


def of_tuning(record: Record) -> Outcome:
    def shown(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value).lower()

    trials, metric = [each for each in record["trials"] if "error" not in each], record["metric"]
    rows = [
        [
            str(each["trial"]),
            tables.score(each["validation"], metric),
            *map(shown, each["settings"].values()),
        ]
        for each in trials[:_BEST_TRIALS]
    ]
    header = ["trial", f"validation {tables.METRIC_NAMES[metric]}", *trials[0]["settings"]]
    failed = [f"Trial {x['trial']} failed: {x['error']}" for x in record["trials"] if "error" in x]
    lines = [
        f"The best of {len(record['trials'])} trials, without test rows. Trial 0 is the recipe.",
        *failed,
        f"TensorBoard logs: {record['out']}",
        f"To train with the best, add: --recipe {record['recipe']}",
    ]
    return Outcome(record, [Table(header, rows).on([record]), *lines])


def of_card(card: Record) -> str:
    """A pretrained model's."""
    test, validation = (tables.score(card[key], card["metric"]) for key in ("test", "validation"))
    steps = [f"{part} standardised" for part in card["preprocessing"]["standardised"]]
    steps += ["rows of features normalised"] * card["preprocessing"]["normalise_rows"]
    hidden = len(card["labels"]) - _MOST_LABELS
    lines = {
        "data": f"{card['description']} ({card['task']} task)",
        "split": f"number {card['split']}: {tables.split_sizes(card['sizes'])}",
        "recipe": card["recipe"],
        "seed": f"{card['seed']}, the best of {card['seeds']} on validation data",
        "score": f"test {tables.METRIC_NAMES[card['metric']]} {test}; validation {validation}",
        "preprocessing": ", ".join(steps) or "none",
        "labels": ", ".join(card["labels"][:_MOST_LABELS]) + f" and {hidden} more" * (hidden > 0),
        "credit": card["credit"],
    }
    return "\n".join([card["name"], *(f"  {key:<14} {text}" for key, text in lines.items()), ""])


def one_split(record: Record) -> list[str]:
    why = "another would test on rows that the recipe or the checkpoint has seen"
    return [f"Only split {record.get('split')} was used: {why}."] * ("split" in record)


def _format_positives(positives: Record) -> str:
    counts = ", ".join(
        f"{name} {positive_count:,} of {label_count:,}"
        for name, (positive_count, label_count) in positives["counts"].items()
    )
    class_name = "" if positives["class"] is None else f" (class {positives['class']})"
    return f"Positives{class_name} in split {positives['split']}: {counts}"


def _print(display: Display, console: rich.console.Console) -> None:
    for item in display:
        if isinstance(item, Table):
            table = rich.table.Table(*item.header, box=rich.box.SIMPLE_HEAD, show_edge=False)
            for row in item.rows:
                table.add_row(*row)
            console.print(table)
            console.print(f" {item.caption}\n" * bool(item.caption), soft_wrap=True)
        else:
            console.print(item, soft_wrap=True)
