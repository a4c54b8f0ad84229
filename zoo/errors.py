"""Errors that a user can mend, worded for that user."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 100


class InputError(ValueError):
    """A name, setting or file is wrong. The message says which, and what to do."""


def match_name(name: str, known: Iterable[str], kind: str) -> str:
    """The known name that equals `name` in any letter case."""
    if name in (known := list(known)):
        return name
    by_lower = {each.lower(): each for each in known}
    wanted = name.strip().lower()
    if wanted in by_lower:
        return by_lower[wanted]
    near = difflib.get_close_matches(wanted, by_lower)
    near.sort(key=lambda each: sorted(each) != sorted(wanted))  # swapped letters come first
    hint = f" Did you mean {by_lower[near[0]]!r}?" if near else ""
    choices = f" Choose from: {', '.join(by_lower.values())}." * (len(by_lower) <= _MOST_LISTED)
    raise InputError(f"Unknown {kind} {name!r}.{hint}{choices}")
