import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from bonerisk.errors import InputError
from bonerisk.learning.modelfile import model_bytes
from bonerisk.trabecular.clinical.correction import Agreement, find_agreements, fit_correction, read_correction


def agreement(values, references, subjects=None, index="bv_tv"):
    subjects = np.arange(len(values)) if subjects is None else subjects
    return Agreement("otsu", index, subjects, np.array(values, float), np.array(references, float))


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_held_out_error_leaves_whole_subjects_out(seed, repeats):
    values, noise = np.random.default_rng(seed).normal(size=(2, 6 * repeats))
    subjects, references = np.arange(6 * repeats) % 6, values + noise
    predicted = cross_val_predict(
        LinearRegression(), values[:, None], references, groups=subjects, cv=LeaveOneGroupOut()
    )
    expected = np.sqrt(np.mean((predicted - references) ** 2))
    assert agreement(values, references, subjects).row["rmse_corrected"] == pytest.approx(expected)


def test_only_lines_that_predict_are_saved(tmp_path):
    values = np.array([0.3, 0.35, 0.4, 0.45, 0.5])
    exact, unrelated = agreement(values, values / 2 - 0.05), agreement(values, [2, 1, 3, 1, 2], index="da")
    (tmp_path / "file").write_bytes(fit_correction([exact, unrelated], {}, (0.1, 0.1, 0.2)).to_bytes())
    correction = read_correction(tmp_path / "file")
    assert correction.apply({"method": "otsu", "bv_tv": 0.42}) == ({"corrected_bv_tv": pytest.approx(0.16)}, [])
    assert correction.apply({"method": "otsu", "bv_tv": 0.02}) == ({"corrected_bv_tv": 0}, ["bv_tv"])
    assert agreement(values, 1 - values).line() is None
    assert fit_correction([unrelated, agreement(values[:4], values[:4])], {}, (0.1,) * 3) is None


def test_pairs_with_a_blank_or_without_the_method_are_left_out():
    pairs = [
        [{"method": method, "bv_tv": value}, {"method": "reference", "bv_tv": 0.1}]
        for method, value in (("otsu", 0.3), ("otsu", None), ("fch", 0.2), ("otsu", 0.4))
    ]
    (found,) = find_agreements(["a", "b", "c", "d"], pairs)
    assert (found.method, list(found.subjects), list(found.values)) == ("otsu", ["a", "d"], [0.3, 0.4])


def test_other_files_are_refused(tmp_path):
    (tmp_path / "model").write_bytes(model_bytes("spine", {}))
    with pytest.raises(InputError, match="is a spine model"):
        read_correction(tmp_path / "model")
    with pytest.raises(InputError, match="Comparing a cohort"):
        read_correction(tmp_path / "absent")
