"""Cohorts of small scans through the command line: time and memory against their number, and against the cores."""

from functools import partial

import psutil

from benchmarks.harness import Benchmark, command
from bonerisk.io import write_image
from bonerisk.trabecular.synthetic import scan_of, trabeculae

SCANS = {"small": 10, "usual": 100, "large": 1000}
SIDE = 64


def on_one_core(call):
    process = psutil.Process()
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    try:
        return call()
    finally:
        process.cpu_affinity(cores)


def same_results(ours, theirs):
    assert (ours / "results.csv").read_bytes() == (theirs / "results.csv").read_bytes()
    return "identical results"


def benchmarks(size, scratch):
    if size == "small":
        yield Benchmark("demo", "all four analyses", command("demo", out=scratch), interface="command line")
    count = SCANS[size]
    for seed in range(count):
        write_image(scratch / f"{seed}.nrrd", scan_of(trabeculae((SIDE,) * 3, pore=12, seed=seed), seed=seed))
    (scratch / "cohort.csv").write_text("subject,image\n" + "".join(f"s{seed},{seed}.nrrd\n" for seed in range(count)))
    study = command("trabecular", "measure", "--cohort", scratch / "cohort.csv", out=scratch)
    peers = {"one core": partial(on_one_core, study)} if hasattr(psutil.Process, "cpu_affinity") else {}
    goal = 1.7 if size == "large" else None
    yield Benchmark(
        "A cohort", f"{count:,} scans of {SIDE}³", study, peers, same_results, goal, interface="command line"
    )
