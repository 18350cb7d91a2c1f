"""Text files and Excel workbooks as rows of text, before any row is known to be the header."""

import csv
import io
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Any

from bonerisk.errors import InputError, LimitError

MOST_BYTES = 2**28
MOST_UNZIPPED_BYTES = 2**29
MOST_CELLS = 30_000_000
MOST_ROWS = 2**20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")

# Real sheets zip some tenfold.
_MOST_ZIP_RATIO = 200
_DELIMITERS = ",;\t| "
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Sheet:
    """One way to take a file as rows: a worksheet, or its text cut at one `delimiter`."""

    rows: Iterator[list[str]]
    delimiter: str = ""
    name: str = ""
    may_span_lines: bool = False


def read_text(path: Path) -> str:
    """A file of the user's as text, with Unix line ends."""
    return _decode(_read_bytes(path), path)


def open_sheets(path: Path) -> list[Sheet]:
    """The ways to take a file as rows, the likeliest first."""
    content = _read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return _worksheets(content, path)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path.name} is an old or password-protected workbook. Save it as plain .xlsx or CSV.")
    text = _decode(content, path)
    if text.count("\n") > MOST_ROWS or max(map(text.count, _DELIMITERS)) > MOST_CELLS:
        raise _too_large(path)
    lines = io.StringIO(text).readlines()
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter == "," or delimiter in text]
    return [Sheet(_text_rows(lines, each, path), each, may_span_lines='"' in text) for each in delimiters]


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise LimitError(f"{path.name} is past the limit of {MOST_BYTES // 2**20} MiB for a table. Split it.")
    return path.read_bytes()


def _decode(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # Given more than a byte to judge by, it takes good UTF-8 with a few odd signs for Windows-1252.
    best = from_bytes(content, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    text = "\0" if best is None else str(best).rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(f"{path.name} is not text. Save it as CSV (UTF-8) or .xlsx.")
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _text_rows(lines: list[str], delimiter: str, path: Path) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error:
        raise InputError(f"{path.name} has an overlong cell near line {reader.line_num}. Close its quotes.") from None


def _worksheets(content: bytes, path: Path) -> list[Sheet]:
    """calamine is faster, but reads #DIV/0! as an empty cell, and drops the format that makes 7 the subject 007."""
    from openpyxl import load_workbook

    try:
        unzipped = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        if unzipped > min(MOST_UNZIPPED_BYTES, max(2**24, _MOST_ZIP_RATIO * len(content))):
            raise LimitError(f"{path.name} unzips to {unzipped / 2**20:,.0f} MiB, past the limit. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    except LimitError:
        raise
    except Exception as error:
        raise _damaged(path) from error
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [Sheet(_worksheet_rows(sheet, path), name=sheet.title) for sheet in visible]


def _worksheet_rows(sheet: Any, path: Path) -> Iterator[list[str]]:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    cells = 0
    try:
        for number, row in enumerate(sheet.iter_rows()):
            cells += len(row)
            if number > MOST_ROWS or cells > MOST_CELLS:
                raise _too_large(path)
            yield list(_cell_texts(row))
    except LimitError:
        raise
    except Exception as error:
        raise _damaged(path) from error


def _cell_texts(row: Iterable[Any]) -> Iterator[str]:
    for cell in row:
        value = cell.value
        if type(value) in (int, float) and value % 1 == 0:
            # The number 7 in the format 000 is the subject 007.
            shown = cell.number_format
            yield str(int(value)).zfill(0 if shown.strip("0") else len(shown))
        elif isinstance(value, datetime) and value.time() == time():
            yield value.date().isoformat()
        else:
            yield "" if value is None else str(value)


def _too_large(path: Path) -> LimitError:
    return LimitError(f"{path.name} is past the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. Split it.")


def _damaged(path: Path) -> InputError:
    return InputError(f"{path.name} is damaged, or is not an Excel workbook. Save it again as .xlsx or CSV.")
