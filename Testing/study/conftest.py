import pytest


@pytest.fixture
def write_scans(tmp_path):
    def write(*contents):
        (tmp_path / "scans").mkdir(exist_ok=True)
        paths = [tmp_path / "scans" / f"s{number}.txt" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(str(content))
        return paths

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "Müller 骨" / "out"
