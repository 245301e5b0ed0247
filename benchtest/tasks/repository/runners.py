"""Getting a test runner to name each test's result, and reading what it says."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from benchtest.tasks.repository.roles import is_test_name

VARIABLES = {
    "PYTEST_ADDOPTS": "-rpfE --maxfail=0 --continue-on-collection-errors",
    "GOFLAGS": "-v",
    "CI": "true",  # or some runners stay to watch, and jest writes the snapshots that it should compare
}
_SWITCHES = (
    (r"-m unittest(?: discover)?(?!\S)", "-v"),
    (r"\bcargo test(?!\S)(?!.*--no-fail-fast)", "--no-fail-fast"),
    (r"(?:^|(?<=[\s/]))jest(?!\S)", "--verbose"),
)
MAX_LINE_CHARS = 2000

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PYTEST = re.compile(r"(PASSED|FAILED|ERROR) (\S+::.*)")
_PYTEST_VERBOSE = re.compile(r"(\S+::.*) (PASSED|FAILED|ERROR)(?: +\[ *\d+%\])?")
_UNITTEST = re.compile(r"(\w+) \(([\w.]+)\)(?: \.\.\. |$)")
_UNITTEST_END = re.compile(r"(?:^|\.\.\. )(ok|FAIL|ERROR|skipped.*|expected failure|unexpected success)$")
_UNITTEST_FAILURE = re.compile(r"(?:FAIL|ERROR): (\w+) \(([\w.]+)\)")
_GO = re.compile(r"\s*--- (PASS|FAIL): (\S+) \(")
_GO_PACKAGE = re.compile(r"(?:ok|FAIL)\s*\t(\S+)")
_CARGO = re.compile(r"test (\S+)(?: - should panic)? \.\.\. (ok|FAILED)")
_CARGO_TARGET = re.compile(r"\s+(?:Running (unittests )?(\S+)|Doc-tests )")
_TAP = re.compile(r"(\s*)(not )?ok \d+(?: -)? ?(.*)")
_TAP_DIRECTIVE = re.compile(r"\s*# (SKIP|TODO|time=).*", re.IGNORECASE)
_TICKED = re.compile(r"\s*(?:([✓✔√])|[✕✖×✗]|(?<=  )\d+\)) (.+?)(?: \(?[\d.]+ ?m?s\)?)?")
_JEST_FILE = re.compile(r" ?(PASS|FAIL) +(\S+\.[cm]?[jt]sx?)(?!\S)")

Report = tuple[str, bool]


@dataclass(frozen=True)
class Results:
    passed: frozenset[str] = frozenset()
    """A name that passed several times is there again, as `NAME #2` and so on."""
    failed: frozenset[str] = frozenset()

    @property
    def has_unloaded_tests(self) -> bool:
        """unittest reports a file that it cannot import as one test, which can then never pass."""
        return any("._FailedTest." in name for name in self.failed)

    def has_failed(self, name: str) -> bool:
        return name in self.failed or re.sub(r" #\d+$", "", name) in self.failed


def verbose(command: str) -> str:
    for pattern, switch in _SWITCHES:
        command = re.sub(pattern, rf"\g<0> {switch}", command)
    return command


def read_results(output: str, xml_reports: Iterable[bytes] = ()) -> Results:
    """A test that is skipped has not passed, and nor has one that is also said to have failed."""
    lines = [line[:MAX_LINE_CHARS].rstrip() for line in _COLOUR.sub("", output).splitlines()]
    reports = [report for read in (_pytest, _unittest, _go, _cargo, _tap, _ticked) for report in read(lines)]
    reports += [report for xml in xml_reports for report in _junit(xml)]
    failed = frozenset(name for name, has_passed in reports if not has_passed)
    counts = Counter(name for name, _ in reports if name not in failed)
    passed = (
        f"{name} #{n}" if n > 1 else name for name, count in counts.items() for n in range(1, count + 1)
    )
    return Results(frozenset(passed), failed)


def closing_words(output: str) -> str:
    """How the last line starts, without its counts and times."""
    last = _COLOUR.sub("", output).strip().rpartition("\n")[2]
    return " ".join([word for word in last.split() if re.fullmatch(r"[A-Za-z]+[.,:!]?", word)][:2])


def _pytest(lines: list[str]) -> Iterator[Report]:
    """Not the doctests of the code itself, which a delivery may rewrite."""
    found = [(m[2], m[1]) for m in map(_PYTEST.fullmatch, lines) if m]
    if not any(word == "PASSED" for _, word in found):  # the command's own -r has replaced ours
        found += [(m[1], m[2]) for m in map(_PYTEST_VERBOSE.fullmatch, lines) if m]
    for name, word in found:
        path, _, test = name.partition("::")
        if is_test_name(path) or test.lower().startswith("test"):
            yield (
                name if word == "PASSED" else re.sub(r" - (?![^\[]*\](?: - |$)).*", "", name),
                word == "PASSED",
            )


def _unittest(lines: list[str]) -> Iterator[Report]:
    """A docstring, or what the test prints, comes between its name and its result."""

    def full_name(found: re.Match[str]) -> str:
        return f"{found[2].removesuffix('.' + found[1])}.{found[1]}"  # Python 3.11 added the method

    running, has_ended_well = None, False
    for line in lines:
        started = _UNITTEST.match(line)
        if running and (started or line.startswith("Ran ")):  # its "ok" was glued to what it printed
            yield from [(running, True)] * has_ended_well
            running = None
        running = full_name(started) if started else running
        if failure := _UNITTEST_FAILURE.match(line):
            yield full_name(failure), False
        elif running and (end := _UNITTEST_END.search(line)):
            yield from [(running, end[1] == "ok")] * (end[1] in ("ok", "FAIL", "ERROR"))
            running = None
        elif line.strip("-="):
            has_ended_well = line.endswith("ok")


def _go(lines: list[str]) -> Iterator[Report]:
    """A package is named after its tests."""
    pending = []
    for line in lines:
        if test := _GO.match(line):
            pending.append((test[2], test[1] == "PASS"))
        elif package := _GO_PACKAGE.match(line):
            yield from ((f"{package[1]} {name}", has_passed) for name, has_passed in pending)
            pending = []


def _cargo(lines: list[str]) -> Iterator[Report]:
    """Only those of tests/: the others are inside the code, where a delivery may rewrite them."""
    target = None
    for line in lines:
        if heading := _CARGO_TARGET.match(line):
            target = None if heading[1] else heading[2]
        elif target and (test := _CARGO.match(line)):
            yield f"{target} {test[1]}", test[2] == "ok"


def _tap(lines: list[str]) -> Iterator[Report]:
    """tape numbers assertions, and names their test in a comment above them."""
    heading = ""
    for line in lines:
        if line.startswith("# "):
            heading = "" if line.startswith("# Subtest") else f"{line[2:]}: "
        elif found := _TAP.fullmatch(line):
            directive = _TAP_DIRECTIVE.search(found[3])
            if not directive or directive[1] == "time=":
                yield heading + (_TAP_DIRECTIVE.sub("", found[3]) or "ok"), not found[2]


def _ticked(lines: list[str]) -> Iterator[Report]:
    """jest, vitest, mocha and Node's own. Where jest names no test, each file counts as one."""
    file, files, tests = "", [], []
    for line in lines:
        if heading := _JEST_FILE.match(line):
            file = f"{heading[2]} "
            files.append((heading[2], heading[1] == "PASS"))
        elif (test := _TICKED.fullmatch(line)) and not _TAP_DIRECTIVE.search(line):
            tests.append((file + test[2], bool(test[1])))
    yield from tests or files


def _junit(xml: bytes) -> Iterator[Report]:
    with contextlib.suppress(ElementTree.ParseError, ValueError, LookupError):
        for case in () if b"<!ENTITY" in xml else ElementTree.fromstring(xml).iter("testcase"):
            outcomes = {child.tag for child in case}
            if "skipped" not in outcomes:
                name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
                yield name, outcomes.isdisjoint(("failure", "error"))
