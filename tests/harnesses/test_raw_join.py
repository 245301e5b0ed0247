import pytest

from benchtest.harnesses.raw_join import join
from tests.support.system import ROOT

CUT = "```html\n<!DOCTYPE html>\n<html>\n<script>\n  const total = price * cou"
REST = "nt;\n</script>\n</html>\n```"
ROW = "  [0, 0, 0, 0, 0, 0, 0, 0],\n"


@pytest.mark.parametrize(
    "continuation",
    [
        REST,
        f"```html\n{REST}",
        f"```\n{REST}",
        f"Sure, here is the rest:\n\n```html\n{REST}",
        f"  const total = price * cou{REST}",
        f"```javascript\n<script>\n  const total = price * cou{REST}",
        CUT + REST,
        "Here it is again:\n" + CUT + REST,
    ],
)
def test_however_a_model_goes_on_the_file_is_the_same(continuation):
    assert join(CUT, continuation) == CUT + REST


def test_a_page_that_is_started_over_replaces_the_cut_one():
    assert join(CUT, "```html\n<!doctype html><p>new</p>\n```") == "```html\n<!doctype html><p>new</p>\n```"


def test_a_closing_fence_is_not_taken_for_an_opening_one():
    assert join("```html\n<html></html>\n", "```\nEnjoy!") == "```html\n<html></html>\n```\nEnjoy!"


def test_rows_of_like_data_are_not_taken_for_a_repeat():
    assert join("```js\n" + ROW * 3, ROW * 5 + "];") == "```js\n" + ROW * 8 + "];"


@pytest.mark.parametrize("name", ["tetris/canvas.html", "tetris/grid.html", "agentconsole/plain.html"])
def test_an_exact_continuation_loses_and_doubles_nothing_wherever_the_cut_falls(name):
    whole = f"```html\n{(ROOT / 'tests/tasks/solutions' / name).read_text()}```"
    for cut in range(1, len(whole), 7):
        assert join(whole[:cut], whole[cut : cut + 200]) == whole[: cut + 200]
