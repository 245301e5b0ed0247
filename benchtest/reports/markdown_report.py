"""A run as GitHub-flavoured Markdown. Names and errors stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from benchtest.analysis.standing import standings_of
from benchtest.records.run import Run
from benchtest.reports import sections
from benchtest.reports.answers import Answer, answers
from benchtest.reports.intervals import text_lines
from benchtest.reports.standard import standard_tables
from benchtest.reports.table import Table

# Inline markup, and what GitHub turns into a link, a mention or an emoji. A _ inside a word is safe.
_INLINE = re.compile(r"[\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z]\w*:)|(?<=www)\.")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])")


def markdown_report(run: Run) -> str:
    standings = standings_of(run)
    shown = sections.sections_of(run, standings)
    blocks = [f"# {escaped(sections.title(run))}", bullets(sections.facts(run))]
    blocks += [f"> {escaped_line(caution)}" for caution in sections.cautions(run)]
    blocks += [block for table in standard_tables(run, standings) for block in table_blocks(table, "##")]
    blocks += ["No cell has finished."] * (not run.cells)
    blocks += [*answer_blocks(answers(run, standings), "##"), *section_blocks(shown, "##")]
    for table in (*sections.suite_tables(standings), *sections.record_tables(run, standings)):
        blocks += table_blocks(table, "##")
    blocks += ["## Terms", bullets(sections.glossary(shown))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def answer_blocks(found: Sequence[Answer], heading: str) -> Iterator[str]:
    for answer in found:
        yield f"{heading} {answer.question}"
        for point in answer.points:
            outcome = f" ({point.outcome})" if point.outcome else ""
            yield (
                f"**{escaped(point.tasks)}**{outcome}. {escaped(point.text)}"
                if point.tasks
                else escaped_line(point.text)
            )
            yield "\n".join(f"- {escaped_line(note)}" for note in point.notes)
            yield _verbatim(point.command.splitlines() if point.command else ())


def section_blocks(shown: Sequence[sections.Section], heading: str) -> Iterator[str]:
    for section in shown:
        yield from (block for table in section.tables for block in table_blocks(table, heading))
        for chart in section.effect_charts:
            yield from (f"{escaped_line(chart.title)}:", _verbatim(text_lines(chart)))


def _verbatim(lines: Iterable[str]) -> str:
    """Indented, since no text can close such a block."""
    return "\n".join(f"    {line}" for line in lines)


def bullets(pairs: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"- **{escaped(name)}**: {escaped(value)}" for name, value in pairs)


def table_blocks(table: Table, heading: str) -> tuple[str, ...]:
    lines = [map(escaped, table.header), ["---"] * len(table.header), *(map(escaped, r) for r in table.lines)]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{heading} {escaped(table.title)}", escaped_line(table.note), body


def escaped(text: str) -> str:
    marked = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escaped_line(text: str) -> str:
    """Text that opens a block, where it could also start a list or underline a heading."""
    return _BLOCK_START.sub(r"\1\\\2", escaped(text))
