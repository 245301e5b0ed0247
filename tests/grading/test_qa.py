import random

import pytest

from benchtest.grading.qa import Expected, score
from benchtest.grading.structure import structural_fault
from tests.support.grading import SOLUTIONS

PAGE = "<!DOCTYPE html>\n<html><body>\n<p>" + "word " * 60 + "</p>\n</body></html>\n"


def points(text, truncated=False, **expected):
    qa = score(text, Expected(**expected), truncated=truncated)
    assert sum(check.max_points for check in qa.checks) == 100
    assert qa.score == sum(check.points for check in qa.checks)
    return [check.points for check in qa.checks]


def test_the_breakdown():
    names = [check.name for check in score(PAGE, Expected(), truncated=False).checks]
    assert names == ["delivered", "substantial", "structurally complete", "self-test result", "untruncated"]
    assert points(PAGE) == [20, 25, 40, 0, 15]
    assert points(PAGE[:-20], truncated=True) == [20, 25, 0, 0, 0]
    assert points("<p>" + "x" * 97 + " " * 500) == [20, 12, 40, 0, 15]
    assert points(None) == points(" \n") == [0] * 5


@pytest.mark.parametrize(
    ("extra", "earned"),
    [
        ("", 0),
        ("runTests()", 15),
        ("Self-test: 0/20 passed", 15),
        ("20/20 passed", 15),
        ("8 of 20 tests passed", 6),
    ],
)
def test_the_self_test_is_taken_at_its_word(extra, earned):
    assert points(PAGE + extra, self_test=True) == [20, 25, 25, earned, 15]


def test_line_endings_do_not_change_the_score():
    assert points(PAGE.replace("\n", "\r\n"), min_bytes=1000) == points(PAGE, min_bytes=1000)


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.html", "<title>x</title><p>No frame", None),
        ("a.html", "<p title='a > b'>x<script>if (a<b) s = '<!-- <style>'</script>", None),
        ("a.html", "<HTML><P>x<!--></HTML>", None),
        ("a.html", "Sorry, I cannot do that.", "no HTML elements"),
        ("a.html", "<html><body></body></html>", "no HTML elements"),
        ("a.html", "<p>x<script>let html = '</html>'", "<script> is never closed"),
        ("a.html", "<p>x<!-- the rest", "comment"),
        ("a.html", '<p>x<div class="a', "inside a <div>"),
        ("a.md", "````\n```\n````\n```x``` inline", None),
        ("a.md", "```python\nx = 1", "fence"),
        ("a.py", "x = '\\d'", None),
        ("a.py", "def f(:", "does not parse"),
        ("a.json", "[" * 100_000, "does not parse"),
        ("a.svg", "<svg><g></svg>", "does not parse"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_structure(name, text, fault):
    found = structural_fault(text, name)
    assert fault in found if fault else found is None


def test_a_page_cut_anywhere_is_incomplete():
    text, chance = (SOLUTIONS / "tetris/canvas.html").read_text(), random.Random(1)
    assert structural_fault(text, "index.html") is None
    for _ in range(300):
        assert structural_fault(text[: chance.randrange(text.index("</body>"))], "index.html")


@pytest.mark.parametrize("unit", ["<", "<a ", '<a b="', "<a = ", "<!--", "1 of ", "run ", "```\n"])
def test_a_model_that_loops_cannot_stall_the_score(unit):
    assert points(unit * 200_000, self_test=True)[0] == 20
