"""Outcome labels. Their order comes from what they mean or from the user, never from how they sort."""

import re
from collections.abc import Sequence

from bonerisk.errors import InputError
from bonerisk.io.tables.cells import is_missing
from bonerisk.io.tables.numbers import plain_number, readings
from bonerisk.io.tables.problems import quoted
from bonerisk.io.tables.table import Table

_SPELLINGS = {
    "no": ("0", "n", "false", "nein", "non", "nee", "falsch", "faux", "falso"),
    "yes": ("1", "y", "true", "ja", "oui", "si", "sí", "wahr", "vrai", "verdadero", "vero"),
    "control": ("controls", "ctrl"),
    "case": ("cases",),
    "negative": ("neg",),
    "positive": ("pos",),
    "fracture": ("fractured", "fractures", "fx"),
    "osteopenia": ("osteopenic", "osteopaenia"),
    "osteoporosis": ("osteoporotic",),
}
_USUAL = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings}
_RISKS = {
    **dict.fromkeys(["no", "control", "negative", "normal", "healthy", "none", "intact", "absent"], 0),
    "osteopenia": 1,
    **dict.fromkeys(["yes", "case", "positive", "fracture", "osteoporosis", "present"], 2),
}
_NEGATION = re.compile(r"(?:no|non|not|without|un) ?(?=fractur|fx|case|osteo)")


def meaning(label: str) -> str:
    """What all spellings of one label share: Yes, y and 1.0 are all "yes"."""
    if len(values := set(readings(label).values())) == 1:
        words = [plain_number(values.pop())]
    else:
        words = re.findall(r"[^\s_-]+|-(?!\w)", _NEGATION.sub("no ", re.sub(r"[_-](?=\w)", " ", label.casefold())))
    return " ".join(_USUAL.get(word, word) for word in words)


def read_classes(table: Table, given: Sequence[str] | None, labelled: bool) -> tuple[tuple[str, ...], list[str]]:
    """The classes from the lowest risk to the highest, and each row's label spelt as one of them.

    Unless the cohort must be `labelled`, a label may be missing, and labels that cannot be ordered stay as they are.
    """
    cells = table.columns["label"]
    meanings = {cell: meaning(cell) for cell in dict.fromkeys(cells)}
    class_of = {meaning(name): name for name in given or ()}
    if given and not len(given) == len(class_of) > 1:
        raise InputError("Give --classes two or more different labels, from the lowest risk to the highest.")
    meanings = {cell: key for cell, key in meanings.items() if key in class_of or not is_missing(cell)}
    spelt = {key: cell for cell, key in reversed(meanings.items())}
    if given:
        classes = tuple(given)
        class_of |= {} if labelled else _by_risk(spelt, class_of)
    else:
        class_of = spelt
        classes = tuple(spelt[key] for key in _ordered(list(spelt)))
    labels = [class_of.get(meanings[cell], "") if cell in meanings else "" for cell in cells]
    for row, cell, label in zip(table.rows, cells, labels, strict=True):
        if cell in meanings and not label:
            table.problems.add(row, f"The label {quoted(cell)} is none of the classes {', '.join(classes)}.")
        elif labelled and not label:
            table.problems.add(row, "It has no label. Fill it in, or remove the row.")
    if labelled:
        _check_classes(table, classes, labels)
    return classes, labels


def _risk(key: str) -> int | None:
    words = key.split()
    if len(words) == 1 or not {"fracture", "osteoporosis", "case", "control"} & set(words):
        return _RISKS.get(key)
    if {"no", "not", "without", "free", "absent", "control", "negative"} & set(words):
        return 0
    return None if {"low", "-"} & set(words) else 2


def _ordered(keys: list[str]) -> list[str]:
    """Two labels by rising risk, or none if their meanings do not tell."""
    by_risk = {risk: key for key in keys if (risk := _risk(key)) is not None}
    return [by_risk[risk] for risk in sorted(by_risk)] if len(keys) == len(by_risk) == 2 else []


def _by_risk(spelt: dict[str, str], class_of: dict[str, str]) -> dict[str, str]:
    """Lets a model trained on 0 and 1 be judged on a cohort that says control and fracture."""
    names = {_risk(key): class_of[key] for key in _ordered(list(class_of))}
    if len(spelt) > 1 and not _ordered(list(spelt)):
        return {}
    return {key: names[_risk(key)] for key in spelt if _risk(key) in names}


def _check_classes(table: Table, classes: tuple[str, ...], labels: list[str]) -> None:
    first_rows = {label: row for row, label in zip(table.rows[::-1], labels[::-1], strict=True) if label}
    if len(first_rows) == 1:
        only = quoted(next(iter(first_rows)))
        table.problems.add(None, f"It has one class only, {only}. Training needs both cases and controls.")
    elif first_rows and not classes:
        listed = ", ".join(f"{quoted(label)} (row {row})" for label, row in sorted(first_rows.items())[:10])
        table.problems.add(
            None,
            f"The order of the labels {listed} is not known. Give it from the lowest risk to the highest, "
            "as in --classes control,fracture or --classes normal,osteopenia,osteoporosis.",
        )
    elif absent := [name for name in classes if name not in first_rows]:
        table.problems.add(None, f"No row has the label {', '.join(map(quoted, absent))}, which --classes names.")
