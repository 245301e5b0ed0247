"""A run as one HTML file that needs no script and no network."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from benchtest.analysis.standing import Standing, standings_of
from benchtest.errors import InputError
from benchtest.files import read_bytes
from benchtest.home import Home
from benchtest.records.run import Cell, Run
from benchtest.reports import sections
from benchtest.reports.answers import Point, answers
from benchtest.reports.standard import standard_tables
from benchtest.reports.svg import draw
from benchtest.reports.table import Table, main_text

# Together these keep a report small enough to send by e-mail.
MAX_SCREENSHOT_BYTES = 2 * 2**20
MAX_GALLERY_BYTES = 12 * 2**20
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_IMAGE_TYPES = ((b"\x89PNG\r\n\x1a\n", "png"), (b"\xff\xd8\xff", "jpeg"))
# A longer table starts folded, so that it does not bury what follows.
_MAX_OPEN_ROWS = 40


def html_report(run: Run, home: Home) -> str:
    title, facts = sections.title(run), terms_html(sections.facts(run), "facts")
    header = f'<header><p class="brand">benchtest report</p><h1>{escape(title)}</h1>{facts}</header>'
    return document(title, [header, *_body(run, home)])


def document(title: str, body: Sequence[str], more_policy: str = "") -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}{more_policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)} · benchtest</title>\n<style>\n{style}</style></head>\n<body><main>\n"
        + "\n".join(body)
        + "\n</main></body></html>\n"
    )


def _body(run: Run, home: Home) -> Iterator[str]:
    yield from (f'<p class="caution">{escape(caution)}</p>' for caution in sections.cautions(run))
    standings = standings_of(run)
    shown = sections.sections_of(run, standings)
    yield from map(table_html, standard_tables(run, standings))
    for answer in answers(run, standings):
        yield from (f"<h2>{answer.question}</h2>", *map(_point, answer.points))
    if not run.cells:
        yield "<p>No cell has finished.</p>"
    for section in shown:
        yield from map(table_html, section.tables)
        yield f'<div class="charts">{"".join(map(draw, (*section.effect_charts, *section.charts)))}</div>'
    yield from map(table_html, sections.suite_tables(standings))
    yield from _gallery(run, standings, home)
    yield from (
        table_html(table, len(table.rows) > _MAX_OPEN_ROWS)
        for table in sections.record_tables(run, standings)
    )
    yield f"<h2>Terms</h2>{terms_html(sections.glossary(shown), 'terms')}"


def terms_html(pairs: Sequence[tuple[str, str]], style: str) -> str:
    items = "".join(f"<div><dt>{escape(name)}</dt><dd>{escape(text)}</dd></div>" for name, text in pairs)
    return f'<dl class="{style}">{items}</dl>'


def _point(point: Point) -> str:
    tasks, text = escape(point.tasks), escape(point.text)
    if point.outcome is None:
        command = f"<pre>{escape(point.command)}</pre>" if point.command else ""
        return f"<p>{f'<b>{tasks}:</b> ' if tasks else ''}{text}</p>{command}"
    notes = "".join(f"<li>{escape(note)}</li>" for note in point.notes)
    return (
        f'<section class="verdict {point.outcome.split()[0]}"><h2>{tasks} <span>{point.outcome}</span></h2>'
        f"<p>{text}</p>{f'<ul>{notes}</ul>' if notes else ''}</section>"
    )


def table_html(table: Table, is_folded: bool = False) -> str:
    head = "".join(f'<th scope="col" class="{c.look}">{escape(c.label)}</th>' for c in table.columns)
    rows = (
        "".join(
            f'<td class="{column.look}"><span>{escape(main_text(value))}</span> '
            f"<small>{escape(value.get('aside', ''))}</small></td>"
            for column, value in zip(table.columns, row, strict=True)
        )
        for row in table.rows
    )
    body = (
        f'<div class="table" tabindex="0" role="region" aria-label="{escape(table.title)}">'
        f"<table><thead><tr>{head}</tr></thead><tbody><tr>{'</tr><tr>'.join(rows)}</tr></tbody></table></div>"
    )
    if is_folded:
        body = f"<details><summary>Show {len(table.rows):,} rows</summary>{body}</details>"
    return f"<h2>{escape(table.title)} <small>{escape(table.note)}</small></h2>{body}"


def _gallery(run: Run, standings: Sequence[Standing], home: Home) -> Iterator[str]:
    """Of each contestant the first repeat that has a screenshot, so that none is shown at its best."""
    room_bytes, omitted = MAX_GALLERY_BYTES, 0
    for standing in standings:
        task, figures = standing.verdict.task, []
        for entry in standing.ranking.entries:
            shots = ((cell, source) for cell in entry.cells if (source := _screenshot(home, run, cell)))
            if (shot := next(shots, None)) is None:
                continue
            if len(shot[1]) > room_bytes:
                omitted += 1
            else:
                room_bytes -= len(shot[1])
                figures.append(_shot(entry.name, *shot))
        if figures:
            heading = f"<h2>Artifacts: {escape(task)} <small>the first repeat that made one</small></h2>"
            yield f'{heading}<div class="gallery">{"".join(figures)}</div>'
    if omitted:
        yield f"<p>Screenshots left out to keep this file small: {omitted}. The dashboard has them.</p>"


def _shot(name: str, cell: Cell, source: str) -> str:
    score = f" · works {cell.works.passed}/{cell.works.total}" if cell.works else ""
    return (
        f'<figure><img src="{source}" alt="The page that {escape(name)} built">'
        f"<figcaption>{escape(name)} <small>{escape(cell.id)}{score}</small></figcaption></figure>"
    )


def _screenshot(home: Home, run: Run, cell: Cell) -> str | None:
    """A run file may come from anyone, so only a picture inside that run's own outputs is read."""
    if not (screenshot := getattr(cell.detail, "screenshot", None)):
        return None
    with contextlib.suppress(InputError, OSError, ValueError, RuntimeError):  # RuntimeError: a loop of links
        path = (home.root / screenshot).resolve()
        if path.relative_to(home.outputs.resolve()).parts[:1] == (run.id,):
            data = read_bytes(path, MAX_SCREENSHOT_BYTES) if path.is_file() else b""
            for signature, kind in _IMAGE_TYPES:
                if data.startswith(signature):
                    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return None
