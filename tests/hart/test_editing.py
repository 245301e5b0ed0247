import pytest

from hart.editing import replace_once, without_overlap
from hart.workspace import ToolError

TEXT = "def f():\n    if ready:\n        go(1)\n    go(2)\n"


def test_an_edit_quoted_at_the_wrong_indent_is_applied_at_the_right_one():
    edited = replace_once(TEXT, "if ready:\n    go(1)\n", "if set:\n    go(3)\n")
    assert edited == "def f():\n    if set:\n        go(3)\n    go(2)\n"


def test_an_edit_keeps_windows_line_endings():
    assert replace_once("\ufeffa\r\nb\r\nc\r\n", "a\nb", "x\ny") == "\ufeffx\r\ny\r\nc\r\n"


@pytest.mark.parametrize(
    ("old", "words"),
    [
        ("go(", "occurs 2 times"),
        ("if readi:", "at line 2, is:\n    if ready:"),
        ("zzz", "Read the file"),
        ("", "empty"),
    ],
)
def test_a_failed_edit_says_what_to_do(old, words):
    with pytest.raises(ToolError) as raised:
        replace_once(TEXT, old, "x")
    assert words in str(raised.value)


def test_repeated_lines_are_dropped_but_a_closing_brace_is_not():
    assert without_overlap(TEXT, "    if ready:\n        go(1)\n    go(2)\nf()\n") == "f()\n"
    assert without_overlap("a {\n}\n", "}\n") == "}\n"
