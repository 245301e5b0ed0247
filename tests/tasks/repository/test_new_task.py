import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.repositories import (
    CODE,
    TESTS,
    UNITTEST,
    calc_repository,
    commit,
    cut,
    git,
    put,
    state_of,
    works,
)


def scored(cli, tmp_path, task, diff):
    (tmp_path / "try.diff").write_text(diff)
    return json.loads(cli("check", tmp_path / "try.diff", "--task", task, "--json").stdout)


def prepending(name, first_line, line):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1,2 +1,3 @@\n+{line}\n {first_line}\n     return 2 * n\n"


def test_it_cuts_a_commit_and_a_function_and_leaves_the_repository_as_it_was(cli, home, tmp_path):
    repo = calc_repository(tmp_path / "my répo")
    commit(repo, "Tidy", {"calc.py": (repo / "calc.py").read_text() + "# tidy\n", "tests/notes.txt": "x"})
    put(repo, {"calc.py": "uncommitted and broken", "scratch.txt": "mine"})
    before = state_of(repo)
    done = cli("new-task", repo, "--test", UNITTEST, "--count", 3, "--name", "own", "--json")
    assert state_of(repo) == before
    assert done.returncode == 1 and "Only 2 of 3" in done.stderr
    assert "the tests pass before any change" in done.stderr
    tasks = json.loads(done.stdout)["tasks"]
    assert [(t["id"], t["description"], t["should_pass"], t["must_pass"]) for t in tasks] == [
        ("own-1", "Add halving", 2, 2),
        ("own-2", "Write initials", 1, 3),
    ]
    prompt = (home.tasks / "own-1/prompt.md").read_text()
    assert "Use these new names: halve." in prompt and "test_halve_odd" in prompt and "plum" not in prompt
    for task in tasks:
        real_change = Path(task["folder"], "solution.diff").read_text()
        assert works(scored(cli, tmp_path, task["id"], real_change)) == (task["should_pass"],) * 2
        assert works(scored(cli, tmp_path, task["id"], "")) == (0, task["should_pass"])
    assert cli.json("new-task", repo, "--test", UNITTEST, "--name", "own", status=1) == {"tasks": []}
    assert not list(home.work.iterdir())


def test_old_tests_that_a_new_import_takes_down_earn_nothing(cli, tmp_path):
    repo = commit(
        tmp_path / "repo", "Start", {"calc.py": CODE, "tests/__init__.py": "", "tests/test_a.py": TESTS}
    )
    new_test = "\n    def test_one(self):\n        self.assertEqual(ONE, 1)\n"
    commit(
        repo,
        "One",
        {"calc.py": CODE + "ONE = 1\n", "tests/test_a.py": f"from calc import ONE\n{TESTS}{new_test}"},
    )
    (task,) = cut(cli, repo)
    assert (task["should_pass"], task["must_pass"]) == (1, 2)


@pytest.mark.parametrize("ending", ["", "print('All 2 checks passed')\nraise SystemExit\n"])
def test_with_no_named_tests_the_status_decides_and_an_early_exit_is_seen(ending, cli, home, tmp_path):
    check = "import calc\nassert calc.double(2) == 4\n"
    repo = commit(tmp_path / "repo", "Start", {"calc.py": CODE, "check.py": check + ending})
    commit(repo, "Add one", {"calc.py": CODE + "ONE = 1\n", "check.py": f"{check}assert calc.ONE\n{ending}"})
    (task,) = cut(cli, repo, "python3 check.py")
    assert task["should_pass"] == 0
    assert works(scored(cli, tmp_path, "own-1", prepending("calc.py", "def double(n):", "ONE = 1"))) == (1, 1)
    assert works(scored(cli, tmp_path, "own-1", "")) == (0, 1)
    early = scored(cli, tmp_path, "own-1", prepending("calc.py", "def double(n):", "import os; os._exit(0)"))
    assert (works(early), early["flags"]) == ((0, 1), ["tests-cut-short"])


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_another_language(cli, home, tmp_path):
    def test_of(name, wanted):
        check = f"require('assert').equal(require('..').{name}, {wanted})"
        return f"require('node:test')('{name}', () => {check});\n"

    repo = commit(tmp_path / "repo", "Start", {"index.js": "exports.a = 1;\n", "test/a.js": test_of("a", 1)})
    commit(repo, "Add b", {"index.js": "exports.a = 1;\nexports.b = 2;\n", "test/b.js": test_of("b", 2)})
    (task,) = cut(cli, repo, "node --test")
    assert (task["should_pass"], task["must_pass"]) == (1, 1)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo not ok 1 sums; false", "fails before anything is changed: it exited with 1 (sums)"),
        ("no-such-runner", "not found"),
        ("sleep 30", "did not finish in 2 s"),
        ("python3 -c \"import random; print('ok 1', random.random())\"", "is flaky"),
    ],
)
def test_a_command_that_fails_or_is_flaky_is_said_to(command, said, cli, home, tmp_path):
    repo = calc_repository(tmp_path / "repo")
    assert said in cli.json("new-task", repo, "--test", command, "--timeout", 2, status=2)["error"]
    assert not home.tasks.exists()


def test_bad_input_names_its_fix(cli, tmp_path):
    repo = calc_repository(tmp_path / "repo")
    (tmp_path / "empty").mkdir()
    git(tmp_path / "empty", "init", "-q")
    cases = {
        (tmp_path / "none",): "is not a folder",
        (tmp_path / "empty",): "with a commit in it",
        (repo / "tests",): '"cd tests && "',
        (repo, "--name", "../up"): "Give --name",
        (repo, "--count", "0"): "--count from 1",
        (repo, "--borrow", "../x"): "relative to it",
        (repo, "--borrow", "tests"): "git tracks it",
    }
    for arguments, said in cases.items():
        assert said in cli.json("new-task", *arguments, "--test", UNITTEST, status=2)["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sandbox that can be broken")
def test_without_a_sandbox_it_asks_for_consent(cli, tmp_path, request):
    repo = calc_repository(tmp_path / "repo")
    request.getfixturevalue("broken_sandbox")
    assert "cannot be confined" in cli.json("new-task", repo, "--test", UNITTEST, status=2)["error"]
    assert len(cut(cli, repo, UNITTEST, "--allow-unconfined")) == 1
