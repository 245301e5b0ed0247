"""Fingerprints of a task: of what it asks, of what scores the answer, and of the whole.

Stored runs compare by these values, so none of the formulas may change.
"""

from __future__ import annotations

import ast
import codecs
import contextlib
import hashlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from types import MappingProxyType

from benchtest.files import read_json
from benchtest.grading.structure import parse_python
from benchtest.tasks.base import fingerprint
from benchtest.tasks.folder import INPUTS_PREFIX, Folder

# Raise a number when a change can alter a score. tests/tasks/test_versions.py notices such changes.
QA_VERSION = 1
GRADERS_VERSION = 2
REPOSITORY_VERSION = 1
CHECKS_VERSIONS = MappingProxyType(
    {"hello": 2, "tetris": 2, "codereview": 2, "markdown": 2, "agentconsole": 2, "custom": 1}
)
_RELEASED = Path(__file__).with_name("released.json")


def versioned(first: str, *versions: int) -> str:
    """Until a version is raised, it is the value that the first release recorded."""
    return first if set(versions) == {1} else fingerprint([first, versions])


def build_fingerprints(folder: Folder, seed: int, built_in_id: str | None) -> tuple[str, str, str]:
    """Of the whole, the prompt and the checks. Inputs count byte for byte, as the model gets them."""
    manifest, digests = folder.manifest, {name: _digest(name, data) for name, data in folder.files.items()}
    inputs = {name: digest for name, digest in digests.items() if name.startswith(INPUTS_PREFIX)}

    def whole(min_bytes: int, self_test: bool, files: dict[str, str]) -> str:
        return fingerprint([folder.prompt, manifest.artifact, min_bytes, self_test, seed, files | inputs])

    if built_in_id and built_in_id in CHECKS_VERSIONS:
        # The first release recorded the whole alone. With the checks held as they were then, that value
        # names just the prompt, so its runs still compare, also those shared without their traces.
        prompt = whole(**read_json(_RELEASED)[built_in_id])
        versions = (CHECKS_VERSIONS[built_in_id], QA_VERSION)
        return versioned(prompt, *versions), prompt, fingerprint([built_in_id, versions])
    return (
        versioned(whole(manifest.min_bytes, manifest.self_test, digests), QA_VERSION),
        fingerprint([folder.prompt, manifest.artifact, seed, inputs]),
        versioned(checks_fingerprint(folder), QA_VERSION),
    )


def checks_fingerprint(folder: Folder) -> str:
    """Python counts by what it does: not by its layout, comments or docstrings, or where an import is."""
    files = {name: data for name, data in folder.files.items() if not name.startswith(INPUTS_PREFIX)}
    own = {PurePosixPath(name).parts[0].removesuffix(".py") for name in files}
    meanings: dict[str, object] = {name: _digest(name, data) for name, data in files.items()}
    for name in (name for name in files if name.endswith(".py")):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # data for a check, not code
            tree = parse_python(files[name].decode("utf-8-sig"))
            meanings[name] = [_imported(tree, own), _meaning(tree)]
    return fingerprint([folder.manifest.min_bytes, folder.manifest.self_test, meanings])


def _digest(name: str, content: bytes) -> str:
    if not name.startswith(INPUTS_PREFIX):
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def _imported(tree: ast.Module, own: Collection[str]) -> list[tuple[str, str, str]]:
    """Where a name comes from counts only among the task's own modules: a library may move its names."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            module = getattr(node, "module", None) or ""
            source = module if module.partition(".")[0] in own else ""
            names |= {
                (source, alias.name, alias.asname or "") for alias in node.names if module != "__future__"
            }
    return sorted(names)


def _meaning(node: object) -> object:
    """Not `ast.dump`: each Python adds fields, which are empty in code that an older one can run."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_inert(item)]
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    if isinstance(node, ast.JoinedStr):  # some Pythons pad an f-string with empty parts
        return ["f", *(_meaning(part) for part in node.values if getattr(part, "value", None) != "")]
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, fields]


def _is_inert(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, (ast.Import, ast.ImportFrom, ast.Pass))
