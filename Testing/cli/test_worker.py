"""The worker's rehearsal, whose failures it keeps to itself."""

from importlib import import_module

import pytest

from bonerisk import cli
from bonerisk.analyses import ANALYSES
from bonerisk.cli.worker import _rehearse
from bonerisk.errors import Cancelled


@pytest.fixture
def measured(monkeypatch):
    results, run = [], cli.run
    monkeypatch.setattr(cli, "run", lambda *arguments: results.append(run(*arguments)))
    return results


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_small_scan_is_measured_once_and_leaves_no_file(analysis, measured, tmp_path):
    (leisure := tmp_path / "leisure").touch()
    _rehearse(analysis, leisure)
    _rehearse(analysis, leisure)
    assert len(measured) == hasattr(import_module(f"bonerisk.{analysis}.demo"), "small_scan")
    assert not any(results.failures for results in measured)
    assert list(tmp_path.iterdir()) == [leisure]


def test_a_waiting_command_ends_the_rehearsal(measured, tmp_path):
    with pytest.raises(Cancelled):
        _rehearse("trabecular", tmp_path / "leisure")
    assert not measured
