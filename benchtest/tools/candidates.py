"""Changes that might make a repository task: a past commit, or the body of a Python function."""

from __future__ import annotations

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from benchtest.grading.structure import parse_python
from benchtest.tasks.repository.git import LINK, SUBMODULE, File, Files, Store, Tree, changed, taking
from benchtest.tasks.repository.project import is_inside
from benchtest.tasks.repository.roles import Roles
from benchtest.text import clipped, listed

MAX_COMMITS = 1000
# Past these, a commit's message cannot say all that it does.
MAX_CODE_FILES, MAX_CODE_LINES = 6, 300
MIN_TELLING_CHARS = 20
MIN_BODY_LINES, MAX_BODY_LINES = 5, 80
_PROSE = re.compile(
    r"(?i)^(docs?|\.github)/|\.(md|rst|adoc|lock)$|(^|/)(change|news|history|authors)[^/.]*(\.txt)?$"
)
_NOT_THE_LIBRARY = re.compile(r"(^|/)(docs?|examples?|scripts|benchmarks?|setup\.py)(/|$)")
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|change-id): .*\n?")
_NAME = re.compile(rb"[A-Za-z_]\w{3,}")
_DEFINITION = re.compile(rb"(?m)^\+.*?\b(?:def|class|function|func|fn|struct|enum|type|const|export) +(\w+)")


@dataclass(frozen=True)
class Candidate:
    source: str
    title: str
    prompt: str
    start: Tree
    tests: Files
    solution: bytes
    shown: tuple[str, ...]


def past_commits(history: Store, head: str, roles: Roles) -> Iterator[Candidate]:
    """The newest first, as those are likeliest to run in today's environment."""
    log = history.git(
        "log", "--no-merges", "--no-renames", "-z", "--name-only", "--format=%x01%H %P%n%s", head
    )
    seen = set()
    for record in log.decode(errors="replace").split("\x01")[1:]:
        heading, *names = (part.strip("\n") for part in record.split("\0"))
        ids, _, subject = re.sub(r" \(#\d+\)$", "", heading).partition("\n")
        code = [
            name for name in names if name and not (roles.is_protected(name, False) or _PROSE.search(name))
        ]
        if len(ids.split()) == 2 and 0 < len(code) <= MAX_CODE_FILES and any(map(roles.is_test, names)):
            if subject not in seen or len(subject) < MIN_TELLING_CHARS:  # the same fix, on another branch
                yield from _of_commit(history, *ids.split(), roles=roles)
            seen.add(subject)


def _of_commit(history: Store, commit: str, parent: str, *, roles: Roles) -> Iterator[Candidate]:
    before, after = (
        {name: entry for name, entry in history.read(one).items() if entry.mode != SUBMODULE}
        for one in (parent, commit)
    )
    names = changed(before, after)
    protected = [name for name in names if roles.is_protected(name, name not in before)]
    others = [name for name in names if name not in protected]
    code = [name for name in others if not _PROSE.search(name)]
    start = taking(before, [name for name in protected if name not in after], after)
    code_diff = history.diff(start, taking(start, code, after))
    if (
        not (code and all(map(is_inside, names)))
        or len(re.findall(rb"(?m)^[-+]", code_diff)) > MAX_CODE_LINES
    ):
        return
    tests = {name: history.file(after[name]) for name in protected if name in after}
    said = history.git("log", "-1", "--format=%B", commit).decode(errors="replace")
    message = _TRAILER.sub("", said).strip()
    prompt = f"Make this change to the project:\n\n{message}"
    # The tests cannot pass unless what they call has the name that the real change gave it.
    old_names = {
        word for name in code if name in before for word in _NAME.findall(history.file(before[name]).content)
    }
    tested = {word for file in tests.values() for word in _NAME.findall(file.content)}
    new_names = sorted(word.decode() for word in set(_DEFINITION.findall(code_diff)) & tested - old_names)
    if new := [*(name for name in code if name not in before), *new_names]:
        prompt += f"\n\nUse these new names: {listed(new, 12)}."
    yield Candidate(
        f"commit {commit[:12]}",
        clipped(message.partition("\n")[0], 100),
        prompt,
        start,
        tests,
        history.diff(start, taking(start, others, after)),
        tuple(name for name in code if name in before),
    )


def emptied_functions(history: Store, head: str, roles: Roles) -> Iterator[Candidate]:
    """A function of each file in turn, documented ones first, in an order that depends only on the commit."""
    tree, chance = history.read(head), random.Random(head)
    tree = {name: entry for name, entry in tree.items() if entry.mode != SUBMODULE}
    names = [
        n
        for n in tree
        if n.endswith(".py") and not (roles.is_protected(n, False) or _NOT_THE_LIBRARY.search(n))
    ]
    chance.shuffle(names)
    pending = [_of_module(history, tree, name, chance) for name in names if tree[name].mode != LINK]
    while pending:
        if candidate := next(module := pending.pop(0), None):
            yield candidate
            pending.append(module)


def _of_module(history: Store, tree: Tree, name: str, chance: random.Random) -> Iterator[Candidate]:
    file = history.file(tree[name])
    try:
        module = parse_python(file.content.decode("utf-8-sig"))
    except (SyntaxError, ValueError, RecursionError):
        return
    scopes = [
        ("", module.body),
        *((f"{c.name}.", c.body) for c in module.body if isinstance(c, ast.ClassDef)),
    ]
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
    functions = [
        (scope + node.name, node) for scope, body in scopes for node in body if isinstance(node, kinds)
    ]
    chance.shuffle(functions)
    lines = file.content.splitlines(keepends=True)
    for title, node in sorted(functions, key=lambda pair: not ast.get_docstring(pair[1])):
        if not (body := node.body[ast.get_docstring(node) is not None :]):
            continue
        first = min(part.lineno for part in (body[0], *getattr(body[0], "decorator_list", ()))) - 1
        indent, end = lines[first][: body[0].col_offset], node.end_lineno or 0
        if indent.strip() or not MIN_BODY_LINES <= end - first <= MAX_BODY_LINES:
            continue
        stub = indent + b"raise NotImplementedError" + (b"\r\n" if lines[first].endswith(b"\r\n") else b"\n")
        emptied = File(b"".join((*lines[:first], stub, *lines[end:])), file.mode)
        start = {**tree, **history.add({name: emptied})}
        prompt = (
            f"The body of `{title}` in {name} has been replaced with `raise NotImplementedError`. "
            "Write it, so that it does what its documentation, its callers and the tests expect."
        )
        yield Candidate(
            f"{name}: {title}", f"Write {title}", prompt, start, {}, history.diff(start, tree), (name,)
        )
