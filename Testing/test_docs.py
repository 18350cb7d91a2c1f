"""The manual's examples run, in order, in an empty folder, and its links lead somewhere."""

import re
import shlex
import subprocess
from glob import glob
from pathlib import Path

import pytest

from bonerisk import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
}


def examples(page):
    blocks = re.findall(r"^```(sh|python|python slicer)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)
    return [(kind, code) for kind, code in blocks if kind != "sh" or code.startswith("bonerisk")]


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "bonerisk"
            results = cli.run([name for word in words[1:] for name in (sorted(glob(word)) if "*" in word else [word])])  # noqa: PTH207
            assert not getattr(results, "failures", None)


@pytest.mark.parametrize("page", sorted(filter(examples, PAGES)))
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, console = {}, []
    for kind, code in examples(page):
        if kind == "sh":
            run_commands(code)
        elif kind == "python":
            exec(code, names)
        else:
            console.append(code)
    if console:
        Path("console.py").write_text("\n".join(console), encoding="utf-8")
        done = subprocess.run([ROOT / "Testing/run-in-slicer", "console.py"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = ((ROOT / page).parent / target) if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
