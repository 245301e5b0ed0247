"""Runs the real tests that have not yet passed on the code as it stands.

passed.txt holds, for each test file, a hash of the code that the file drives, from its last whole green run.
It is committed, so a fresh clone on a new machine knows what is proved with no base commit to compare to.
Any state that it does not list is run.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

RECORD = Path("tests/real/passed.txt")
# What these drive takes many minutes to install, so they are never pending. `--all` runs them.
OPTIONAL = "test_optional_*.py"

# Git pathspecs. A test file that DRIVES does not name depends on all of them.
SHARED = (
    "benchtest/chat",
    "benchtest/machine",
    "benchtest/meter",
    "benchtest/orchestrator/session.py",
    "tests/conftest.py",
    "tests/real/conftest.py",
    "tests/real/install.sh",
)
SERVERS = ("benchtest/frameworks", "benchtest/models", "benchtest/orchestrator/serving.py")
AGENTS = ("benchtest/harnesses", "hart", "tests/support/agent*.py")
DRIVES = {
    "test_agents.py": AGENTS,
    "test_vendor_agents.py": AGENTS,
    "test_findings.py": (*SERVERS, "benchtest/findings"),
    "test_bugfix.py": (*AGENTS, "benchtest/tasks/bugfix", "benchtest/tasks/repository"),
    "test_kv.py": ("benchtest/models",),
    "test_protocols.py": SERVERS,
    "test_starter.py": (*SERVERS, "benchtest/*/starter.py", "Makefile", "install.sh"),
    "test_tool_calls.py": (
        *SERVERS,
        *AGENTS,
        "benchtest/analysis/notes.py",
        "benchtest/findings/tool_calls.py",
        "benchtest/orchestrator/diagnose.py",
        "benchtest/tasks/hello",
    ),
}


def fingerprints() -> dict[str, str]:
    """By test file."""
    files = _listed("tests/real")
    tests = [path for path in files if path.match("test_*.py")]
    shared = {*files, *_listed(*SHARED)} - {*tests, RECORD}
    return {
        str(test): _digest({test, *shared, *_listed(*DRIVES.get(test.name, (*SERVERS, *AGENTS)))})
        for test in tests
    }


def pending() -> list[str]:
    passed = _recorded()
    changed = (test for test, digest in fingerprints().items() if passed.get(test) != digest)
    return [test for test in changed if not Path(test).match(OPTIONAL)]


def run(tests: Sequence[str]) -> int:
    """Gives pytest's exit status. A file is recorded only if every test in it ran and passed."""
    before, outcomes = fingerprints(), _Outcomes()
    os.environ.pop("PYTEST_ADDOPTS", None)  # it could select a part of a file
    status = pytest.main(["-m", "real", "--durations", "10", *tests], plugins=[outcomes])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return status
    after = fingerprints()
    passed = {test: digest for test, digest in _recorded().items() if test in after and test not in tests}
    for test in tests:
        if outcomes.by_file.get(test) == {"passed"} and before[test] == after.get(test):
            passed[test] = before[test]
        else:
            print(f"{test} is not recorded: a test failed or was skipped, or the code changed meanwhile.")
    if passed != _recorded():
        RECORD.write_text("".join(f"{passed[test]} {test}\n" for test in sorted(passed)), "utf-8")
        print(f"Commit {RECORD}, and CI will not repeat what has passed.")
    return status


class _Outcomes:
    def __init__(self) -> None:
        self.by_file: dict[str, set[str]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.by_file.setdefault(report.nodeid.partition("::")[0], set()).add(report.outcome)


def _recorded() -> dict[str, str]:
    lines = RECORD.read_text("utf-8").splitlines() if RECORD.exists() else []
    return {test: digest for digest, _, test in (line.partition(" ") for line in lines)}


def _listed(*pathspecs: str) -> list[Path]:
    """Files not yet added count too, so that a run before the commit holds after it."""
    paths = []
    for pathspec in pathspecs:
        git = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", pathspec]
        names = subprocess.run(git, stdout=subprocess.PIPE, check=True).stdout.split(b"\0")
        found = [path for name in sorted(set(names)) if (path := Path(os.fsdecode(name))).is_file()]
        if not found:  # or code that has moved would never again be tested
            sys.exit(f"No file matches {pathspec}. Name its new place in tests/real/pending.py.")
        paths += found
    return paths


def _digest(paths: set[Path]) -> str:
    lines = sorted(f"{hashlib.sha256(path.read_bytes()).hexdigest()} {path}" for path in paths)
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()[:32]


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs the pending real tests, from the checkout's root.")
    parser.add_argument("--all", action="store_true", help="take those that have passed too")
    parser.add_argument("--list", action="store_true", help="print the test files, and run nothing")
    options = parser.parse_args()
    tests = list(fingerprints()) if options.all else pending()
    if options.list:
        print("".join(f"{test}\n" for test in tests), end="")
        return 0
    if not tests:
        print("Every real test has passed on this code.")
        return 0
    return run(tests)


if __name__ == "__main__":
    sys.exit(main())
