"""The edits in a chat answer, made in a copy of a repository.

The prompt asks for search-and-replace blocks. Models also send whole files and unified diffs, and get the
same credit for those.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest.grading.fences import fenced_blocks
from benchtest.machine.sandbox.policy import real
from hart.editing import replace_once
from hart.workspace import ToolError

INSTRUCTIONS = """\
Reply with your edits. Write each one like this, with the file's path on the first line:

path/to/file
<<<<<<< SEARCH
lines that are in the file now, exactly, and enough of them to occur only once
=======
the lines to put in their place
>>>>>>> REPLACE

To create a file, or to replace all of one, leave the SEARCH part empty. \
To delete a file, write a line: DELETE path/to/file"""

_BLOCK = re.compile(
    r"^[ \t]*<{5,9} ?SEARCH[ \t]*\n(?P<old>(?:(?![ \t]*<{5,9} ?SEARCH).*\n)*?)[ \t]*={5,9}[ \t]*\n"
    r"(?P<new>(?:(?![ \t]*<{5,9} ?SEARCH).*\n)*?)[ \t]*>{5,9} ?REPLACE.*$",
    re.MULTILINE,
)
_DELETION = re.compile(r"^DELETE `?([^\s`]+)`?[ \t]*$", re.MULTILINE)
_FILE_HEADER = re.compile(r"^--- (?:a/)?([^\t\n]+).*\n\+\+\+ (?:b/)?([^\t\n]+).*\n", re.MULTILINE)
_FENCE = re.compile(r"\s*(```|~~~)")
_NO_FILE = "/dev/null"


@dataclass(frozen=True)
class Edit:
    name: str
    old: str
    """Blank: `new` is the whole file."""
    new: str | None
    """None: delete the file."""
    is_guess: bool = False
    """A plain code block, which may only quote a few lines."""


def apply(answer: str, root: Path, shown: Sequence[str]) -> tuple[int, list[str]]:
    """How many edits were made, and why each of the others was not."""
    made, faults = 0, []
    for edit in _edits(answer.replace("\r\n", "\n") + "\n", shown):
        try:
            _make(edit, root)
            made += 1
        except (ToolError, OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else str(error).partition(". ")[0]
            faults.append(
                f"{edit.name or 'no file is named'}: {re.sub('^old', 'the SEARCH text', str(reason))}"
            )
    return made, faults


def _make(edit: Edit, root: Path) -> None:
    """raw has no sandbox, so no link and no `..` may lead out of the copy."""
    place = root / edit.name
    path = real(place.parent) / place.name if edit.new is None else real(place)
    if root not in path.parents or ".git" in map(str.lower, path.relative_to(root).parts):
        raise ToolError("it is not a file of the project")
    if edit.new is None:
        path.unlink()
        return
    text = edit.new
    if edit.is_guess and path.is_file() and (text[:1] in " \t" or 2 * len(text) < path.stat().st_size):
        raise ToolError("the code block is only a part of the file, and does not say which")
    if edit.old.strip():
        text = replace_once(path.read_bytes().decode(errors="surrogateescape"), edit.old, edit.new)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))


def _edits(answer: str, shown: Sequence[str]) -> Iterator[Edit]:
    name, at, prose = shown[0] if len(shown) == 1 else "", 0, ""
    for block in _BLOCK.finditer(answer):
        name = _named(answer[at : block.start()], shown) or name
        yield Edit(name, block["old"], block["new"])
        prose, at = prose + answer[at : block.start()], block.end()
    if at:
        prose += answer[at:]
    else:
        for fenced in fenced_blocks(answer):
            before = answer[at : fenced.start]
            prose, at = prose + before, fenced.end or len(answer)
            if _FILE_HEADER.search(fenced.body):
                yield from _hunks(fenced.body)
            elif fenced.end and "<<<<<" not in fenced.body:  # a file or an edit that was cut off is none
                is_only = name and not (before.strip() and answer.count("```") > 2)
                if whole := _named(before, shown) or (is_only and name):
                    yield Edit(whole, "", fenced.body, is_guess=True)
        prose += answer[at:]
        yield from _hunks(prose)
    yield from (Edit(deleted, "", None) for deleted in _DELETION.findall(prose))


def _named(before: str, shown: Sequence[str]) -> str | None:
    """The path on the last line of words above an edit: alone there, or a shown file's in a sentence."""
    line = next(
        (line for line in reversed(before.split("\n")) if line.strip() and not _FENCE.match(line)), ""
    )
    bare = line.strip(" \t`*#:").removeprefix("path/to/")
    words = {bare, *(word.rstrip(".") for word in re.findall(r"[\w./@+-]+", line))}
    known = [name for name in shown if name in words] or [n for n in shown if n.rpartition("/")[2] in words]
    if len(known) == 1:
        return known[0]
    return bare if re.fullmatch(r"[\w./@+-]*[./][\w-]+|[A-Z][a-z]+file", bare) else None


def _hunks(diff: str) -> Iterator[Edit]:
    """By their text alone, since models miscount lines."""
    _, *parts = _FILE_HEADER.split(diff)
    for old_name, new_name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if new_name == _NO_FILE:
            yield Edit(old_name, "", None)
            continue
        for hunk in re.findall(r"^@@.*\n((?:[-+ \\].*\n|\n)*)", body, re.MULTILINE):
            lines = [line or " " for line in hunk.rstrip("\n").split("\n")]
            old, new = ("".join(f"{x[1:]}\n" for x in lines if x[0] in kept) for kept in (" -", " +"))
            if old.strip() or old_name == _NO_FILE:
                yield Edit(new_name, old, new)
