"""Finding an agent's real executable, and its version."""

import contextlib
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchtest.machine.child import output_of
from benchtest.machine.sandbox.policy import real
from benchtest.machine.sandbox.process import bare_environment
from benchtest.machine.sandbox.shims import TOOLS, beside_managed, head_of, which, without_shims

_VERSION = re.compile(r"\d+\.\d+\.\d+[\w.+-]*")


@dataclass(frozen=True)
class Program:
    path: Path
    argv: tuple[str, ...]
    """The real interpreter first, where the file's first line would look one up."""
    search_path: str
    """The agent's PATH: the user's, with real folders in place of shims."""
    files: tuple[Path, ...]
    """The program, its interpreter and the tools, which the sandbox must let it run."""


def find_program(command: str, users_path: str) -> Program | None:
    if (found := which(command, users_path)) is None:
        return None
    path, users_path = found, beside_managed(found, command, users_path)
    interpreter, *flags = _shebang(path) or [""]
    runner = which(interpreter, users_path) if interpreter else None
    tools = [tool for name in TOOLS if (tool := which(name, users_path))]
    argv = (str(runner), *flags, str(path)) if runner else (str(path),)
    return Program(path, argv, without_shims(users_path), (path, *filter(None, [runner]), *tools))


def reported_version(program: Program, argv: tuple[str, ...] | None = None) -> str | None:
    """Asked in a throwaway home, because some agents set up their folders even for `--version`."""
    with tempfile.TemporaryDirectory(prefix="benchtest-version-") as folder:
        env = bare_environment(Path(folder), Path(folder), program.search_path)
        match = _VERSION.search(output_of([*(argv or program.argv), "--version"], env=env) or "")
    return match[0] if match else None


def npm_version(program: Program) -> str | None:
    """From its package.json where it has one, which saves starting it."""
    for folder in real(program.path).parents:
        if "node_modules" in folder.parts[-3:-1]:
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                return str(json.loads((folder / "package.json").read_bytes())["version"])
    return reported_version(program)


def old_node(program: Program, name: str, least: tuple[int, ...]) -> str | None:
    """The problem, if the program runs on a Node that is too old for it."""
    node = reported_version(program, program.argv[:1]) if program.argv[0].endswith("/node") else None
    if node and numbers(node) < least:
        return f"{name} needs Node {'.'.join(map(str, least))} or later, and found {node}. Update Node first"
    return None


def numbers(version: str | None) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version or "")[:3])


def _shebang(path: Path) -> list[str]:
    """The interpreter and its flags, without `env`."""
    line = head_of(path).partition("\n")[0]
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        return [word for word in words[1:] if word != "-S"]
    return words
