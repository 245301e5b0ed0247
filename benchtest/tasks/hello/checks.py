"""The page loads and does its one thing. Case and punctuation are free."""

import re

from benchtest.grading.page import Page

BUTTON = "button, input[type=button], input[type=submit], [role=button]"
HEADINGS = """() => [...document.querySelectorAll("h1, h2, h3, h4, h5, h6, [role=heading]")]
  .filter((heading) => heading.checkVisibility()).map((heading) => heading.innerText)"""


def _headings(page: Page) -> list[str]:
    page.advance(1000)
    return [" ".join(re.findall(r"\w+", text.lower())) for text in page.evaluate(HEADINGS)]


def _greets(headings: list[str]) -> bool:
    return any("hello world" in heading for heading in headings)


def check_loads(page: Page) -> None:
    """loads without errors"""
    page.advance(1000)
    assert not page.errors, page.errors[0]
    assert page.evaluate("s => !!document.querySelector(s)", BUTTON), "there is no button"


def check_greeting(page: Page) -> None:
    """the heading says Hello, world"""
    headings = _headings(page)
    assert _greets(headings), f"the headings are {headings}" if headings else "there is no heading"


def check_click(page: Page) -> None:
    """a click changes the heading"""
    before = _headings(page)
    assert "clicked" not in before, "it says Clicked before any click"
    page.click(BUTTON)
    after = _headings(page)
    assert "clicked" in after and not _greets(after), f"after the click the headings are {after}"
