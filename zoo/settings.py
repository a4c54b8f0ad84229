"""Frozen dataclasses of JSON values that check themselves, and can be filled from text."""

import dataclasses
import math
import typing
from typing import Annotated, Any, Literal, NamedTuple

from zoo.errors import InputError, match_name


class Range(NamedTuple):
    """From `low`, up to but not including `high`."""

    low: float
    high: float
    wording: str


Count = Annotated[int, Range(1, 2**31, "a whole number, 1 or more")]
Size = Annotated[int, Range(0, 2**31, "a whole number, 0 or more")]
Amount = Annotated[float, Range(0, math.inf, "a number, 0 or more")]
Rate = Annotated[float, Range(0, 1, "a number from 0 up to, but not including, 1")]
Share = Annotated[float, Range(1e-3, math.nextafter(1, 2), "a number from 0.001 to 1")]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is converted to its annotated type, from text if need be, or refused by name."""

    def __post_init__(self) -> None:
        kinds = typing.get_type_hints(type(self), include_extras=True)
        for name in self.keys():
            object.__setattr__(self, name, _convert(name, getattr(self, name), kinds[name]))

    @classmethod
    def keys(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]


def _convert(name: str, value: Any, kind: Any) -> Any:
    text, arguments = str(value), typing.get_args(kind)
    if type(None) in arguments:
        return None if text.lower() == "none" else _convert(name, value, arguments[0])
    if typing.get_origin(kind) is Literal:
        return match_name(text, arguments, name)
    if kind is bool:
        return match_name(text, ("true", "false"), f"value of {name}") == "true"
    if kind is str:
        return text
    number_type, allowed = arguments
    try:
        number = number_type(text)
    except ValueError:
        number = math.nan
    if not allowed.low <= number < allowed.high:
        raise InputError(f"{name} must be {allowed.wording}, not {value!r}.")
    return number
