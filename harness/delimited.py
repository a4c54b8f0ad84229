"""CSV and TSV output in which a spreadsheet reads text as text."""

import csv
import re
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)\s*[=+@-]")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate.

    Args:
        text: The value of one field.

    Returns:
        The escaped text. Numbers such as `-1.5` are unchanged.
    """
    return f"'{text}" if _FORMULA.match(text) else text


def write_rows(path: Path, rows: Iterable[Iterable[Any]], delimiter: str = ",") -> None:
    """Write rows as UTF-8, with LF line endings.

    Args:
        path: The file to write.
        rows: The header and the records, with `escape_formula` applied to their text.
        delimiter: The field separator.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        # Older Pythons quote a field that contains CR only if the line terminator contains CR.
        output = types.SimpleNamespace(write=lambda line: file.write(f"{line[:-2]}\n"))
        csv.writer(output, delimiter=delimiter, lineterminator="\r\n").writerows(rows)
