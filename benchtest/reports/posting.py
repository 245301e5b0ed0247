"""What is posted of a standard run: a small card, and a few lines of Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from benchtest.analysis.standard import Result, have_other_models, results
from benchtest.analysis.standing import standings_of
from benchtest.errors import InputError
from benchtest.models.names import base_name, name_key
from benchtest.records.machines import machine_class, served_elsewhere
from benchtest.records.run import Run
from benchtest.records.standards import SESSION, false_claims
from benchtest.reports.markdown_report import escaped
from benchtest.reports.sections import outcome_of
from benchtest.reports.standard import SUSTAINED, own_models, seconds, session_value
from benchtest.text import clipped, listed

_CARD_ROWS = 6
_CARD_WIDTH, _BAR_LEFT, _BAR_WIDTH, _ROW_HEIGHT, _FIRST_ROW = 560, 214, 240, 44, 100


def post(run: Run) -> str:
    found, outcome = _results(run)
    lines = [f"**Seconds for a coding agent's session**: {escaped(_subject(run, found))}", ""]
    for result, about in zip(found, _abouts(found), strict=True):
        value = session_value(result.time_s, result.estimate)
        sustained = f", sustained {SUSTAINED.format(result.sustained)}" if result.sustained else ""
        name = escaped(f"{result.server} {result.build} {about}")
        lines.append(f"- {name}: **{value['text']}** {value.get('aside', '(it did not finish)')}{sustained}")
    return "\n".join((*lines, "", f"benchtest {run.standard}, with 95% intervals; {outcome}.", ""))


def _subject(run: Run, found: Sequence[Result]) -> str:
    names = {name_key(result.who.model): base_name(result.who.model) for result in reversed(found)}
    here = ", ".join(filter(None, (machine_class(run.machine), run.machine.gpu)))
    return (
        f"{listed(sorted(names.values()), most=2)} on {'another machine' if served_elsewhere(run) else here}"
    )


def _abouts(found: Sequence[Result]) -> Iterator[str]:
    """What a reader must know of each, as a post travels without its run."""
    for result, model in zip(found, own_models(found), strict=True):
        failed = [f"{result.failures} failed"] * bool(result.failures)
        facts = (result.recipe.quantisation, *result.settings, *failed, model * have_other_models(found))
        yield ", ".join(filter(None, facts))


def card(run: Run) -> str:
    """An SVG picture with no script, font or link."""
    found, outcome = _results(run)
    rows = zip(found, _abouts(found), strict=True)
    shown = [(result, about, result.time_s) for result, about in rows if result.time_s][:_CARD_ROWS]
    height = _FIRST_ROW + _ROW_HEIGHT * len(shown) + 26

    def text(x: float, y: float, size: int, fill: str, content: str, most_chars: int) -> str:
        printable = "".join(char if char.isprintable() else " " for char in clipped(content, most_chars))
        return f'<text x="{x:.0f}" y="{y}" font-size="{size}" fill="{fill}">{escape(printable)}</text>'

    shapes = [
        f'<rect width="{_CARD_WIDTH}" height="{height}" rx="12" fill="#181c24"/>',
        text(24, 38, 19, "#e7eaf0", "Seconds for a coding agent's session", 50),
        text(24, 62, 13, "#9aa4b2", _subject(run, found), 76),
        text(
            24, height - 18, 11, "#9aa4b2", f"benchtest {run.standard} · {outcome} · {run.started[:10]}", 88
        ),
    ]
    for place, (result, about, time_s) in enumerate(shown):
        y, length = _FIRST_ROW + _ROW_HEIGHT * place, _BAR_WIDTH * time_s / max(s for *_, s in shown)
        shapes += [
            text(24, y, 13, "#e7eaf0", result.server, 24),
            text(24, y + 17, 11, "#9aa4b2", ", ".join(filter(None, (result.build, about))), 88),
            f'<rect x="{_BAR_LEFT}" y="{y - 13}" width="{length:.1f}" height="16" rx="3" fill="#4f8ef0"/>',
            text(_BAR_LEFT + length + 8, y, 13, "#e7eaf0", seconds(time_s), 12),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_CARD_WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {_CARD_WIDTH} {height}" font-family="system-ui, sans-serif">\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _results(run: Run) -> tuple[list[Result], str]:
    """With the outcome of the session's verdict."""
    if claim := next(false_claims(run), None):  # as when a server kept a smaller context than it was given
        raise InputError(f"Run {run.id} cannot be posted: {claim}. Run it again without that server.")
    standings = standings_of(run)
    found = results(run, standings)
    if not any(result.time_s for result in found):
        raise InputError(
            f"Run {run.id} has no standard result to post. Make one with `benchtest run --standard`."
        )
    [session, *_] = (standing for standing in standings if standing.verdict.task == SESSION)
    outcome = outcome_of(session) if session.ranking.duels else "one server"
    return found, "different models" if have_other_models(found) else outcome
