"""The leave-out study against its plain version, and every other spine feature and command."""

from dataclasses import replace

import numpy as np

from benchmarks.harness import Benchmark, command
from bonerisk import spine
from bonerisk.io.landmarks import write_landmarks
from bonerisk.io.landmarks.record import point_labels
from bonerisk.io.records import write_table
from bonerisk.spine import synthetic
from bonerisk.spine.leaveout import draw_design, leave_out
from bonerisk.spine.proposal import key_points
from plain import spine as plain

# Cases and controls. The usual size is the cohort of Crimi et al., and the large one that of NHANES.
COHORTS = {"small": (10, 20), "usual": (22, 91), "large": (87, 2018)}
# Each is 1,000 samples. Ten are the paper's whole protocol.
ITERATIONS = {"small": 1, "usual": 10, "large": 1}
SPINES = {"small": 1, "usual": 220, "large": 2200}
PLAIN_SAMPLES = 50


def benchmarks(size, scratch):
    yield leave_out_study(size)
    yield from of_spines(SPINES[size], scratch)
    yield from of_a_cohort(synthetic.cohort(*COHORTS[size]), scratch)
    if size == "small":
        yield Benchmark(
            "spine example", "66 people", command("spine", "example", out=scratch), interface="command line"
        )


def leave_out_study(size):
    count, controls = COHORTS[size]
    cases = np.arange(count + controls) < count
    shapes, design = plain.boxes(np.random.default_rng(0), cases, 0.04), draw_design(cases, ITERATIONS[size])
    return Benchmark(
        "Balanced nested leave-out, GPA and DSA",
        f"{count} + {controls:,} people, {ITERATIONS[size]} × 1,000 samples",
        lambda: leave_out(shapes, design),
        {"plain": lambda: plain.leave_out(shapes, design.training[:PLAIN_SAMPLES], design.held_out[:PLAIN_SAMPLES])},
        same_risks,
        goal=20 if size == "usual" else None,
        peer_share=PLAIN_SAMPLES / len(design.training),
    )


def same_risks(ours, theirs):
    for alignment, risks in theirs.items():
        np.testing.assert_allclose(ours[alignment].risks[: len(risks)], risks, atol=1e-6)
    return "risks equal to 6 decimals"


def of_spines(count, scratch):
    spines = [synthetic.spine(str(number), "T4-L4", seed=number) for number in range(count)]
    shown, levels = f"{count:,} × 13 vertebrae", spines[0].levels
    clicked = np.isin(point_labels(levels), key_points(levels)).reshape(len(levels), -1, 1)
    begun = [replace(item, points=np.where(clicked, item.points, np.nan)) for item in spines]
    yield Benchmark("Vertebral morphometry", shown, lambda: spine.measure(spines).rows)
    yield Benchmark("Points proposed from 8 clicks", shown, lambda: [spine.propose(item) for item in begun])
    yield Benchmark("Built-in shape score", shown, lambda: spine.score(spines))
    write_landmarks(scratch / "spines.csv", spines)
    for name, *options in (["measure"], ["score"], ["convert", "--to", "mrk.json"]):
        call = command("spine", name, scratch / "spines.csv", *options, out=scratch)
        yield Benchmark(f"spine {name}", shown, call, interface="command line")


def of_a_cohort(people, scratch):
    shown = f"{len(people):,} people"
    for method in ("anatomy", "gpa", "dsa"):
        settings = spine.ShapeTrainSettings(method=method, repeats=1, leave_out="never")
        yield Benchmark(
            f"Shape model by {method}, five folds",
            shown,
            lambda settings=settings: spine.train(people, ("control", "case"), settings),
        )
    write_landmarks(scratch / "landmarks.csv", [replace(person, fields={}) for person in people])
    write_table(scratch / "cohort.csv", [{"subject": person.subject, **person.fields} for person in people])
    train = [
        "spine",
        "train",
        scratch / "cohort.csv",
        "--landmarks",
        scratch / "landmarks.csv",
        "--covariates",
        "age,sex",
        # One in some thousands of random spines looks swapped.
        "--trust-facing",
    ]
    for name, options in (("spine train", ()), ("spine train, without the leave-out study", ("--leave-out", "never"))):
        yield Benchmark(name, shown, command(*train, *options, out=scratch), interface="command line")
