"""Proving that a task can be scored, and scoring a diff."""

from __future__ import annotations

from dataclasses import dataclass

from benchtest.errors import InputError
from benchtest.records.run import Check, Works
from benchtest.tasks.repository.copies import Copies, TestRun
from benchtest.tasks.repository.git import LINK, File, Tree, changed, taking
from benchtest.tasks.repository.project import Proof
from benchtest.tasks.repository.runners import closing_words
from benchtest.text import clipped, listed

MAX_LISTED = 200
MAX_NAME_CHARS = 200
WHOLE_COMMAND = "the test command succeeds"
# An error in most languages. At the end of a test script, it is met only if nothing has exited before.
_TRIPWIRE = b"\nbenchtest_end_of_the_tests()\n"


class UnprovedError(InputError):
    """Worded to follow "because"."""


@dataclass(frozen=True)
class Score:
    works: Works
    fixed: int = 0
    broken: int = 0
    guarding: int = 0
    set_aside: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    output: str = ""


def prove(copies: Copies, *, is_strict: bool) -> Proof:
    """Strictly, the real change must pass, and each run is made twice. Otherwise a task whose solution does
    not work here, as for want of a library, is scored on the tests that fail at the start."""
    before_tree, after_tree = _with_tests(copies, copies.start), _solved(copies)
    before = copies.test(before_tree)
    if before.status == 0:
        raise UnprovedError("the tests pass before any change")
    after = copies.test(after_tree) if after_tree else None
    gained = after.results.passed - before.results.passed if after else frozenset()
    if not (after_tree and after) or after.halted or not (after.status == 0 or gained):
        if is_strict or not before.results.failed or before.results.has_unloaded_tests:
            raise UnprovedError(
                f"the tests fail with the real change: {failure_of(after)}"
                if after
                else f"it has no solution, and its tests do not fail one by one: {failure_of(before)}"
            )
        return Proof(tuple(sorted(before.results.failed)), tuple(sorted(before.results.passed)))
    endings = {closing_words(after.output)}
    for tree, first in ((before_tree, before), (after_tree, after)) if is_strict else ():
        if ((again := copies.test(tree)).status, again.results) != (first.status, first.results):
            raise UnprovedError("its tests are flaky")
        endings |= {closing_words(again.output)} if first is after else set()
    if not gained:
        has_tripwire = copies.test(_with_tripwire(copies, after_tree)).status != 0
        return Proof(closing_words=endings.pop() if len(endings) == 1 else "", has_tripwire=has_tripwire)
    # A new test that cannot be imported or compiled takes old ones down with it. Those earn nothing.
    unseen = {name for name in gained if not before.results.has_failed(name)}
    if unseen and before_tree != copies.start:
        gained = gained - (unseen & copies.test(copies.start).results.passed) or gained
    return Proof(tuple(sorted(gained)), tuple(sorted(after.results.passed - gained)), after.status == 0)


def score(copies: Copies, proof: Proof, diff: bytes) -> Score:
    tree, set_aside, has_meddled = _put_back(copies, copies.store.patched(copies.start, diff))
    tree = _with_tests(copies, tree)
    run, flags = copies.test(tree), ["tests-changed"] * has_meddled
    if not proof.should_pass:
        is_early = run.status == 0 and (
            proof.closing_words not in ("", closing_words(run.output))
            or (proof.has_tripwire and copies.test(_with_tripwire(copies, tree)).status == 0)
        )
        has_passed = run.status == 0 and not is_early
        reason = "" if has_passed else "it exited before the tests had ended" if is_early else _ending(run)
        wanted, broken = [Check(WHOLE_COMMAND, has_passed, reason)], []
    else:
        wanted = [_check(name, run) for name in proof.should_pass]
        broken = [_check(name, run, "it used to pass, and ") for name in proof.must_pass]
        broken = [check for check in broken if not check.passed]
        is_early = run.status == 0 and not all(check.passed for check in (*wanted, *broken))
        if proof.exits_cleanly and run.status != 0 and not (broken or run.results.failed):
            broken = [Check(WHOLE_COMMAND, False, _ending(run))] * all(check.passed for check in wanted)
    fixed = sum(check.passed for check in wanted)
    checks = (*sorted(wanted, key=lambda check: check.passed)[:MAX_LISTED], *broken[:MAX_LISTED])
    return Score(
        Works(max(0, fixed - len(broken)), len(wanted), checks),
        fixed,
        len(broken),
        len(proof.must_pass),
        set_aside[:MAX_LISTED],
        (*flags, *["tests-cut-short"] * is_early, *["unconfined"] * (copies.method is None)),
        run.output,
    )


def failure_of(run: TestRun) -> str:
    names = listed([clipped(name, MAX_NAME_CHARS) for name in sorted(run.results.failed)])
    last_line = clipped(run.output.strip().rpartition("\n")[2], MAX_NAME_CHARS)
    return f"{_ending(run)} ({names or last_line or 'it printed nothing'})"


def _solved(copies: Copies) -> Tree | None:
    if (solution := copies.project.solution) is None:
        return None
    if isinstance(solution, bytes):
        tree = copies.store.patched(copies.start, solution)
    else:
        tree = {**copies.start, **copies.store.add(solution)}
    return _with_tests(copies, _put_back(copies, tree)[0])


def _put_back(copies: Copies, tree: Tree) -> tuple[Tree, tuple[str, ...], bool]:
    """Also what was undone, and whether that is more than tests that the model added."""
    start, roles = copies.start, copies.project.roles
    names = [name for name in changed(start, tree) if roles.is_protected(name, name not in start)]
    words = (
        f"{name.encode(errors='replace').decode()} "
        f"({'added' if name not in start else 'edited' if name in tree else 'deleted'})"
        for name in names
    )
    has_meddled = any(name in start or roles.is_runner(name, True) for name in names)
    return taking(tree, names, start), tuple(words), has_meddled


def _with_tests(copies: Copies, tree: Tree) -> Tree:
    tests = copies.store.add(copies.project.tests)
    return taking(tree, list(tests), tests)


def _with_tripwire(copies: Copies, tree: Tree) -> Tree:
    """In the hidden tests, or where there are none, in the project's own."""
    roles = copies.project.roles
    names = list(copies.project.tests) or [name for name in tree if roles.is_test(name)][:MAX_LISTED]
    files = {name: copies.store.file(tree[name]) for name in names if tree[name].mode != LINK}
    scripts = (".py", ".js", ".mjs", ".cjs", ".rb", ".pl", ".t", ".php", ".lua")
    wired = {n: File(f.content + _TRIPWIRE, f.mode) for n, f in files.items() if n.endswith(scripts)}
    return {**tree, **copies.store.add(wired)}


def _check(name: str, run: TestRun, opening: str = "") -> Check:
    if name in run.results.passed:
        return Check(clipped(name, MAX_NAME_CHARS), True)
    unseen = f"it was not reported to pass; the test command {run.halted or f'exited with {run.status}'}"
    return Check(
        clipped(name, MAX_NAME_CHARS),
        False,
        opening + ("it fails" if run.results.has_failed(name) else unseen),
    )


def _ending(run: TestRun) -> str:
    return f"it {run.halted or f'exited with {run.status}'}"
