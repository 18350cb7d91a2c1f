"""Typed settings records: the only home of each default, its range and its help text.

The command line makes its options from them and the forms their controls, so this file and every
analysis's `settings.py` import nothing heavy.
"""

import dataclasses
import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, cast, get_args, get_origin, get_type_hints

from bonerisk.errors import InputError


def setting(default: Any, label: str, help: str, *, low: float = -math.inf, high: float = math.inf) -> Any:
    """Declare a field: bool, int, float, str, a Literal of words or a tuple of one of them, or that or None."""
    return dataclasses.field(default=default, metadata={"label": label, "help": help, "low": low, "high": high})


@dataclass(frozen=True)
class Setting:
    """What is known about one field of a record."""

    name: str
    label: str
    help: str
    default: Any
    kind: type
    choices: tuple[str, ...]
    low: float
    high: float
    optional: bool
    many: bool

    @property
    def option(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parse(self, value: Any) -> Any:
        """Check a value, or its text, and return it in the field's own type."""
        if self.optional and (value is None or (isinstance(value, str) and not value.strip())):
            return None
        if not self.many:
            return self._parse_one(value)
        if isinstance(value, str):
            value = [part for part in value.split(",") if part.strip()]
        return tuple(map(self._parse_one, value if isinstance(value, Iterable) else [value]))

    def text(self, value: Any) -> str:
        """The text that `parse` turns back into `value`."""
        if value is None:
            return ""
        return ",".join(map(str, value)) if self.many else str(value)

    def _parse_one(self, value: Any) -> Any:
        word = str(value).strip()
        if self.choices:
            spelled = {choice.casefold(): choice for choice in self.choices}
            if word.casefold() not in spelled:
                raise self._refusal(value, "one of " + ", ".join(self.choices))
            return spelled[word.casefold()]
        if self.kind is str:
            return word
        if self.kind is bool:
            if word.casefold() not in ("true", "false"):
                raise self._refusal(value, "true or false")
            return word.casefold() == "true"
        try:
            number = int(value) if isinstance(value, numbers.Integral) else float(word)
        except ValueError:
            raise self._refusal(value, "a number") from None
        if not math.isfinite(number) or (self.kind is int and number != int(number)):
            raise self._refusal(value, "a whole number" if self.kind is int else "a finite number")
        if number < self.low:
            raise self._refusal(value, f"at least {self.low:g}")
        if number > self.high:
            raise self._refusal(value, f"at most {self.high:g}")
        return self.kind(number)

    def _refusal(self, value: Any, expected: str) -> InputError:
        return InputError(f"{self.label} ({self.option}) must be {expected}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every record. Fields accept their text too, and are checked when the record is made."""

    def __post_init__(self) -> None:
        for field in describe(type(self)):
            object.__setattr__(self, field.name, field.parse(getattr(self, field.name)))

    @classmethod
    def from_keywords(cls, **values: Any) -> Self:
        """Like the constructor, but a misspelt name gets a message that lists the right ones."""
        refuse_unknown(values, [field.name for field in describe(cls)])
        return cls(**values)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def as_options(self) -> list[str]:
        """The command-line options that give this record."""
        options = []
        for field in describe(type(self)):
            value = getattr(self, field.name)
            if value == field.default:
                continue
            if field.kind is bool:
                options.append(field.option if value else "--no-" + field.option[2:])
            else:
                options.append(f"{field.option}={field.text(value)}")
        return options


@dataclass(frozen=True, kw_only=True)
class SeededSettings(Settings):
    """Base of the records of analyses, which may all draw random numbers."""

    seed: int = setting(0, "Seed", "Fixes every random step.", low=0, high=2**31 - 1)


def refuse_unknown(names: Iterable[str], known: Sequence[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise InputError(f"There is no setting {', '.join(unknown)}. Choose from {', '.join(known)}.")


def describe(record: type[Settings]) -> tuple[Setting, ...]:
    """The fields of a record, in order."""
    return _fields_of(cast(Hashable, record))


@cache
def _fields_of(record: Any) -> tuple[Setting, ...]:
    hints = get_type_hints(record)
    return tuple(_describe_field(field, hints[field.name]) for field in dataclasses.fields(record))


def _describe_field(field: dataclasses.Field, hint: Any) -> Setting:
    optional = get_origin(hint) in (Union, UnionType)
    if optional:
        (hint,) = (member for member in get_args(hint) if member is not NoneType)
    many = get_origin(hint) is tuple
    if many:
        hint = get_args(hint)[0]
    choices = get_args(hint) if get_origin(hint) is Literal else ()
    return Setting(
        name=field.name,
        default=field.default,
        kind=str if choices else hint,
        choices=choices,
        optional=optional,
        many=many,
        **field.metadata,
    )
