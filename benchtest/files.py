"""Reading the JSON that people write, within limits, and writing files whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchtest.codec import Json, KeyPath, ShapeError
from benchtest.errors import InputError, NotFoundError

MAX_FILE_BYTES = 16 * 2**20
MAX_NESTING = 64


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    if len(data) > max_bytes:
        raise InputError(
            f"{path} is over the limit of {max_bytes / 2**20:g} MiB. Make it smaller or split it."
        )
    return data


def read_json(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Any:
    return parse_json(read_bytes(path, max_bytes), str(path))


def parse_json(data: bytes | str, source: str) -> Any:
    """Parse JSON, naming `source` in errors. A repeated key is refused: which one was meant is unclear."""

    def unique(pairs: list[tuple[str, Any]]) -> Json:
        result = dict(pairs)
        if len(result) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise InputError(f'{source}: the key "{key}" appears twice in one object. Keep one.')
                seen.add(key)
        return result

    try:
        value = json.loads(data, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: {error.msg}, near "
            f"{error.doc[max(0, error.pos - 30) : error.pos + 20].strip()!r}. "
            "JSON needs double quotes, commas between items, and no comments or trailing commas."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise InputError(f"{source} holds a number with too many digits. Shorten it.") from None
    check_nesting(value, source)
    return value


def check_nesting(value: Any, source: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # By identity, so that YAML's aliases cannot multiply the work.
        containers = {id(item): item for item in level if isinstance(item, (dict, list))}.values()
        if not containers:
            return
        level = [child for c in containers for child in (c.values() if isinstance(c, dict) else c)]
    raise too_deep(source)


def too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it.")


@contextlib.contextmanager
def located(path: Path) -> Iterator[None]:
    """Report a ShapeError in the JSON file `path` with the file's name and the key's line."""
    try:
        yield
    except ShapeError as error:
        raise InputError(f"{path}, line {_line_of(read_bytes(path), error.path)}: {error}") from None


def _line_of(data: bytes, keys: KeyPath) -> int:
    """The line of the deepest of `keys` that is in the document."""
    text = data.decode(json.detect_encoding(data), "replace")
    decoder = json.JSONDecoder()

    def skip(at: int) -> int:
        while at < len(text) and text[at] in " \t\r\n,:":
            at += 1
        return at

    found = at = skip(0)
    with contextlib.suppress(ValueError):  # reading past the container's end: the key is not there
        for wanted in keys:
            if text[at] not in "{[":
                break
            is_object, index = text[at] == "{", 0
            at = skip(at + 1)
            while True:
                start = at
                key, end = decoder.raw_decode(text, at) if is_object else (index, at)
                at = skip(end)
                if key == wanted:
                    found = start
                    break
                at, index = skip(decoder.raw_decode(text, at)[1]), index + 1
    return text.count("\n", 0, found) + 1


def write_atomic(path: Path, content: str | bytes | Iterator[str]) -> None:
    """After a crash or a full disk, `path` holds either its old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        with partial.open("wb") as file:
            for part in (content,) if isinstance(content, (str, bytes)) else content:
                file.write(part.encode("utf-8", "replace") if isinstance(part, str) else part)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
