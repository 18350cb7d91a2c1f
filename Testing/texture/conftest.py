import pytest


@pytest.fixture(scope="session")
def example(bonerisk, tmp_path_factory):
    return bonerisk("texture", "example", "--out", tmp_path_factory.mktemp("texture") / "example").folder


@pytest.fixture
def texture(bonerisk, tmp_path):
    """Run a texture command in this process, each time into a new folder."""
    folders = (tmp_path / f"out-{number}" for number in range(1000))
    return lambda *arguments: bonerisk("texture", *arguments, "--jobs", 1, "--out", next(folders))
