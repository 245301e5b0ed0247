import shutil

import pytest

from benchtest.tasks import versions
from benchtest.tasks.base import TaskSource
from benchtest.tasks.build import BUILT_IN_DIR
from benchtest.tasks.folder import Folder, TaskManifest, read_folder
from benchtest.tasks.registry import load_task
from tests.support.grading import edited
from tests.support.system import ROOT

CHECKS = '''import re
from typing import Callable
from strict import is_right

def check_count(text, hint: Callable = None):
    """counts"""
    assert re.search("41", text) and is_right(text), f"{text!r:>{9}} is not é"
'''
# What each version stands for, on every Python. If the change can alter a score, raise the version in
# tasks/versions.py. Either way, put the new value here.
MEANT = {
    "hello": (2, "047b13af3492be52"),
    "tetris": (2, "79e6205de687977d"),
    "codereview": (2, "0fa999e0ea47724d"),
    "markdown": (2, "fadade69fc020c01"),
    "agentconsole": (2, "25a8d27befc9e1e1"),
    "custom": (1, "cf1d7017358b5f5f"),
    "qa": (1, "0d76ebbb6eae7fc0"),
    "graders": (2, "67fb6807f82d0e4f"),
}


def of_python(**files):
    return versions.checks_fingerprint(
        Folder(TaskManifest(), "", {f"{name}.py": text.encode() for name, text in files.items()})
    )


def of_grading(*patterns):
    paths = sorted(path for pattern in patterns for path in (ROOT / "benchtest/grading").glob(pattern))
    return of_python(**{f"file{n}": path.read_text("utf-8") for n, path in enumerate(paths)})


def test_no_built_in_check_changes_without_its_version():
    found = {
        task: (version, versions.checks_fingerprint(read_folder(BUILT_IN_DIR / task)))
        for task, version in versions.CHECKS_VERSIONS.items()
    }
    found["qa"] = versions.QA_VERSION, of_grading("qa.py", "structure.py", "fences.py")
    found["graders"] = versions.GRADERS_VERSION, of_grading("answers/*.py", "fences.py")
    assert found == MEANT


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("from typing", "from collections.abc", True),
        ("import re\nfrom typing import Callable", "from typing import Callable\nimport re", True),
        ('"""counts"""', '"""has the count"""\n    import re  # again', True),
        ('    """counts"""\n', "", True),
        ('re.search("41", text)', "(re.search(\n'4' u'1',\n text,\n))", True),
        ("\n", "\r\n", True),
        ('"41"', '"42"', False),
        ('"41"', "41", False),
        (" and ", " or ", False),
        ("from strict", "from lenient", False),
        ("import is_right", "import is_near as is_right", False),
        ("import re", "import re\nfrom benchtest.tasks.hello.checks import check_loads", False),
    ],
)
def test_checks_count_by_what_they_do(old, new, is_same):
    before, after = (
        of_python(checks=text, strict="", lenient="") for text in (CHECKS, edited(CHECKS, old, new))
    )
    assert (before == after) is is_same


@pytest.mark.parametrize(
    ("task", "file", "old", "new", "changed"),
    [
        ("note", "tasks/note/prompt.md", "Ada", "Bob", "prompt"),
        ("note", "tasks/note/inputs/count.txt", "41", "42", "prompt"),
        ("note", "tasks/note/checks.py", "41", "42", "checks"),
        ("note", "tasks/note/task.json", "10", "20", "checks"),
        ("note", "tasks/note/checks.py", "import re", "import re  # to search", None),
        ("france", "suites/france.json", "Its river", "Its wine", "prompt"),
        ("france", "suites/france.json", "Seine", "Loire", "checks"),
    ],
)
def test_the_prompt_and_the_checks_change_apart(home, task, file, old, new, changed):
    shutil.copytree(ROOT / "tests/released/data", home.root, dirs_exist_ok=True)
    before = load_task(task, TaskSource(home)).info
    (home.root / file).write_text(edited((home.root / file).read_text(), old, new))
    after = load_task(task, TaskSource(home)).info
    assert (before.prompt_fingerprint != after.prompt_fingerprint) == (changed == "prompt")
    assert (before.checks_fingerprint != after.checks_fingerprint) == (changed == "checks")
    assert before.fingerprint != after.fingerprint
