"""Text files with a head, a relation and a tail on each line."""

import csv
import io
import itertools
import operator
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

from zoo.data.dataset import Dataset
from zoo.data.members import Members
from zoo.data.triples import Rows, triple_dataset
from zoo.errors import InputError

SUFFIXES = (".txt", ".tsv", ".csv", ".gz")
_PARTS = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test|testing"}
_HEADINGS = (
    {"head", "subject", "source", "from", "src", "h", "s"},
    {"relation", "predicate", "relationship", "rel", "type", "r", "p"},
    {"tail", "object", "target", "to", "dst", "t", "o"},
)

Line = tuple[int, tuple[str, ...]]  # its number, and its fields


def has_triples(members: Members) -> bool:
    return bool(_files(members, "train"))


def read_parts(name: str, members: Members) -> Dataset:
    """A folder or an archive that holds train, valid and test."""
    parts = []
    for part in _PARTS:
        if len(files := _files(members, part)) != 1:
            found = ", ".join(files) or "none"
            raise InputError(f"It must hold one {part}.txt, .tsv or .csv, and has {found}")
        parts.append(_rows(Members({files[0]: members.readers[files[0]]}), files[0]))
    return triple_dataset(name, parts)


def read_file(name: str, members: Members) -> Dataset:
    return triple_dataset(name, [_rows(members, *members.readers)])


def _files(members: Members, part: str) -> list[str]:
    pattern = re.compile(rf"(.*[/_.-])?({_PARTS[part]})\.(txt|tsv|csv)(\.gz)?", re.IGNORECASE)
    return sorted(n for n in members.readers if pattern.fullmatch(n) and "split/" not in n)


def _rows(members: Members, file: str) -> Rows:
    """Empty rows are skipped; and so are a title, and a header, above the data."""
    lines = _fields(unicodedata.normalize("NFC", members.text(file)))
    rows = list(itertools.dropwhile(_is_title, lines))
    named = header_places(rows[0][1]) if rows else []
    if not (rows := rows[bool(named) :]):
        raise InputError(f"{file} holds no triples")
    for line, row in rows:
        if len(row) != 3 or not all(row) or "\n" in "".join(row):  # stray quotes can join lines
            raise InputError(
                f"Line {line} of {file} is not three names, and no more: {list(row[:5])}"
            )
    triples = [row for _, row in rows]
    if not named:
        _check_unnamed(file, rows[0][0], triples)
    return list(map(operator.itemgetter(*named), triples)) if named else triples


def _fields(text: str) -> list[Line]:
    """The rows that are not empty, by line. The separator is the one that most lines have twice."""
    sample = text[:100_000].splitlines()
    marks = {mark: sum(line.count(mark) >= 2 for line in sample) for mark in "\t;,|"}
    best = next((mark for mark, count in marks.items() if 2 * count > max(marks.values())), " ")

    def read(**quoting: Any) -> list[Line]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=best, skipinitialspace=True, **quoting
        )
        return [(reader.line_num, own) for row in reader if (own := _trimmed(row))]

    try:
        return read(strict=True)
    except csv.Error:  # then quotes are part of the names, as in "Weird Al" Yankovic
        return read(quoting=csv.QUOTE_NONE)


def _trimmed(row: list[str]) -> tuple[str, ...]:
    """As a tuple of shared strings, which takes little memory and none of the collector's time."""
    while row and not row[-1].strip():
        row.pop()
    return tuple(map(sys.intern, map(str.strip, row)))


def _is_title(line: Line) -> bool:
    return len(line[1]) == 1 or (line[1][0].startswith("#") and len(line[1]) != 3)


def header_places(row: Sequence[str]) -> list[int]:
    """The columns of the head, the relation and the tail; none if this is no header."""
    words = [re.sub(r"^# *|[ _](id|name|entity)$", "", field.lower()) for field in row]
    found = [place for names in _HEADINGS for place, word in enumerate(words) if word in names]
    return found if sorted(found) == [0, 1, 2] == list(range(len(row))) else []


def _check_unnamed(file: str, line: int, triples: Rows) -> None:
    heads, relations, tails = ({row[n] for row in triples[1:]} for n in range(3))
    cure = "Put a header above the data that names the columns head, relation and tail"
    if len(relations) < len(triples) / 2 and not set(triples[0]) & (heads | relations | tails):
        raise InputError(f"Line {line} of {file} could be a header: {triples[0]}. {cure}")
    if len(relations) > len(tails) and len(relations & heads) > len(tails & heads):
        raise InputError(f"The second column of {file} seems to hold entities. {cure}")
