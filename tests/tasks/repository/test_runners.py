import random

import pytest

from benchtest.tasks.repository.roles import Roles
from benchtest.tasks.repository.runners import read_results, verbose

# By runner: its output, what passed, and what failed.
OUTPUTS = {
    "pytest": (
        "PASSED tests/test_a.py::test_x[a - b]\nPASSED src/a.py::a.double\n"
        "FAILED tests/test_a.py::test_x[c - d] - assert [1] == [2]\nERROR tests/test_b.py - ImportError",
        {"tests/test_a.py::test_x[a - b]"},
        {"tests/test_a.py::test_x[c - d]"},
    ),
    "pytest -v": (
        "test_a.py::test_x PASSED   [ 33%]\ntest_a.py::test_y FAILED [ 66%]\n"
        "test_a.py::test_z SKIPPED [100%]",
        {"test_a.py::test_x"},
        {"test_a.py::test_y"},
    ),
    "unittest": (
        "test_a (m.C) ... ok\ntest_b (m.C.test_b)\nSays why. ... ok\ntest_c (m.C.test_c) ... printed\nok\n"
        "test_d (m.C.test_d) ... skipped 'not ok'\ntest_e (m.C.test_e) ... \n"
        "  test_e (m.C.test_e) (n=1) ... FAIL\n"
        "test_f (m.C.test_f) ... no line endok\n\n======\n"
        "FAIL: test_e (m.C.test_e) (n=1)\n-----\nRan 6 tests",
        {"m.C.test_a", "m.C.test_b", "m.C.test_c", "m.C.test_f"},
        {"m.C.test_e"},
    ),
    "go": (
        "--- FAIL: TestA (0.00s)\n    --- PASS: TestA/one (0.00s)\n"
        "--- SKIP: TestB (0.00s)\nFAIL\nFAIL\tx/a\t0.1s\n"
        "--- PASS: TestA (0.00s)\nPASS\nok  \tx/b\t0.002s",
        {"x/a TestA/one", "x/b TestA"},
        {"x/a TestA"},
    ),
    "cargo": (
        "     Running unittests src/lib.rs (target/debug/deps/a-1f)\ntest inner ... ok\n"
        "     Running tests/a.rs (target/debug/deps/a-2e)\ntest one ... ok\n"
        "test two - should panic ... FAILED\n"
        "test three ... ignored\n   Doc-tests a\ntest src/lib.rs - f (line 3) ... ok",
        {"tests/a.rs one"},
        {"tests/a.rs two"},
    ),
    "tape": (
        "# sums\nok 1 equal\nok 2 equal\nok 3 later # SKIP\n# halves\nok 4 equal\nnot ok 5 equal\n1..5",
        {"sums: equal", "sums: equal #2"},
        {"halves: equal"},
    ),
    "jest": (
        "FAIL ./a.spec.js\n  Sums\n    \x1b[32m✓\x1b[39m adds (3 ms)\n"
        "    ✕ halves (1 ms)\n    ○ skipped later",
        {"./a.spec.js adds"},
        {"./a.spec.js halves"},
    ),
    "jest by file": ("PASS a.test.js\nFAIL b.test.ts (5.1 s)", {"a.test.js"}, {"b.test.ts"}),
    "mocha": ("  Sums\n    ✔ adds (51ms)\n    1) halves\n    - later", {"adds"}, {"halves"}),
}
JUNIT = b"""<testsuites><testsuite><testcase classname="A" name="x"/><testcase name="y"><failure/></testcase>
<testcase name="z"><skipped/></testcase></testsuite></testsuites>"""


@pytest.mark.parametrize("runner", OUTPUTS)
def test_each_runner_is_read(runner):
    output, passed, failed = OUTPUTS[runner]
    results = read_results(output)
    assert (results.passed, results.failed) == (passed, failed)


def test_junit_is_read_and_other_xml_is_not():
    results = read_results(
        "", [JUNIT, b"<a", b"\xff\0", b'<!DOCTYPE a [<!ENTITY b "c">]><testcase name="&b;"/>']
    )
    assert (results.passed, results.failed) == ({"A.x"}, {"y"})


def test_in_any_mixture_of_lines_no_test_both_passes_and_fails():
    chance = random.Random(1)
    lines = [line for output, _, _ in OUTPUTS.values() for line in output.split("\n")]
    for _ in range(300):
        cut = (line[: chance.choice([999, chance.randrange(40)])] for line in chance.choices(lines, k=40))
        results = read_results("\n".join(cut))
        assert not any(map(results.has_failed, results.passed))


def test_runners_are_asked_to_name_their_tests():
    assert verbose("python -m unittest discover -s t") == "python -m unittest discover -v -s t"
    assert (
        verbose("cargo test -- --ignored && npx jest")
        == "cargo test --no-fail-fast -- --ignored && npx jest --verbose"
    )
    assert verbose("cat jest.config.js") == "cat jest.config.js"


def test_what_a_delivery_may_change():
    roles = Roles("cd api && ./ci/check.sh && cc lib.c", ("golden/*",), (".venv",))
    protected = """tests/a.txt TESTS/a.py a/test_b.py a_test.go a.spec.ts
        src/MazeTest.java ci/check.sh golden/a/b
        a/conftest.py package.json jest.config.mjs Cargo.toml .venv/bin/python
        unittest/__init__.py src/pytest.py"""
    free = (
        "lib.c src/contest.py Contest.java latest.js testing/a.py src/types.py pkg/json.py README.md .venv2"
    )
    names = f"{protected} {free}".split()
    assert [name for name in names if roles.is_protected(name, is_new=True)] == protected.split()
