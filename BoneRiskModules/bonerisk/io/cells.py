"""What a cell means: a heading, a missing value, or a number with either decimal mark."""

import re
import unicodedata

MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "missing", "unknown", ".", "-", "--", "–", "—", "?"]
)

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_NUMBERS = {
    mark: re.compile(rf"[+-]?(?:(?:\d+|{_GROUPED % others})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
    for mark, others in ((".", "[, ']"), (",", "[. ']"))
}
_SIGNS = str.maketrans("−–\xa0\u202f\u2009’", "--   '")


_UNIT = re.compile(r"(?<=.)[(\[]([^(\[]*)[)\]]\s*$")


def column_name(heading: str) -> str:
    """A heading in lower case with underscores, less any unit in brackets: "Neck BMD (g/cm²)" is `neck_bmd`."""
    text = unicodedata.normalize("NFKC", heading[:200]).casefold()
    return "_".join(re.findall(r"[^\W_]+", _UNIT.sub("", text)))


def column_unit(heading: str) -> str:
    match = _UNIT.search(heading[:200])
    return match[1] if match else ""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number. 1,234 has two, and 1,23 has one."""
    text = cell.translate(_SIGNS)
    return {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def plain_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
