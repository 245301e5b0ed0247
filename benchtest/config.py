"""config.json: only what the user changed. CONFIG.md describes each key."""

from __future__ import annotations

import json
import re
import threading
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from benchtest.codec import Json, KeyPath, ShapeError, decode, suggest
from benchtest.files import located, read_json, refuse_misnamed, write_atomic
from benchtest.home import Home
from benchtest.option_values import OptionValue, option_text

ID_PATTERN = re.compile(r"\w[\w.+-]{0,63}")
START_CMD_PLACEHOLDERS = ("model", "model_path", "port", "ctx", "max_tokens")
CMD_PLACEHOLDERS = ("base_url", "origin", "model", "prompt", "prompt_file", "ctx", "max_tokens", "home")
MIN_CTX_TOKENS = 256

# A shell's ${NAME} inside an argument is not ours.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_][a-z0-9_]*)\}")
_WRITING = threading.Lock()


@dataclass(frozen=True)
class OptionConfig:
    values: tuple[OptionValue, ...]
    default: OptionValue | None = None
    """The first value, unless it is given."""
    lossy: bool | tuple[OptionValue, ...] = False
    """True: every value but the default."""
    help: str = ""


@dataclass(frozen=True)
class FrameworkConfig:
    name: str | None = None
    port: int | None = None
    model: str | None = None
    draft_model: str | None = None
    ctx_tokens: int | None = None
    start_cmd: tuple[str, ...] | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, OptionConfig] = field(default_factory=dict)
    like: str | None = None
    """The framework of which this is another build or version."""
    program: str | None = None


@dataclass(frozen=True)
class HarnessConfig:
    name: str | None = None
    cmd: tuple[str, ...] | None = None
    stdin: Literal["prompt"] | None = None
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """The text of each, by its path in the agent's private home."""
    readable: tuple[str, ...] = ()
    """Files and folders that the agent may read, though they are hidden from agents."""
    listens: bool = False
    """Lets it open a TCP port on a Mac."""


@dataclass(frozen=True)
class Config:
    host: str = "127.0.0.1"
    port: int = 7090
    cell_timeout_s: float = 7200
    model_dirs: tuple[str, ...] = ()
    model_sets: dict[str, tuple[str, ...]] = field(default_factory=dict)
    allow_unconfined: bool = False
    browser: str | None = None
    frameworks: dict[str, FrameworkConfig] = field(default_factory=dict)
    harnesses: dict[str, HarnessConfig] = field(default_factory=dict)


def load_config(home: Home) -> Config:
    return _checked(home, _read(home))


