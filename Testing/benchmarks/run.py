"""Run the benchmarks and print their table. See docs/speed.md."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Not this folder: its files are named like the analyses.
sys.path[0] = str(HERE.parent)

from benchmarks.harness import SIZES, measure, with_first_runs  # noqa: E402

SUITES = sorted(path.stem for path in HERE.glob("*.py") if path.stem not in ("harness", "run"))
HEADINGS = ("Work", "Through", "Input", "Ours (s)", "Memory (MiB)", "Fastest peer (s)", "Ratio", "Goal", "Agreement")


def table_row(benchmark):
    ours = measure(benchmark.ours)
    cells = [
        benchmark.name,
        benchmark.interface,
        benchmark.input,
        f"{ours.seconds:.3g}",
        f"{ours.peak_bytes / 2**20:,.0f}",
    ]
    if not benchmark.peers:
        return [*cells, "", "", "", ""]
    peers = {name: measure(call) for name, call in benchmark.peers.items()}
    agreement = {name: benchmark.check and benchmark.check(ours.value, peer.value) for name, peer in peers.items()}
    name = min(peers, key=lambda name: peers[name].seconds)
    seconds = peers[name].seconds / benchmark.peer_share
    ratio = seconds / ours.seconds
    peer = f"{name} {seconds:,.{0 if seconds >= 100 else 3}{'f' if seconds >= 100 else 'g'}}"
    peer += f" (from {benchmark.peer_share:.1%} of the work)" if benchmark.peer_share < 1 else ""
    goal = "" if benchmark.goal is None else f"{benchmark.goal:g}× {'met' if ratio >= benchmark.goal else '**missed**'}"
    return [
        *cells,
        peer,
        f"{ratio:.{1 if ratio >= 1 else 2}f}×",
        goal,
        agreement[name] or ("checked" if benchmark.check else ""),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=", ".join(SUITES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--only", default="", help="Run the benchmarks whose name holds this text.")
    options = parser.parse_args()
    for suite in options.suites:
        print(f"\n### {suite}\n\n| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                benchmarks = importlib.import_module(f"benchmarks.{suite}").benchmarks(size, Path(scratch))
                for benchmark in with_first_runs(benchmarks) if size == "small" else benchmarks:
                    if options.only.lower() in benchmark.name.lower():
                        print(f"| {' | '.join(table_row(benchmark))} |", flush=True)


if __name__ == "__main__":
    main()
