"""The one redactor of what is handed on: it takes out paths, user and host names, addresses and keys."""

from __future__ import annotations

import contextlib
import getpass
import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchtest.analysis.standing import concluded
from benchtest.codec import decode, encode
from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.records.machines import is_local, remote_host
from benchtest.records.plan import Endpoint
from benchtest.records.run import Cell, Run
from benchtest.redaction import HIDDEN, hide, hide_arguments, hide_lookalikes, is_secret
from benchtest.sharing.audit import combinations
from benchtest.sharing.privacy import Aliases

# Values that benchtest chooses from a fixed set, and that a user called "done" or "ac" must not change.
_FIXED_KEYS = frozenset(
    {"status", "failure", "kind", "flags", "power", "thermal", "protocol", "thinking_level"}
    | {"started", "finished", "benchtest", "machine", "memory_method"}
)
# These give nobody away, and replacing them would rename Phi-4-mini, llama-server or LM Studio.
_EVERYDAY_WORDS = "root user localhost concurrent mac max mini pro studio server llama mlx pi folder"
_ANONYMOUS_NAMES = frozenset(_EVERYDAY_WORDS.split())
_PATTERNS = (
    (r"(?<=://)[^/\s@]{1,200}@", ""),
    (r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z][\w-]{0,62}(?:\.[\w-]{1,63})*\.[A-Za-z]{2,}\b", "[e-mail]"),
    (r"(?<![\w.~-])(?:/var)?/(?:Users|home)/[^/\s\"':]+", "~"),
    (r"(?:/private)?/var/folders/[\w+-]+/[\w+-]+/T\b", "$TMPDIR"),
)
# An IPv6 address must start as a routable or link-local one does, or a slice such as [1::2] would be one.
_ADDRESS = (
    r"(?i)(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}"
    r"|(?:[23f][\da-f]{3}|64:ff9b|::ffff)(?::[\da-f]{0,4}){2,8})(?!\.?\w)"
)
_FOLDER_OF_PATH = r"""(?:(?<=file://)|(?<![\w.~/<)\]-]))(~?(?:/[^/\s"'`:,;<>()]+)+)(?=/[^/\s])"""
# Programs and model stores are found here, under names that their makers chose.
_PUBLIC_FOLDER = (
    r"~/\.|/(?:usr|s?bin|lib|etc|dev|proc|sys|nix|opt/homebrew|System|Library|Applications)(?:/|$)"
)
_DISKS = ("Volumes", "mnt", "media")
_KEYED_BY_USERS_TEXT = ("model_sets", "prompts", "fingerprints")


def scrubbed(home: Home, run: Run) -> Run:
    public = decode(Run, {**Scrubber(home, run).record(run), "id": run.id})
    if combinations(public) != combinations(run):
        raise InputError(
            f"Run {run.id} has frameworks or models whose names differ only in what is private. "
            "Give them other names in the plan, and run it again."
        )
    return concluded(public)


