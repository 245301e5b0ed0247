import collections

import pytest

from benchtest.tasks.answer import extract
from benchtest.tasks.prose import prose

PAGE = "<!DOCTYPE html>\n<html><body><h1>Hi</h1></body></html>"
EDITOR = "<!DOCTYPE html>\n<html><script>const demo = `\n```js\nx\n```\n<html>\n</html>`;</script></html>"


@pytest.mark.parametrize(
    ("answer", "page"),
    [
        (PAGE, PAGE),
        (f"Here it is:\n\n```html\n{PAGE}\n```\nIt ends with `</html>`.", PAGE),
        (f"Here it is: {PAGE} Enjoy!", PAGE),
        (f"```html\r\n{PAGE}\r\n```\r\n", PAGE),
        (f"```html\n{EDITOR}\n```", EDITOR),
        (f"```html\n{EDITOR[:-22]}", EDITOR[:-22]),
        (f"```html\n{PAGE.replace('Hi', 'Ho')}\n```\nFixed:\n```html\n{PAGE}\n```", PAGE),
        (f"```html\n{PAGE}\n```\nAgain:\n```html\n{PAGE[:-7]} and on and on", PAGE),
        (f"```html\n{PAGE[:-7]}\n```\nDone.", PAGE[:-7] + "\n"),
        ("```css\nh1 {}\n```\n```html\n<h1>Hi</h1>\n```", "<h1>Hi</h1>\n"),
        (f"```html\n{PAGE}\n<script>\ngo();\n</script>\n```", f"{PAGE}\n<script>\ngo();\n</script>"),
        (f"```html\n{PAGE}<!-- end -->\n```\nAdd more before `</html>`.", f"{PAGE}<!-- end -->"),
        ("I would use an <html> element and a canvas.", None),
        ("", None),
    ],
)
def test_the_page_is_taken_from_the_answer(answer, page):
    assert extract(answer, "index.html") == page


def test_a_text_artifact_is_the_whole_answer_unless_it_is_only_wrapped():
    review = "# Review\n```python\nx = 1\n```\nA bug."
    assert extract(review, "review.md") == review
    assert extract("```markdown\n# Review\n```", "review.md") == "# Review\n"
    assert extract("Run `x`:\n```python\nx = 1\n```", "main.py") == "x = 1\n"


def test_generated_prose_hardly_repeats_itself():
    words = prose("seed", 120_000).split()
    runs = collections.Counter(tuple(words[at : at + 8]) for at in range(len(words) - 8))
    assert sum(count - 1 for count in runs.values()) < len(words) / 1000
    assert prose("seed", 500) == prose("seed", 500) != prose("other", 500)