def choose_model(home: Home, framework_id: str, model: str | None, draft_model: str | None) -> None:
    """Remember a framework's model. A broken config.json raises, and is left as it is."""
    with _WRITING:
        data = _read(home)
        _checked(home, data)
        entry = data.setdefault("frameworks", {}).setdefault(framework_id, {})
        for key, value in (("model", model), ("draft_model", draft_model)):
            if value is None:
                entry.pop(key, None)
            else:
                entry[key] = value
        write_atomic(home.config.resolve(), json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def fill(command: tuple[str, ...], /, **values: object) -> list[str]:
    """Put `values` in a command's placeholders, in one pass, so that a value is never read as one."""
    return [_PLACEHOLDER.sub(lambda m: str(values.get(m[1], m[0])), argument) for argument in command]


def in_home(path: str) -> str:
    """A key of `files`, as a path from the agent's home."""
    return re.sub(r"\A(?:\{home\}|~)/", "", path)


def _read(home: Home) -> Json:
    if not home.config.exists():
        refuse_misnamed(home.config)
    data: Json = read_json(home.config) if home.config.exists() else {}
    return data


def _checked(home: Home, data: Json) -> Config:
    with located(home.config):
        config = decode(Config, data)
        _check_port(("port",), config.port)
        for name, framework in config.frameworks.items():
            at = ("frameworks", name)
            _check_entry(at, "start_cmd", framework.start_cmd, (*START_CMD_PLACEHOLDERS, *framework.options))
            _check_options(at, framework)
            if framework.program is not None and not re.fullmatch(r"~?/[^\0]+|[^/\0]+", framework.program):
                raise ShapeError((*at, "program"), "give a name on PATH, or start the path with / or ~/")
            _check_port((*at, "port"), framework.port)
            if framework.ctx_tokens is not None and framework.ctx_tokens < MIN_CTX_TOKENS:
                raise ShapeError((*at, "ctx_tokens"), f"use {MIN_CTX_TOKENS} or more")
        for name, harness in config.harnesses.items():
            _check_entry(("harnesses", name), "cmd", harness.cmd, CMD_PLACEHOLDERS)
            _check_files(("harnesses", name, "files"), harness.files)
            if harness.stdin and not harness.cmd:
                raise ShapeError(("harnesses", name, "stdin"), 'it goes with a "cmd". Add one, or remove it')
            for index, path in enumerate(harness.readable):
                if not f"{path}/".startswith(("/", "~/")) or not path or "\0" in path:
                    raise ShapeError(("harnesses", name, "readable", index), "start the path with / or ~/")
    return config


def _check_files(at: KeyPath, files: dict[str, str]) -> None:
    taken: list[PurePosixPath] = []
    for key in files:
        name = in_home(key)
        is_plain = name.isprintable() and len(name.encode()) < 256 and not _PLACEHOLDER.search(name)
        if not is_plain or {"", ".", ".."} & set(name.split("/")):
            raise ShapeError(
                (*at, key), "give a path in the agent's own home, such as {home}/.agent/config.json"
            )
        path = PurePosixPath(name)
        if any(path.is_relative_to(other) or other.is_relative_to(path) for other in taken):
            raise ShapeError(
                (*at, key), "another of the files has this path, or one above or below it. Move one"
            )
        taken.append(path)


def _check_options(at: KeyPath, framework: FrameworkConfig) -> None:
    for name, option in framework.options.items():
        here = (*at, "options", name)
        if name in START_CMD_PLACEHOLDERS or not _PLACEHOLDER.fullmatch(f"{{{name}}}"):
            taken = ", ".join(START_CMD_PLACEHOLDERS)
            raise ShapeError(here, f"a name is small letters, digits and _, and none of {taken}")
        if not any(name in _PLACEHOLDER.findall(word) for word in (framework.start_cmd or ())[1:]):
            raise ShapeError(here, f"nothing would use it. Put {{{name}}} in an argument of start_cmd")
        texts = [option_text(value) for value in option.values]
        if not texts or len(set(texts)) < len(texts):
            raise ShapeError((*here, "values"), "list the values that it takes, each once")
        lossy = option.lossy if isinstance(option.lossy, tuple) else ()
        for key, value in (("default", option.default), *(("lossy", value) for value in lossy)):
            if value is not None and (value not in option.values or option_text(value) not in texts):
                raise ShapeError((*here, key), f"{value!r} is not among its values: {', '.join(texts)}")


def _check_port(at: KeyPath, port: int | None) -> None:
    if port is not None and not 0 < port < 65536:
        raise ShapeError(at, f"{port} is not a port. Use 1 to 65535")


def _check_entry(
    at: tuple[str, str], key: str, command: tuple[str, ...] | None, known: tuple[str, ...]
) -> None:
    if not ID_PATTERN.fullmatch(at[1]):
        raise ShapeError(at, "an id is up to 64 letters, digits and . _ + -")
    if command == ():
        raise ShapeError((*at, key), "the command is empty. List the program and then its arguments")
    for argument in command or ():
        # Only a whole argument or a flag's value: braces inside an inline script are the script's own.
        match = _PLACEHOLDER.fullmatch(argument.rpartition("=")[2])
        if match and match[1] not in known:
            raise ShapeError((*at, key), f"unknown placeholder {match[0]}. {suggest(match[1], known)}")