class Scrubber:
    def __init__(self, home: Home, *runs: Run) -> None:
        """The runs say which hosts and keys to look for, and which words are not a person's name."""
        folders = {Path.home(): "~", home.root: "$BENCHTEST_HOME"}
        paths = {str(p): shown for f, shown in folders.items() for p in (f, f.resolve()) if p != p.parent}
        cells = [cell for run in runs for cell in run.cells]
        endpoints = [found for run in runs for found in (*run.plan.endpoints, run.plan.judge) if found]
        self._keys = set(_keys(home, cells, endpoints))
        self._paths = _Replacer(paths, r"(?<![\w.~-])", r"(?![\w-])")
        own = {path: shown for path, shown in paths.items() if shown == "~"}
        self._user_home = _Replacer(own, r"(?<![\w.~-])", r"(?![\w-])")
        self._hosts = _Replacer(_hosts(endpoints), r"(?<![^\W_])", r"(?![^\W_])")
        self._names = _Replacer(_names(cells), r"(?<![^\W_])", r"(?![^\W_])")
        self._folders = Aliases("folder-")

    def record(self, record: object) -> Any:
        """As JSON. A path that is a whole value is seen first, as only there can it hold spaces."""
        data = encode(record)
        for path in map(self._from_home, _whole_paths(data)):
            self._alias(path.rstrip("/").rpartition("/")[0])
        return self._value(data)

    def text(self, text: str, key: str = "") -> str:
        text = hide(text, self._keys)
        if key == "url":
            text = re.split("[?#]", text)[0]
        text = hide_lookalikes(self._from_home(text))
        if "/" in text:
            for folder in sorted((known for known in self._folders if " " in known), key=len, reverse=True):
                text = re.sub(rf"{re.escape(folder)}(?=/[^/]*(?:\s|$))", self._folders[folder], text)
            text = re.sub(_FOLDER_OF_PATH, lambda found: self._alias(found[0]), text)
        text = self._hosts.apply(text)
        if not key.endswith("version"):
            text = re.sub(_ADDRESS, lambda found: _without_address(found[0]), text)
        return self._names.apply(text)

    def unnamed(self, text: str) -> str:
        """For the user's own screen: paths stay usable, and only their name and keys go."""
        return self._names.apply(hide(self._user_home.apply(text), self._keys))

    def _from_home(self, text: str) -> str:
        text = self._paths.apply(text)
        for pattern, replacement in _PATTERNS:
            text = re.sub(pattern, replacement, text)
        return text

    def _alias(self, folder: str) -> str:
        """Numbered, so that models of one name in two folders stay two. A route such as /v1/ is no folder."""
        top, *below = folder.split("/")
        is_path = below and (top == "~" or below[0] in _DISKS or os.path.isdir(f"/{below[0]}"))  # noqa: PTH112
        return self._folders[folder] if is_path and not re.match(_PUBLIC_FOLDER, folder) else folder

    def _value(self, value: Any, key: str = "") -> Any:
        if key in _FIXED_KEYS or key.endswith("fingerprint") or value is None:
            return value
        if key == "findings":  # all else in them is benchtest's own words
            return [{**finding, "excerpt": None} for finding in value]
        if key == "environment":
            return {name: HIDDEN if is_secret(name) else self.text(text) for name, text in value.items()}
        if key in _KEYED_BY_USERS_TEXT:
            return {self.text(name): self._value(item) for name, item in value.items()}
        if key == "arguments":
            return [self.text(argument) for argument in hide_arguments(value, ())]
        if isinstance(value, dict):
            return {name: self._value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, key) for item in value]
        return self.text(value, key) if isinstance(value, str) else value


def _whole_paths(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _whole_paths(item)
    elif isinstance(value, str) and (path := re.fullmatch(r"(?:--?[\w-]+=)?(~?/[^:\n]+)", value)):
        yield path[1]


class _Replacer:
    """Whole words in one pass, longest first, in any case."""

    def __init__(self, replacements: dict[str, str], before: str, after: str) -> None:
        self._words = sorted(replacements.items(), key=lambda item: len(item[0]), reverse=True)
        options = "|".join(f"({re.escape(word)})" for word, _ in self._words)
        self._pattern = re.compile(f"{before}(?:{options}){after}", re.IGNORECASE)

    def apply(self, text: str) -> str:
        if not self._words:
            return text
        return self._pattern.sub(lambda found: self._words[(found.lastindex or 1) - 1][1], text)


def _keys(home: Home, cells: Sequence[Cell], endpoints: Sequence[Endpoint]) -> Iterator[str]:
    """Keys never reach a record by design. This catches one that a server echoed in an error."""
    envs: list[Mapping[str, str]] = [os.environ]
    with contextlib.suppress(InputError):  # a broken config.json is just what a bug report may be about
        config = load_config(home)
        envs += [*(f.env for f in config.frameworks.values()), *(h.env for h in config.harnesses.values())]
    named = {endpoint.key_env for endpoint in endpoints}
    # Ollama's own instructions set OPENAI_API_KEY=ollama, and that framework must keep its name.
    placeholders = {"ollama", *(word for c in cells for word in (c.framework, c.recipe.framework_id))}
    for env in envs:
        for name, value in env.items():
            if value not in placeholders and (name in named or is_secret(name)):
                yield value


def _hosts(endpoints: Sequence[Endpoint]) -> dict[str, str]:
    """Numbered, so that two endpoints which are named after their hosts stay two."""
    found = dict.fromkeys(filter(None, (remote_host(endpoint.url) for endpoint in endpoints)))
    return {host: f"host-{number}" for number, host in enumerate(found, 1)}


def _names(cells: Sequence[Cell]) -> dict[str, str]:
    """A user called `pi` must not rename the harness, and the word gives nobody away."""
    host = socket.gethostname()
    names = {host: "host", host.partition(".")[0]: "host", Path.home().name: "user"}
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "user"
    kept = _ANONYMOUS_NAMES | {word for c in cells for word in (c.harness, c.recipe.framework_id, c.task)}
    return {name: shown for name, shown in names.items() if len(name) > 1 and name.lower() not in kept}


def _without_address(found: str) -> str:
    """An IPv6 address may run on into a port, or into the colon of "cannot reach ADDRESS: refused"."""
    for address in (found, found.rpartition(":")[0]):
        with contextlib.suppress(ValueError):
            is_own = is_local(str(ipaddress.ip_address(address)))
            return found if is_own else f"[address]{found.removeprefix(address)}"
    return found
