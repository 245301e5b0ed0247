"""The rules of ARCHITECTURE.md that a program can check."""

import ast
import sys

import pytest

from tests.support.system import ROOT

LAYERS = """cli web tools orchestrator harnesses frameworks tasks findings meter grading sharing reports store
analysis records models chat machine"""
SOURCES = sorted(
    {*ROOT.glob("benchtest/**/*.py"), *ROOT.glob("hart/*.py")}
    - {*ROOT.glob("benchtest/tasks/bugfix/**/*.py")}
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def depth(name):
    layers = LAYERS.split()
    return layers.index(name) if name in layers else -1 if name == "__main__.py" else len(layers)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {'.'.join(name)}"
        for path in ROOT.glob("benchtest/**/*.py")
        for name in imports(path)
        if name[0] == "benchtest"
        and len(name) > 1
        and depth(name[1]) < depth(path.relative_to(ROOT).parts[1])
    ]
    assert upward == []


@pytest.mark.parametrize("folder", ["hart", "benchtest/chat"])
def test_hart_needs_only_the_chat_client(folder):
    used = {
        name[1] for path in (ROOT / folder).rglob("*.py") for name in imports(path) if name[0] == "benchtest"
    }
    assert used == {"cancel", "chat"}


def test_only_the_standard_library_is_needed():
    used = {name[0] for path in SOURCES for name in imports(path)}
    assert used - sys.stdlib_module_names - {"benchtest", "hart"} <= {"yaml"}  # the optional extra
