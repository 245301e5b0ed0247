"""Printing. Models and contributed files write some of this text, so control characters are dropped."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from benchtest.codec import encode

if TYPE_CHECKING:  # every command prints, and few need the analysis
    from benchtest.reports.table import Table

_READABLE_COLUMNS = 110
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("", text)


def show(text: str = "") -> None:
    """A command's result, on stdout."""
    print(printable(text))


def say(text: str) -> None:
    """Progress and problems, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def wrapped(*paragraphs: str, indent: str = "") -> str:
    """On a terminal, broken between words. A pipe gets one line for each, which grep can match."""
    if not sys.stdout.isatty():
        return "\n".join(indent + text for text in paragraphs)
    columns = min(shutil.get_terminal_size().columns - 1, _READABLE_COLUMNS)
    wrapper = textwrap.TextWrapper(
        max(columns, 20), indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(line) for text in paragraphs for line in text.split("\n"))


def agrees(question: str, by_default: bool = False) -> bool:
    """The end of the input is no answer, and so never a yes."""
    say(f"{question} {'[Y/n]' if by_default else '[y/N]'}")
    line = sys.stdin.readline()
    return line.strip().lower() in ("y", "yes") or (by_default and line.isspace())


def print_json(value: object) -> None:
    print(json.dumps(encode(value), indent=2))


def answer(args: argparse.Namespace, document: object, lines: Iterable[str]) -> None:
    """A command's result: with --json the document, and else the lines."""
    if args.json:
        print_json(document)
    else:
        show("\n".join(lines))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [list(header), *([" ".join(text.split()) for text in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def show_table(shown: Table) -> None:
    text, columns = table(shown.header, shown.lines), shutil.get_terminal_size().columns
    if sys.stdout.isatty() and max(map(len, text.split("\n"))) > columns:
        text = "\n".join(_in_parts(shown, columns))
    show("\n" + wrapped(f"{shown.title}. {shown.note}".rstrip(". ")) + f"\n{text}")


def _in_parts(shown: Table, most_chars: int) -> Iterator[str]:
    """As many columns at a time as fit, with the rows numbered, and then the columns of sentences."""
    numbers = ["#", *(str(number) for number in range(1, len(shown.rows) + 1))]
    parts, sentences = [[numbers]], []
    for column, *texts in zip(shown.columns, *shown.lines, strict=True):
        if column.look in ("notes", "prose"):
            sentences += [f"{column.label} {n}: {text}" for n, text in enumerate(texts, 1) if text]
            continue
        own = [column.label, *texts]
        if len(parts[-1]) > 1 and sum(max(map(len, c)) + 2 for c in (*parts[-1], own)) - 2 > most_chars:
            parts.append([numbers])
        parts[-1].append(own)
    for part in parts:
        header, *rows = zip(*part, strict=True)
        yield table(header, rows)
    yield from map(wrapped, sentences)
