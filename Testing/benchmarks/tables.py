"""Benchmark results as the tables of docs/speed.md."""

import re
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.harness import SIZES


@dataclass(frozen=True)
class Result:
    """One benchmark at one size, beside its fastest peer. `is_scaled` says that the peer did part of the work."""

    name: str
    interface: str
    size: str
    input: str
    seconds: float
    peak_bytes: int
    first_seconds: float | None = None
    peer: str = ""
    peer_seconds: float = 0.0
    is_scaled: bool = False
    goal: float | None = None
    agreement: str = ""

    @property
    def key(self):
        return self.name, self.interface, self.size, self.input

    @property
    def ratio(self):
        ratio = self.peer_seconds / self.seconds
        return f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 1 else 2}f}×" + "†" * self.is_scaled

    @property
    def verdict(self):
        return f"{self.goal:g}×" + ("" if self.peer_seconds >= self.goal * self.seconds else ", **missed**")

    @property
    def cell(self):
        first = f" (first {_time(self.first_seconds)})" if self.first_seconds else ""
        peer = f", **{self.ratio}** {self.peer}" if self.peer else ""
        return f"{self.input}<br>{_time(self.seconds)}{first}, {max(1, self.peak_bytes / 2**20):,.0f} MiB{peer}"

    def __str__(self):
        remarks = [self.cell.replace("<br>", ": "), self.agreement, self.goal and f"goal {self.verdict}"]
        return f"{self.name}, {self.interface}, " + "; ".join(filter(None, remarks)).replace("**", "")


def write_page(page, results_by_suite):
    """Replace the table after each `<!-- suite -->` of the page, and that after `<!-- goals -->`."""
    every = [result for results in results_by_suite.values() for result in results]
    tables = {suite: _suite_table(results) for suite, results in results_by_suite.items() if results}
    if len(tables) == len(results_by_suite):
        tables["goals"] = _goal_table([result for result in every if result.goal])
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        marker = f"<!-- {name} -->\n"
        before, found, after = text.partition(marker)
        text = (before if found else f"{text}\n## {name}\n\n") + marker + table + re.sub(r"\A(\|.*\n)*", "", after)
    page.write_text(text, encoding="utf-8")


def _suite_table(results):
    cells = defaultdict(lambda: defaultdict(list))
    for result in results:
        cells[result.name, result.interface][result.size].append(result.cell)
    rows = [[*work, *("<br>".join(by_size[size]) for size in SIZES)] for work, by_size in cells.items()]
    return _table(["Work", "Through", *map(str.capitalize, SIZES)], rows)


def _goal_table(results):
    order = list(dict.fromkeys(result.name for result in results))
    rows = [
        [r.name, r.input, _time(r.seconds), f"{r.peer} {_time(r.peer_seconds)}", r.ratio, r.verdict, r.agreement]
        for r in sorted(results, key=lambda result: order.index(result.name))
    ]
    return _table(["Work", "Input", "Ours", "Fastest peer", "Ratio", "Goal", "Answers"], rows)


def _table(headings, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:], ""])


def _time(seconds):
    value, unit = (1000 * seconds, "ms") if seconds < 0.1 else (seconds, "s")
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"
