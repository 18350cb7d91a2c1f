"""The built-in models and the targets, on the NHANES tables."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from bonerisk import spine
from bonerisk.spine import builtin
from bonerisk.spine.faults import USUAL_ANGLES
from bonerisk.spine.geometry import median, wedge_angles
from bonerisk.spine.spines import upright
from bonerisk.stats.agreement import kappa


@pytest.fixture(scope="module")
def tables(shared):
    return [shared / "data" / "spine" / f"nhanes_{name}.csv" for name in ("landmarks", "cohort")]


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "fit_spine_models.py"))


@pytest.fixture(scope="module")
def survey(tables, script):
    annotations = spine.read_study(tables[0]).annotations
    return upright(annotations).points, script["gradings"](annotations)


def test_everybody_is_measured_and_heights_match_the_surveys(bonerisk, tables, tmp_path):
    results = bonerisk("spine", "measure", tables[0], "--out", tmp_path)
    assert not results.failures
    assert (results.summary["spines"], results.summary["vertebrae"], results.summary["judged"]) == (2216, 27976, 27950)
    differences = [float(row["h_mid"]) - row["middle_height"] for row in results.rows if row["grade"] is not None]
    assert np.percentile(differences, [5, 95]) == pytest.approx([0.3, 0.3], abs=0.3)


def test_shape_reaches_its_targets_and_the_shipped_model_is_this_one(bonerisk, tables, tmp_path):
    arguments = [tables[1], "--landmarks", tables[0], "--covariates", "age,sex,neck_bmd"]
    trained = bonerisk("spine", "train", *arguments, "--out", tmp_path)
    figures, shipped = trained.summary, spine.load_model()
    assert figures["models"]["image"]["auc"] == pytest.approx(shipped.performance["auc"], abs=1e-4)
    assert shipped.performance["auc"] > 0.72
    assert round(figures["auc"], 2) >= 0.77
    assert figures["added_value"]["auc_gain_p"] < 0.05
    assert spine.load_model(tmp_path / "model.bonerisk").scorer.weights_ == pytest.approx(shipped.scorer.weights_)


def test_the_shipped_detector_is_what_the_script_fits(script, survey):
    fitted, shipped = script["fit_detector"](*survey), builtin.detector()
    assert fitted.in_spine == pytest.approx(shipped.in_spine, rel=1e-3)
    assert fitted.normals.sd == pytest.approx(shipped.normals.sd, rel=1e-3, nan_ok=True)


def test_the_usual_angles_are_the_surveys(survey):
    medians = median(np.array(wedge_angles(survey[0])).mT)
    assert np.nan_to_num(medians) == pytest.approx(USUAL_ANGLES, abs=0.55)


def test_the_detector_agrees_with_the_readers_on_people_it_never_saw(script, survey):
    points, graded = survey
    verdicts = script["held_out_verdicts"](points, graded, 0, ["whole spine"])["whole spine"]
    known = np.isfinite(verdicts + graded[0])
    assert kappa(graded[0][known], verdicts[known]) == pytest.approx(
        builtin.detector_performance()["kappa"]["whole spine"], abs=0.015
    )
    assert kappa(graded[0][known], verdicts[known]) > 0.60
