"""What a cell says: a heading, a missing value, or text."""

import re
import unicodedata

MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "missing", "unknown", ".", "-", "--", "–", "—", "?"]
)

# Invisible marks go, and East Asian full-width letters and digits become plain ones.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060"))
_PLAIN = _INVISIBLE | {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
# The two ways to make Excel keep a cell as text: ="007" and '007.
_GUARDED = re.compile(r"""^="(.*)"$|^'([-+=@\d].*)$""")
_UNIT = re.compile(r"(?<=.)[(\[]([^(\[]*)[)\]]\s*$")


def column_name(heading: str) -> str:
    """A heading in lower case with underscores, less any unit in brackets: "Neck BMD (g/cm²)" is `neck_bmd`."""
    text = unicodedata.normalize("NFKC", heading[:200]).casefold()
    return "_".join(re.findall(r"[^\W_]+", _UNIT.sub("", text)))


def column_unit(heading: str) -> str:
    """What a heading ends with in brackets, or ""."""
    match = _UNIT.search(heading[:200])
    return match[1] if match else ""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def tidied(cells: list[str]) -> list[str]:
    """A column without what only typing or a spreadsheet put there."""
    text = "".join(cells)
    if not text.isascii():
        cells = [unicodedata.normalize("NFC", cell).translate(_PLAIN) for cell in cells]
    if "'" in text or "=" in text:
        cells = [_GUARDED.sub(r"\1\2", cell) for cell in cells]
    return list(map(str.strip, cells))
