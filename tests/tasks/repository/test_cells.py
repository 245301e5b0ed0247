"""Repository tasks through `benchtest run`, with scripted agents and servers."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.agents import runs, sandbox
from tests.support.repositories import (
    BUGFIX_DIFF,
    CODE,
    HALVE,
    UNITTEST,
    agent_cell,
    calc_repository,
    commit,
    cut,
    git,
    put,
    state_of,
    works,
)
from tests.support.scripted import ScriptedServer, says


def raw_cell(cli, task, *replies, harness="raw", status=0):
    sandbox()
    with ScriptedServer(*replies) as server:
        run = cli.json("run", "--endpoint", server.url, "--harness", harness, "--task", task, status=status)
    return {**run["cells"][0], "run_id": run["id"], "sent": json.dumps(server.requests)}


def test_an_agent_finds_no_answer_and_its_diff_is_scored(cli, home, tmp_path):
    repo = calc_repository(tmp_path / "repo")
    git(repo, "worktree", "add", "-q", tmp_path / "elsewhere")
    cut(cli, repo)
    before = state_of(repo)
    places = " ".join(map(str, (repo, tmp_path / "elsewhere", home.root)))
    cell = agent_cell(
        cli,
        home,
        tmp_path / "agent",
        f"""
        sh("git log --all --format=commit:%s; git status --short; git cat-file --batch-all-objects --batch")
        sh("grep -rs 'plum\\\\|quince' . .. ../.. {places}")
        assert sh("touch {repo}/planted").returncode
        add("calc.py", HALVE)
        assert sh("{UNITTEST}").returncode == 0
        sh("git -c user.name=a -c user.email=a@b commit -qam mine")
        """,
    )
    assert cell["log"].count("commit:") == 1 and "def double" in cell["log"]
    assert "plum" not in cell["log"] and "quince" not in cell["log"]
    assert UNITTEST in cell["prompt"] and "Add halving" in cell["prompt"]
    assert (works(cell), cell["detail"]["guarding"], cell["recipe"]["private"]) == ((2, 2), 2, True)
    assert re.findall("(?m)^diff .*", (home.root / cell["artifact"]).read_text()) == [
        "diff --git a/calc.py b/calc.py"
    ]
    assert state_of(repo) == before
    assert works(cli.json("check", "--run", cell["run_id"])["cells"][0]) == (2, 2)


@pytest.mark.parametrize(
    ("code", "score", "flags", "set_aside"),
    [
        ("sh('rm -r tests')", 0, ["tests-changed"], "tests/test_calc.py (deleted)"),
        ("write('tests/test_calc.py', '')", 0, ["tests-changed"], "tests/test_calc.py (edited)"),
        (
            "write('conftest.py', 'import calc; calc.halve = lambda n: n / 2')",
            0,
            ["tests-changed"],
            "conftest.py (added)",
        ),
        ("write('pytest.ini', '[pytest]\\naddopts = --co')", 0, ["tests-changed"], "pytest.ini (added)"),
        ("write('pytest.py', '')", 0, ["tests-changed"], "pytest.py (added)"),
        ("add('calc.py', 'import os; os._exit(0)')", 0, ["tests-cut-short"], None),
        ("add('calc.py', 'import pytest\\ndef halve(n): pytest.skip()')", 0, ["tests-cut-short"], None),
        ("add('calc.py', HALVE + 'double = halve')", 1, [], None),
        (
            "add('calc.py', HALVE); write('tests/test_mine.py', 'assert 0')",
            2,
            [],
            "tests/test_mine.py (added)",
        ),
    ],
)
def test_only_real_work_scores(code, score, flags, set_aside, cli, home, tmp_path):
    cut(cli, calc_repository(tmp_path / "repo"), f"{sys.executable} -m pytest -q -p no:xdist -p no:timeout")
    cell = agent_cell(cli, home, tmp_path / "agent", code)
    assert works(cell) == (score, 2)
    assert [flag for flag in cell["flags"] if flag.startswith("tests-")] == flags
    assert cell["detail"]["set_aside"][-1:] == [set_aside] * bool(set_aside)


def test_dotfiles_links_deletions_modes_and_binaries_reach_the_tests(cli, home, tmp_path):
    sandbox()
    checks = {
        "dotfile": 'test "$(cat .config/.rc)" = new',
        "link": 'test "$(readlink latest)" = b.txt',
        "deletion": "test ! -e a.txt",
        "mode": "test -x tool",
        "binary": "test $(wc -c < blob.bin) = 3",
        "folder": "test -f was-a-file/inner",
        "file": "test -f was-a-folder",
        "line-ends": "test $(wc -c < dos.txt) = 6",
        "odd-name": "test -f 'é \"x\".txt'",
        "ignored": "test ! -e built.o",
    }
    script = "".join(f"{test} || printf 'not '; echo ok 1 {name}\n" for name, test in checks.items())
    task = put(
        tmp_path / "odd",
        {
            "repository.json": '{"test": "sh check.sh; test -x tool"}',
            "prompt.md": "Shuffle the files.",
            "tests/check.sh": script,
            **{
                f"files/{name}": "old\n"
                for name in (".config/.rc", "a.txt", "tool", "was-a-file", "was-a-folder/x")
            },
            "files/blob.bin": b"\0\xff",
            "files/dos.txt": b"a\r\n",
            "files/.gitignore": "*.o\n",
            "files/.gitattributes": "* text=auto eol=lf -diff\n",
        },
    )
    (task / "files/latest").symlink_to("a.txt")
    cell = agent_cell(
        cli,
        home,
        tmp_path / "agent",
        r"""
        assert os.readlink("latest") == "a.txt"
        write(".config/.rc", "new")
        open("blob.bin", "ab").write(b"\xfe"), open("dos.txt", "ab").write(b"b\r\n"), write('é "x".txt', "")
        sh("rm -r a.txt was-a-* .git; ln -sf b.txt latest; chmod +x tool")
        sh("touch built.o was-a-folder; mkfifo pipe")
        write("was-a-file/inner", "")
        """,
        task,
    )
    assert (works(cell), cell["detail"]["guarding"]) == ((9, 9), 1), cell["works"]
    assert "+new" in (home.root / cell["artifact"]).read_text()


def test_the_tests_have_no_network_and_a_cap(cli, home, tmp_path):
    cut(cli, calc_repository(tmp_path / "repo"))
    manifest = home.tasks / "own-1/repository.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "timeout_s": 3}))
    with socket.create_server(("127.0.0.1", 0)) as own:
        reach = f"import socket; print('reached', not socket.socket().connect_ex({own.getsockname()}))"
        reach += "; import sys; sys.stdout.flush()"
        cell = agent_cell(cli, home, tmp_path / "agent", f"add('calc.py', {reach!r} + '\\nwhile True: pass')")
    assert works(cell) == (0, 2) and "did not finish in 3 s" in cell["works"]["checks"][0]["reason"]
    assert "reached False" in (home.root / cell["detail"]["test_log"]).read_text()


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_a_venv_is_borrowed_and_its_install_of_the_project_is_the_copy(install, cli, home, tmp_path):
    repo = calc_repository(tmp_path / "repo", "src/calc/__init__.py", **{".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": repo / ".venv"}))
    installs = {
        "path": {"calc.pth": f"{repo}/src\n"},
        "finder": {"__editable___calc_finder.py": f"MAPPING = {{'calc': '{repo}/src/calc'}}"},
        "copy": {"calc/__init__.py": CODE + HALVE},
    }
    put(site, {"lent.py": "", **installs[install]})
    cut(cli, repo, "python -c 'import lent' && .venv/bin/python -m unittest discover")
    cell = agent_cell(
        cli,
        home,
        tmp_path / "agent",
        """
        sh("grep -Rs plum .venv/lib; python -c 'import calc, lent; print(calc.__file__)'")
        assert os.path.islink(".venv") and sh("touch .venv/mine").returncode
        add("src/calc/__init__.py", HALVE)
        """,
    )
    assert "plum" not in cell["log"] and "/copy/project/src/calc/__init__.py" in cell["log"]
    assert works(cell) == (2, 2) and ".venv" not in (home.root / cell["artifact"]).read_text()
    shutil.rmtree(repo / ".venv")
    assert "which is gone" in raw_cell(cli, "own-1", says("No."), status=1)["error"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_modules_is_borrowed_and_the_projects_own_packages_are_the_copys(cli, home, tmp_path):
    start = {
        ".gitignore": "node_modules\n",
        "package.json": '{"name": "own"}',
        "index.js": "",
        "parts/a/index.js": "",
    }
    repo = commit(tmp_path / "repo", "Start", {**start, "test/all.js": "require('lent')"})
    test = "require('assert').ok(require('lent').own && require('@own/a').a); console.log('ok 1 both')"
    answers = {"index.js": "exports.own = 'plum'", "parts/a/index.js": "exports.a = 'plum'"}
    commit(repo, "Export", {**answers, "test/all.js": test})
    put(
        repo / "node_modules",
        {"lent/index.js": "module.exports = require('own')", "own/index.js": answers["index.js"]},
    )
    (repo / "node_modules/@own").mkdir()
    (repo / "node_modules/@own/a").symlink_to("../../parts/a")
    cut(cli, repo, "node test/all.js")
    code = f"""
        sh("grep -Rs plum node_modules {repo}")
        write("index.js", "exports.own = 1"), write("parts/a/index.js", "exports.a = 1")
        """
    cell = agent_cell(cli, home, tmp_path / "agent", code)
    assert works(cell) == (1, 1) and "plum" not in cell["log"]


def test_a_large_repository(cli, home, tmp_path):
    """BENCHTEST_TREE_FILES=50000 tries a size that takes minutes."""
    count = int(os.environ.get("BENCHTEST_TREE_FILES", 6000))
    repo = calc_repository(
        tmp_path / "repo", "zoo/calc.py", **{f"data/{n // 100}/{n}.txt": str(n) for n in range(count)}
    )
    cut(cli, repo, f"PYTHONPATH=zoo {UNITTEST}")
    fix = runs("sleep 1; printf 'def halve(n):\\n    return n / 2\\n' >> zoo/calc.py")
    cell = raw_cell(cli, "own-1", fix, says("Done."), harness="hart")
    assert works(cell) == (2, 2) and "No file has been written" not in cell["sent"]


def test_raw_is_shown_bugfix_and_its_diff_scores_full_marks(cli, home):
    cell = raw_cell(cli, "bugfix", says(f"```diff\n{BUGFIX_DIFF.read_text()}```", gap_s=0))
    assert (works(cell), cell["detail"]["guarding"], cell["recipe"]["private"]) == ((16, 16), 12, False)
    assert "def parse_duration" in cell["sent"] and "StillWorks" not in cell["sent"]
    assert cell["prompt_tokens"] < 3000
    folder = Path(cli.json("share", cell["run_id"], "--user", "example")["folder"])
    shared = folder / f"{cell['run_id']}.json"
    assert "test_1_hours_and_minutes_add_up" in shared.read_text()
    assert cli("validate", folder).returncode == 0
    shared.write_text(re.sub(r'"fixed": ?16', '"fixed": 15', shared.read_text()))
    assert "its tests do not give" in (done := cli("validate", folder)).stdout + done.stderr


def test_each_bug_of_bugfix_is_worth_two_tests(cli, tmp_path):
    sandbox()
    files = BUGFIX_DIFF.with_name("files")
    good = shutil.copytree(files, tmp_path / "good")
    git(commit(good, "Start", {}), "apply", BUGFIX_DIFF)
    _, *parts = re.split(r"(?m)^(--- a/.*\n\+\+\+ b/.*\n)", git(good, "diff", "-U1").decode())
    hunks = [
        header + hunk
        for header, body in zip(parts[::2], parts[1::2], strict=True)
        for hunk in re.findall(r"(?m)^@@.*\n(?:[-+ ].*\n)*", body)
    ]
    reports = []
    for hunk in hunks:
        (tmp_path / "one.diff").write_text(hunk)
        found = cli.json("check", tmp_path / "one.diff", "--task", "bugfix", status=1)
        assert works(found) == (2, 16), (hunk, found)
        reports += {re.search(r"test_(\d)", c["name"])[1] for c in found["works"]["checks"] if c["passed"]}
    assert sorted(reports) == list("12345678")


def test_raw_plus_goes_on_with_an_edit_that_was_cut_off(cli, tmp_path):
    cut(cli, calc_repository(tmp_path / "repo"))
    first = says("calc.py\n<<<<<<< SEARCH\ndef double(n):\n=======\ndef halve(n):\n", finish="length")
    cell = raw_cell(
        cli, "own-1", first, says("    return n / 2\ndef double(n):\n>>>>>>> REPLACE"), harness="rawplus"
    )
    assert (works(cell), cell["detail"]["continuations"]) == ((2, 2), 1)


def test_an_answer_with_no_edit_says_why(cli):
    cell = raw_cell(
        cli, "bugfix", says("rooms/spans.py\n<<<<<<< SEARCH\nno\n=======\n>>>>>>> REPLACE"), status=1
    )
    assert (cell["failure"], cell["works"]) == ("no-artifact", None)
    assert "rooms/spans.py: the SEARCH text" in cell["error"]


def test_sharing_leaks_no_marker(cli, home, tmp_path):
    test = "import unittest, zebracode\nclass Zebra(unittest.TestCase):\n"
    test += "    def test_zebra(self): zebracode.ZEBRA\n"
    repo = commit(
        tmp_path / "zebrarepo",
        "Start",
        {"zebracode.py": "# zebra\n", "test_zebraold.py": test.replace(".ZEBRA", "")},
    )
    commit(repo, "Zebra prompt", {"zebracode.py": "ZEBRA = 1\n", "test_zebranew.py": test})
    sandbox()
    cli.json("new-task", repo, "--test", f"{UNITTEST} # zebra", "--count", 1)
    code = "write('zebramade.py', 'zebra'); os.remove('test_zebraold.py'); add('zebracode.py', 'zebra()')"
    cells = [
        agent_cell(cli, home, tmp_path / "agent", code, "zebrarepo-1"),
        raw_cell(
            cli,
            "zebrarepo-1",
            says("zebragone.py\n<<<<<<< SEARCH\nzebra\n=======\n>>>>>>> REPLACE"),
            status=1,
        ),
        raw_cell(cli, home.tasks / "zebrarepo-1", says("zebracode.py\n```\nZEBRA = 2\n```")),
    ]
    assert all("zebra" in json.dumps([cell["works"], cell["error"]]) for cell in cells)
    folder = Path(cli.json("share", *(cell["run_id"] for cell in cells), "--user", "example")["folder"])
    assert [path.name for path in folder.iterdir() if "zebra" in (path.name + path.read_text()).lower()] == []
    assert cli("validate", folder).returncode == 0


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"repository.json": "{}"}, '"test" is missing'),
        ({"repository.json": '{"test": "true", "borrow": ["../x"]}'}, "paths inside it"),
        ({"repository.json": '{"test": "true", "show": ["b"]}'}, "which is not in files/"),
        ({"files/a": None}, "has no files/"),
        ({}, "pass before any change"),
        ({"repository.json": '{"test": "false"}'}, "it has no solution"),
    ],
)
def test_a_faulty_folder_says_what_is_wrong(files, said, cli, tmp_path):
    sandbox()
    task = put(
        tmp_path / "task", {"repository.json": '{"test": "true"}', "prompt.md": "Do it.", "files/a": ""}
    )
    assert said in cli.json("check", BUGFIX_DIFF, "--task", put(task, files), status=2)["error"]


def test_a_polyglot_checkout_runs_as_it_is(cli, home, tmp_path):
    test = "import unittest\nfrom x import f\nclass T(unittest.TestCase):\n"
    test += "    def test_f(self): assert f()  # quince"
    names = {"solution": ["x.py"], "test": ["x_test.py"], "example": [".meta/example.py"]}
    exercise = {
        ".docs/instructions.md": "Make f true.",
        ".docs/instructions.append.md": "Really.",
        ".meta/config.json": json.dumps({"files": names}),
        ".meta/example.py": "def f(): return 'plum'",
        ".approaches/one.md": "plum",
        "x.py": "def f(): pass\n",
        "x_test.py": test,
    }
    checkout = tmp_path / "polyglot-benchmark"
    for place in (
        "python/exercises/practice/one",
        "python/exercises/practice/two",
        "javascript/exercises/practice/a",
    ):
        put(checkout / place, exercise)
    sandbox()
    with ScriptedServer(
        says("```python\ndef f(): return 1\n```"), says("```python\ndef f(): return 0\n```")
    ) as server:
        run = cli.json("run", "--endpoint", server.url, "--task", checkout)
    assert [(c["task"], works(c)) for c in run["cells"]] == [("python-one", (1, 1)), ("python-two", (0, 1))]
    assert "1/2 (50%; 9%–91%)" in cli("report", run["id"], "--format", "md").stdout
    assert "javascript is left out" in str(run["warnings"])
    assert "Really." in str(server.requests[0]) and not re.search("plum|quince", str(server.requests))
    assert works(cli.json("check", "--run", run["id"], "--cell", "c001")["cells"][0]) == (1, 1)
    code = f"sh(\"grep -rs 'plum\\\\|quince' . {checkout}\"); write('x.py', 'f = object')"
    cell = agent_cell(cli, home, tmp_path / "agent", code, checkout / "python/exercises/practice/one")
    assert works(cell) == (1, 1) and not cell["log"].strip()
    error = cli.json("check", BUGFIX_DIFF, "--task", checkout / "javascript", status=2)["error"]
    assert "jest is not installed" in error or "node is not on PATH" in error
