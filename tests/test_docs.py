"""Every example in the README and the manual runs, and every link leads somewhere."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from talweg.cli import main
from talweg.cli.options import parser

ROOT = Path(__file__).parent.parent
PAGES = {
    page.stem: page
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    """The arguments of each line that runs talweg, but for a synopsis."""
    lines = re.findall(r"^(?:.*\| )?talweg (.*)", block.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not re.search(r"\[|\b(DATA|MODEL|PART)\b", line)]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    """A command in a plain block needs the reader's own files, so it is only parsed."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples/penguins.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "users_own_file"}
    for language, block in blocks(page):
        if block.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(block, names, page, None, 0)
            assert not doctest.DocTestRunner().run(session, clear_globs=False).failed
            names = session.globs
        elif language == "python":
            exec(block, names)
        for arguments in commands(block):
            assert main(arguments) == 0 if language == "sh" else parser().parse_args(arguments)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", PAGES[page].read_text(encoding="utf-8")):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
