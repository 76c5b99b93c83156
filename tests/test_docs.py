"""Every example in the README and the manual runs, and every link leads somewhere."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
import write_reference

import talweg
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


def test_the_reference_is_current():
    written = PAGES["reference"].read_text(encoding="utf-8")
    assert written.splitlines() == write_reference.page().splitlines(), "run `make reference`"


def test_the_reference_has_every_exported_name_and_every_flag():
    text = " ".join(PAGES["reference"].read_text(encoding="utf-8").split())
    exported = [getattr(talweg, name) for name in talweg.__all__]
    for module in [talweg, talweg.river, talweg.torch, *filter(inspect.ismodule, exported)]:
        names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
        assert [name for name in names if not re.search(rf"\*\*`{name}[(`]", text)] == []
    for command in write_reference.subcommands().values():
        shown = re.findall(r"^  (?:-\w.*, )?(--[-\w]+)", command.format_help(), re.MULTILINE)
        assert len(shown) > 1 and set(shown) <= set(re.findall(r"--[-\w]+", text))
