from html.parser import HTMLParser

import pytest

import talweg


class Page(HTMLParser):
    """A report as a browser would parse it: its tags, their attributes, and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.pieces = [], [], []
        self.feed(html)
        self.text = " ".join(self.pieces)
        self.verdict = self.pieces[self.pieces.index("Was the optimum reached?") - 1] if "Checks" in self.pieces else ""

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.pieces.append(data)

    def after(self, piece, skip=1):
        return self.pieces[self.pieces.index(piece) + skip]


@pytest.fixture(scope="session")
def parsed():
    return Page


@pytest.fixture
def report(tmp_path, parsed):
    def report(data, target="y", **options):
        talweg.fit(data, target, report=tmp_path / "r.html", **options)
        return parsed((tmp_path / "r.html").read_text(encoding="utf-8"))

    return report
