import random

import pytest

from benchtest.harnesses import raw_edits
from tests.support.repositories import put

START = {"src/a.py": "def f():\n    return 1\n", "b.txt": "one\r\ntwo\r\n"}
EDITED = {"src/a.py": "def f():\n    return 2\n"}


def block(old, new):
    return f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


FIX = block("    return 1\n", "    return 2\n")
ANSWERS = [
    (f"src/a.py\n{FIX}", EDITED),
    (f"Sure.\n\n**src/a.py**\n```python\n{FIX}```\nDone.", EDITED),
    (f"```python\nsrc/a.py\n{FIX}```", EDITED),
    (f"In `a.py`, change this:\n{FIX}", EDITED),
    ("src/a.py\n" + block("return 1\n", "return 2\n"), EDITED),
    (
        "src/a.py\n" + FIX + "\n" + block("f()", "").replace("f()", "def f():\n"),
        {"src/a.py": "    return 2\n"},
    ),
    ("b.txt\n" + block("two\n", "2\n"), {"b.txt": "one\r\n2\r\n"}),
    ("new/.rc\n" + block("", "x\n") + "DELETE b.txt", {"new/.rc": "x\n", "b.txt": None}),
    ("new.sql\n" + block("", "DELETE b.txt\n"), {"new.sql": "DELETE b.txt\n"}),
    ("### src/a.py\n```python\ndef f():\n    return 2\n```\nRun it:\n```\npython -m a\n```", EDITED),
    (
        "```diff\n--- a/src/a.py\n+++ b/src/a.py\n@@ -9 +9 @@\n def f():\n-    return 1\n+    return 2\n```",
        EDITED,
    ),
    ("--- a/b.txt\n+++ /dev/null\n--- /dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+c\n", {"b.txt": None, "c": "c\n"}),
    ("src/a.py\n```python\ndef f():\n    ret", {}),
    ("src/a.py\n```\n<<<<<<< SEARCH\n    return 1\n```", {}),
    ("I cannot.", {}),
]


def files_in(root):
    return {str(p.relative_to(root)): p.read_bytes().decode() for p in root.rglob("*") if p.is_file()}


@pytest.mark.parametrize(("answer", "changes"), ANSWERS)
def test_edits_as_models_write_them(answer, changes, tmp_path):
    _, faults = raw_edits.apply(answer, put(tmp_path, START), tuple(START))
    assert (files_in(tmp_path), faults) == ({k: v for k, v in (START | changes).items() if v is not None}, [])


@pytest.mark.parametrize(
    "name", ["../out.txt", "link/out.txt", "link/kept.txt", ".git/config", "{outside}/out.txt"]
)
def test_no_edit_leaves_the_copy(name, tmp_path):
    root, outside = put(tmp_path / "copy", START), put(tmp_path / "outside", {"kept.txt": "kept"})
    (root / "link").symlink_to(outside)
    name, before = name.format(outside=outside), files_in(tmp_path)
    made, faults = raw_edits.apply(f"{name}\n{block('', 'x' + chr(10))}DELETE {name}\n", root, tuple(START))
    assert (made, len(faults), files_in(tmp_path)) == (0, 2, before)


def test_a_few_quoted_lines_do_not_replace_their_file(tmp_path):
    answer = "The bug in src/a.py is here:\n```python\n    return 1\n```"
    _, (fault,) = raw_edits.apply(answer, put(tmp_path, START), tuple(START))
    assert "only a part of the file" in fault and files_in(tmp_path) == START


def test_any_mixture_of_answers_stays_inside_and_raises_nothing(tmp_path):
    chance = random.Random(1)
    lines = [line for answer, _ in ANSWERS for line in answer.split("\n")] + [
        "../x.py",
        "\0.py",
        "\ud800",
        "src/",
    ]
    for _ in range(500):
        root = put(tmp_path / "copy", START)
        raw_edits.apply("\n".join(chance.choices(lines, k=30)), root, tuple(START)[: chance.randint(0, 2)])
        assert list(tmp_path.iterdir()) == [root]
