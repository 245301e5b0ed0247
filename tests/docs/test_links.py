"""Every link in the Markdown, and every page that the source names, leads somewhere."""

import re

from tests.support.system import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*results/*.md"), ROOT / "hart/README.md"]
SOURCES = [
    *(path for folder in ("benchtest", "benchmarks", "hart") for path in (ROOT / folder).rglob("*.py")),
    *(ROOT / name for name in ("index.html", "install.sh", "Makefile")),
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(target, page):
    name, _, anchor = target.partition("#")
    path = page.parent / name if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_link_resolves():
    found = [(link, page) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page.name}: {link}" for link, page in found if not resolves(link, page)] == []


def test_every_page_that_the_source_names_exists():
    pattern = r"\b(?:docs/[\w.-]+\.(?:md|json)|(?:CONFIG|ARCHITECTURE)\.md)(?:#[\w-]+)?"
    found = [(name, path) for path in SOURCES for name in re.findall(pattern, path.read_text())]
    assert found
    assert [f"{path.name}: {name}" for name, path in found if not resolves(name, ROOT / "README.md")] == []


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - linked == set()
