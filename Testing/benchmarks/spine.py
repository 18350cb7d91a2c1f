"""The leave-out study against its plain version, morphometry, and the commands."""

from dataclasses import replace

import numpy as np

from benchmarks.harness import Benchmark, command
from bonerisk import spine
from bonerisk.io.landmarks import write_landmarks
from bonerisk.io.records import write_table
from bonerisk.spine import synthetic
from bonerisk.spine.leaveout import draw_design, leave_out
from plain import spine as plain

# Cases, controls, iterations and samples. The usual size is the whole protocol of Crimi et al.
STUDIES = {"small": (10, 20, 1, 1000), "usual": (22, 91, 10, 1000), "large": (87, 2018, 1, 200)}
SPINES = {"small": 1, "usual": 220, "large": 2200}
PLAIN_SAMPLES = 50


def same_risks(ours, theirs):
    for alignment, risks in theirs.items():
        np.testing.assert_allclose(ours[alignment].risks[: len(risks)], risks, atol=1e-6)
    return "risks equal to 6 decimals"


def benchmarks(size, scratch):
    count, controls, iterations, samples = STUDIES[size]
    cases = np.arange(count + controls) < count
    shapes, design = plain.boxes(np.random.default_rng(0), cases, 0.04), draw_design(cases, iterations, samples)
    yield Benchmark(
        "Balanced nested leave-out, GPA and DSA",
        f"{count} + {controls:,} people, {iterations} × {samples:,} samples",
        lambda: leave_out(shapes, design),
        {"plain": lambda: plain.leave_out(shapes, design.training[:PLAIN_SAMPLES], design.held_out[:PLAIN_SAMPLES])},
        same_risks,
        goal=20 if size == "usual" else None,
        peer_share=PLAIN_SAMPLES / len(design.training),
    )

    spines = [synthetic.spine(str(number), "T4-L4", seed=number) for number in range(SPINES[size])]
    shown = f"{len(spines):,} × 13 vertebrae"
    yield Benchmark("Vertebral morphometry", shown, lambda: spine.measure(spines).rows)
    write_landmarks(scratch / "spines.csv", spines)
    for name in ("measure", "score"):
        call = command("spine", name, scratch / "spines.csv", out=scratch)
        yield Benchmark(f"spine {name}", shown, call, interface="command line")

    people = synthetic.cohort(count, controls)
    write_landmarks(scratch / "landmarks.csv", [replace(person, fields={}) for person in people])
    write_table(scratch / "cohort.csv", [{"subject": person.subject, **person.fields} for person in people])
    arguments = [scratch / "cohort.csv", "--landmarks", scratch / "landmarks.csv", "--covariates", "age,sex"]
    call = command("spine", "train", *arguments, "--leave-out", "never", out=scratch)
    yield Benchmark(
        "spine train, without the leave-out study", f"{len(people):,} people", call, interface="command line"
    )
