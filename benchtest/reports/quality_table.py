"""What a run's suites, or its repository tasks, say together, as tables."""

from __future__ import annotations

from collections.abc import Sequence

from benchtest import units
from benchtest.analysis.pass_rates import Score
from benchtest.analysis.quality import CategoryScore, ModelQuality, Quality
from benchtest.analysis.solved import Solved
from benchtest.reports.table import Column, Filled, Table, Value, table_of, words
from benchtest.text import listed


def quality_tables(quality: Quality) -> list[Table]:
    names, picks = {model.contestant: model.name for model in quality.models}, quality.recommendations
    scores = [
        words("Category", ("Overall", *quality.categories, "Not graded", "Asked again")),
        *map(_model, quality.models),
    ]
    advice = [
        words("Purpose", (pick.label for pick in picks)),
        words(
            "Choice",
            ("tie: " * (len(p.leaders) > 1) + listed([names[who] for who in p.leaders]) for p in picks),
            "name",
        ),
        words("Why", (pick.reason for pick in picks), "prose"),
    ]
    tables = [
        table_of("Quality by category", scores, "Questions right out of those graded, with 95% intervals."),
        table_of(
            "Question by question", [words("Comparison", (p.summary for p in quality.comparisons), "prose")]
        ),
        table_of("Recommendations", advice),
    ]
    return [table for table in tables if table.rows]


def solved_tables(rows: Sequence[Solved]) -> list[Table]:
    columns = [
        words("Contestant", (row.name for row in rows), "name"),
        (Column("Solved", look="number"), [_score(row.score) for row in rows]),
        words("Mean works", (units.percent(row.works) for row in rows), "number"),
    ]
    note = "Tasks with full marks, out of those that every contestant was scored on, with 95% intervals."
    return [table_of("Repository tasks together", columns, note)] if rows else []


def _model(model: ModelQuality) -> Filled:
    tallies: list[Value] = [{"text": str(count)} for count in (model.ungraded, model.retries)]
    return Column(model.name, look="number"), [
        _score(model.overall),
        *map(_category, model.categories),
        *tallies,
    ]


def _category(entry: CategoryScore) -> Value:
    value = _score(entry.score)
    if entry.judge_score is not None:
        value["aside"] = (
            f"{value.get('aside', '')} judge {units.percent(entry.judge_score)} over {entry.judged}".strip()
        )
    return value


def _score(score: Score | None) -> Value:
    if score is None:
        return {"text": units.UNKNOWN}
    aside = f"({units.percent(score.share)}; {score.low:.0%}–{score.high:.0%})"
    return {"text": f"{units.count(score.passed)}/{score.total:,}", "aside": aside, "sort": score.share}
