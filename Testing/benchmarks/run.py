"""Run the benchmarks, and print each result. See docs/speed.md."""

import argparse
import importlib
import json
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Not this folder: its files are named like the analyses.
sys.path[0] = str(HERE.parent)

from benchmarks.harness import ROOT, SIZES, first_run, measure  # noqa: E402
from benchmarks.tables import Result, write_page  # noqa: E402

SUITES = sorted(path.stem for path in HERE.glob("*.py") if path.stem not in ("harness", "run", "tables"))
KEPT = ROOT / "build" / "benchmarks"


def run(benchmark, size):
    """Time one benchmark and its peers, and check their answers against ours."""
    extras = {}
    if size == "small":
        # The warm-up, which imports and compiles for the larger sizes too.
        for call in (benchmark.ours, *benchmark.peers.values()):
            call()
        if benchmark.interface == "command line":
            extras["first_seconds"] = measure(partial(first_run, benchmark.ours)).seconds
    ours = measure(benchmark.ours)
    peers = {name: measure(call) for name, call in benchmark.peers.items()}
    if peers:
        fastest = min(peers, key=lambda name: peers[name].seconds)
        remarks = {name: benchmark.check(ours.value, peer.value) for name, peer in peers.items() if benchmark.check}
        extras |= {
            "peer": fastest,
            "peer_seconds": peers[fastest].seconds / benchmark.peer_share,
            "is_scaled": benchmark.peer_share < 1,
            "goal": benchmark.goal,
            "agreement": (remarks[fastest] or "checked") if remarks else "",
        }
    return Result(benchmark.name, benchmark.interface, size, benchmark.input, ours.seconds, ours.peak_bytes, **extras)


def kept_results(suite):
    path = KEPT / f"{suite}.json"
    return [Result(**fields) for fields in json.loads(path.read_text())] if path.exists() else []


def run_suite(suite, sizes, only):
    """Run a suite's benchmarks. Their results replace those that were kept of the same ones."""
    is_whole = not only and set(sizes) == set(SIZES)
    results = {} if is_whole else {result.key: result for result in kept_results(suite)}
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            for benchmark in importlib.import_module(f"benchmarks.{suite}").benchmarks(size, Path(scratch)):
                if only.lower() in benchmark.name.lower():
                    result = run(benchmark, size)
                    results[result.key] = result
                    print(result, flush=True)
                    (KEPT / f"{suite}.json").write_text(json.dumps([*map(asdict, results.values())]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=", ".join(SUITES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--only", default="", help="Run the benchmarks whose name holds this text.")
    parser.add_argument("--write", action="store_true", help="Put each benchmark's latest result in docs/speed.md.")
    options = parser.parse_args()
    KEPT.mkdir(parents=True, exist_ok=True)
    for suite in options.suites:
        run_suite(suite, options.sizes, options.only)
    if options.write:
        write_page(ROOT / "docs" / "speed.md", {suite: kept_results(suite) for suite in SUITES})


if __name__ == "__main__":
    main()
