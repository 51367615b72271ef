"""The pages link to files that exist, and the README links to every page."""

import re

import pytest

from harness import ROOT

pytestmark = [pytest.mark.host_only, pytest.mark.unprivileged, pytest.mark.unsanitized]

PAGES = [ROOT / "README.md", ROOT / "tests" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text())
    return {(page.parent / target).resolve() for target in targets}


def test_no_link_is_broken():
    assert [(page.name, str(to)) for page in PAGES for to in links(page) if not to.exists()] == []


def test_the_readme_lists_every_page():
    assert {*PAGES[1:], *ROOT.glob("man/*.[0-9]")} - links(PAGES[0]) == set()
