"""A run, or a dataset's README, as GitHub-flavoured Markdown. Names and errors stay text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from benchtest.results import sections
from benchtest.results.machines import describe, machine_class, served_elsewhere
from benchtest.results.manifest import Manifest
from benchtest.results.records import Run
from benchtest.results.table import group_table

# Inline markup, and what GitHub turns into a link, a mention or an emoji. A _ inside a word is safe.
_INLINE = re.compile(r"[\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z]\w*:)|(?<=www)\.")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])")


def markdown_report(run: Run) -> str:
    blocks = [f"# {_text(sections.title(run))}", _bullets(sections.facts(run))]
    blocks += [f"> {_line(caution)}" for caution in sections.cautions(run)]
    blocks += ["## Verdict", *_verdicts(run)] if run.verdicts else ["No cell has finished."]
    for name, header, rows in (*sections.result_sections(run), *sections.record_sections(run)):
        blocks += [f"## {_text(name)}", _table(header, rows)]
    if run.method is None:
        blocks += ["## Terms", _bullets(sections.GLOSSARY)]
    return "\n\n".join(blocks) + "\n"


def dataset_readme(manifest: Manifest, runs: Sequence[Run]) -> str:
    versions = {(c.framework, c.recipe.framework_version or "") for run in runs for c in run.cells}
    versioned = {name for name, version in versions if version}
    frameworks = sorted(f"{name} {v}".strip() for name, v in versions if v or name not in versioned)
    about = [
        ("Contributor", manifest.contributor),
        ("Machine", describe(manifest.machine)),
        ("Frameworks", ", ".join(frameworks)),
        ("Models", ", ".join(manifest.models)),
        ("Harnesses", ", ".join(manifest.harnesses)),
        ("Tasks", ", ".join(manifest.tasks)),
    ]
    blocks = [f"# {_text(machine_class(manifest.machine))}", _line(manifest.description), _bullets(about)]
    for run in runs:
        blocks += [f"## {_text(sections.title(run))}", f"[{_text(run.id)}.json]({run.id}.json)"]
        blocks += [f"> {_line(caution)}" for caution in served_elsewhere(run)]
        blocks += [*_verdicts(run), _table(*group_table(run))]
    blocks += ["## Terms", _bullets(sections.GLOSSARY)]
    blocks.append("`benchtest validate` on this folder recomputes the figures from the recorded calls.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _verdicts(run: Run) -> Iterator[str]:
    for verdict in run.verdicts:
        yield f"**{_text(verdict.task)}** ({sections.standing_of(verdict)}). {_text(verdict.reason)}"
        if verdict.notes:
            yield "\n".join(f"- {_line(note)}" for note in verdict.notes)


def _bullets(pairs: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"- **{name}**: {_text(value)}" for name, value in pairs)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [map(_text, header), ["---"] * len(header), *(map(_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    escaped = _INLINE.sub(r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _line(text: str) -> str:
    """Text that opens a block, where it could also start a list or underline a heading."""
    return _BLOCK_START.sub(r"\1\\\2", _text(text))
