import io
import json
import zipfile

import numpy as np
import pytest

from bonerisk.errors import BoneRiskError, InputError, LimitError
from bonerisk.learning.covariates import Covariate
from bonerisk.learning.modelfile import _checksum, model_bytes, read_model

CONTENT = {
    "a": np.arange(6.0).reshape(2, 3),
    "b": (1, [None, "ü", np.inf]),
    "c": {3: Covariate("sex", ("f", "m"))},
    "d": {"$array": 0},
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "theirs.bonerisk").write_bytes(model_bytes("spine", CONTENT))
    return tmp_path / "theirs.bonerisk"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    entries[name] = change(entries[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, data in entries.items():
            archive.writestr(entry, data)


def test_content_comes_back_whole(path):
    np.testing.assert_equal(read_model(path, "spine"), CONTENT)


def test_unregistered_objects_are_not_stored():
    with pytest.raises(TypeError, match="storable"):
        model_bytes("spine", object())


def test_another_modules_model_is_named(path):
    with pytest.raises(InputError, match=r"theirs\.bonerisk is a spine model, and this takes a hip model"):
        read_model(path, "hip")


def test_a_newer_model_is_named(path):
    rewrite(path, "model.json", lambda data: json.dumps(json.loads(data) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"theirs\.bonerisk was written by a newer BoneRisk"):
        read_model(path, "spine")


def test_a_zip_bomb_is_not_unpacked(path):
    rewrite(path, "arrays/0.npy", lambda _: bytes(60 * 2**20))
    with pytest.raises(LimitError, match="not opened"):
        read_model(path, "spine")


@pytest.mark.parametrize(("shape", "dtype"), [((10**7, 10**7), "<f8"), ((1,), "|O")])
def test_absurd_or_pickled_arrays_are_refused(path, shape, dtype):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"shape": shape, "descr": dtype, "fortran_order": False})
    rewrite(path, "arrays/0.npy", lambda _: header.getvalue())
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("model.json"))
        document["checksum"] = _checksum(document["content"], archive)
    rewrite(path, "model.json", lambda _: json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        read_model(path, "spine")


def test_damage_is_refused_or_harmless(path):
    sound, generator, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(400):
        damaged = bytearray(sound[: generator.integers(len(sound))] if trial % 4 == 0 else sound)
        if trial % 4:
            damaged[generator.integers(len(sound))] ^= 1 << generator.integers(8)
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(read_model(path, "spine"), CONTENT)
        except BoneRiskError as error:
            assert path.name in str(error)
            refused += 1
    assert refused > 250


def test_an_edited_model_is_refused(path):
    shorter = io.BytesIO()
    np.save(shorter, np.arange(2.0))
    rewrite(path, "arrays/0.npy", lambda _: shorter.getvalue())
    with pytest.raises(InputError, match=r"theirs\.bonerisk is damaged"):
        read_model(path, "spine")
