"""Reading the files that people write, within limits, and writing files whole or not at all."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchtest.codec import Json, KeyPath, ShapeError
from benchtest.errors import InputError, NotFoundError

Content = str | bytes | Iterator[str]

MAX_FILE_BYTES = 16 * 2**20
MAX_NESTING = 64
_CONTAINERS = frozenset((dict, list))
# Editors add these to a name, and the Finder and Explorer then hide them.
ADDED_SUFFIXES = (".txt", ".rtf")

# By the parser's message, a line break and the text from where it stopped.
_JSON_SLIPS = (
    (
        r"\n\s*[\u201c\u201d\u201e\u2018\u2019\u00ab]",
        'There is a curly quote. Use straight ones ("), and turn off smart quotes',
    ),
    (r"^Invalid \\", r'Write each backslash twice, as in "\\d+"'),
    (
        r"^Invalid control",
        r"Close the text with a straight quote, and write a line break in it as \n and a tab as \t",
    ),
    (r"\n(?://|/\*|#)", "JSON has no comments. Remove it"),
    (r"\n```", "Remove the Markdown fence round the JSON"),
    (r"\n'", "JSON needs double quotes, not single ones"),
    (r"\n(?:True|False|None)\b", "JSON spells it true, false or null"),
    (
        r"\n[\u00a0\u200b\u2003\u3000\ufeff]",
        "There is an invisible character, such as a no-break space. Delete it",
    ),
    (r"^Extra data", "The file goes on after its JSON has ended. Put everything in one object"),
    (
        r"trailing comma|^Expecting (?:value|property).*\n[]}]",
        "JSON has no trailing commas. Remove the last one",
    ),
    (r"^Unterminated|\n\Z", "The file ends too soon. Close every quote and bracket"),
    ("", "JSON needs double quotes round keys and text, and commas between items"),
)


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            is_over = os.fstat(file.fileno()).st_size > max_bytes
            data = b"" if is_over else file.read(max_bytes + 1)
    except FileNotFoundError:
        refuse_misnamed(path)
        raise NotFoundError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    if is_over or len(data) > max_bytes:
        raise InputError(
            f"{path} is over the limit of {max_bytes / 2**20:g} MiB. Make it smaller or split it."
        )
    return data


def refuse_misnamed(path: Path) -> None:
    """For a missing file: raises if it is there in other capitals, or with a suffix that an editor added."""
    with contextlib.suppress(OSError):
        if found := misnamed(path.name, os.listdir(path.parent)):  # noqa: PTH208
            raise NotFoundError(
                f"{path.parent / found} is not read under that name. Rename it to {path.name}."
            )


def misnamed(meant: str, names: Iterable[str]) -> str | None:
    slips = [meant.lower() + suffix for suffix in ("", *ADDED_SUFFIXES, Path(meant).suffix)]
    return next((name for name in sorted(names) if name != meant and name.lower() in slips), None)


def decode_text(data: bytes, source: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _not_utf8(source) from None
    if "\0" in text:  # as in UTF-16, which is otherwise valid UTF-8 where it is all English
        raise _not_utf8(source)
    refuse_rich_text(text, source)
    return text


def refuse_rich_text(start: str, source: str) -> None:
    if start.startswith("{\\rtf"):
        raise InputError(
            f"{source} is rich text. Save it as plain text (in TextEdit: Format > Make Plain Text)."
        )


def _not_utf8(source: str) -> InputError:
    return InputError(f"{source} is not UTF-8 text. Save it as UTF-8.")


def read_json(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Any:
    return parse_json(read_bytes(path, max_bytes), str(path))


def parse_json(data: bytes | str, source: str, first_line: int = 1) -> Any:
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
        refuse_rich_text(error.doc, source)
        raise InputError(_json_slip(error, source, first_line)) from None
    except UnicodeDecodeError:
        raise _not_utf8(source) from None
    except RecursionError:
        raise too_deep(source) from None
    except ValueError:
        raise InputError(f"{source} holds a number with too many digits. Shorten it.") from None
    check_nesting(value, source)
    return value


def _json_slip(error: json.JSONDecodeError, source: str, first_line: int) -> str:
    text, at = error.doc, error.pos
    if not text.strip():
        return f"{source} is empty. Write JSON in it, or delete it."
    seen = f"{error.msg}\n" + text[at : at + 8].replace("\n", " ")
    fix = next(fix for pattern, fix in _JSON_SLIPS if re.search(pattern, seen))
    # A text that ends in a curly quote runs on, so the parser stops further along the line.
    if "delimiter" in error.msg or "control" in error.msg:
        is_curly = re.search(r"\u201d\s*[:,}\]]|\u201d\s*\Z", text[:at].rpartition("\n")[2])
        fix = _JSON_SLIPS[0][1] if is_curly else fix
    near = text[max(0, at - 30) : at + 20].strip()
    line = first_line + error.lineno - 1
    return f"{source}, line {line}, column {error.colno}: {error.msg}, near {near!r}. {fix}."


def check_nesting(value: Any, source: str) -> None:
    level: Iterable[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        # By identity, so that YAML's aliases cannot multiply the work.
        containers = {id(item): item for item in level if type(item) in _CONTAINERS}.values()
        if not containers:
            return
        level = itertools.chain.from_iterable(c.values() if type(c) is dict else c for c in containers)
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


def write_atomic(path: Path, content: Content) -> None:
    """After a crash or a full disk, `path` holds either its old content or the new."""
    write_together({path: content})


def write_together(files: Mapping[Path, Content]) -> None:
    """No file is replaced until all are on the disk."""
    partials = {
        path: path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp") for path in files
    }
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with partials[path].open("wb") as file:
                for part in (content,) if isinstance(content, (str, bytes)) else content:
                    file.write(part.encode("utf-8", "replace") if isinstance(part, str) else part)
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
