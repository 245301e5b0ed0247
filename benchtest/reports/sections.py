"""What is shown of a run, for the page, the terminal and the reports alike."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchtest import units
from benchtest.analysis.groups import sound_cells
from benchtest.analysis.names import harness_name
from benchtest.analysis.quality import quality
from benchtest.analysis.solved import solved
from benchtest.analysis.standing import Standing
from benchtest.records.flags import FLAGS
from benchtest.records.machines import describe, served_elsewhere
from benchtest.records.run import Cell, Run, Verdict
from benchtest.reports.charts import Chart, Colours, charts
from benchtest.reports.findings import every_finding_table, findings_table
from benchtest.reports.intervals import effect_charts, narrowing_charts
from benchtest.reports.quality_table import quality_tables, solved_tables
from benchtest.reports.results import breakdown_table, cell_table, standing_table
from benchtest.reports.table import Table, table_of, words
from benchtest.text import grouped, listed

_COLOURS = 8
_SIGNS = (
    ("±", "Half the range of the repeats, beside their median. A score is their mean."),
    (units.UNKNOWN, "Not measured."),
)


@dataclass(frozen=True)
class Section:
    """One standing."""

    verdict: Verdict
    outcome: str
    tables: Sequence[Table]
    """The results and the findings hold every figure of the verdict's sentence."""
    charts: Sequence[Chart]
    effects: Sequence[str] = ()
    """A sentence for each thing that the run varies, on speed and then on the score."""
    effect_charts: Sequence[Chart] = ()


def sections_of(run: Run, standings: Sequence[Standing]) -> list[Section]:
    colour_of = colours(run)
    return [_section(standing, colour_of) for standing in standings]


def _section(standing: Standing, colour_of: Colours) -> Section:
    tables = [standing_table(standing, colour_of), findings_table(standing, colour_of)]
    for breakdown in standing.kind.breakdowns:
        sets = [sound_cells(breakdown, entry) for entry in standing.ranking.entries]
        tables.append(breakdown_table(standing.kind, breakdown, sets))
    drawn = [*narrowing_charts(standing), *charts(standing, colour_of)]
    verdict, effects = standing.verdict, [effect.text for effect in standing.effects]
    return Section(
        verdict, outcome_of(standing), [t for t in tables if t.rows], drawn, effects, effect_charts(standing)
    )


def so_far(standing: Standing) -> Section:
    """What is shown while the run goes on."""
    return Section(standing.verdict, outcome_of(standing), (), narrowing_charts(standing))


def outcome_of(standing: Standing) -> str:
    if standing.conclusion:
        return standing.conclusion.outcome
    verdict = standing.verdict
    if len(verdict.leaders) == 1:
        return "confirmed" if verdict.confirmed else "unconfirmed"
    return "confirmed tie" if verdict.tied else "too close to call" if verdict.leaders else "no winner"


def colours(run: Run) -> Colours:
    """A framework with its model has one colour throughout a run."""
    servers = {pair: n for n, pair in enumerate(sorted({(cell.framework, cell.model) for cell in run.cells}))}
    return lambda who: f"c{servers[who.framework, who.model] % _COLOURS}"


def suite_tables(standings: Sequence[Standing]) -> list[Table]:
    of_suites = quality_tables(found) if (found := quality(standings)) else []
    return [*of_suites, *solved_tables(solved(standings))]


def title(run: Run) -> str:
    return run.label or f"Run {run.id}"


def facts(run: Run) -> list[tuple[str, str]]:
    done = len({cell.slot for cell in run.cells})
    progress = f"{done}" if done >= run.planned_cells else f"{done} of {run.planned_cells}"
    found = [("Run", run.id), ("Started", run.started.replace("T", " ").replace("+00:00", " UTC"))]
    if run.method is not None:
        return [*found, ("Cells", progress)]
    return [
        *found,
        ("Machine", describe(run.machine)),
        ("Cells", f"{progress}, {run.status}"),
        ("benchtest", run.benchtest),
    ]


def cautions(run: Run) -> list[str]:
    return list(filter(None, (run.method, run.error, unsettled(run), *served_elsewhere(run), *run.warnings)))


def unsettled(run: Run) -> str | None:
    """Set for a run with automatic repeats that has ended, and that more rounds could take further."""
    tasks = list(dict.fromkeys(verdict.task for verdict in run.verdicts if verdict.rounds_left))
    if run.status != "done" or not tasks:
        return None
    if run.budget_left_s:  # its failed cells were run again, or it was scored again
        return f"More rounds are needed to settle {listed(tasks)}."
    return f"The budget ended before {listed(tasks)} {'was' if len(tasks) == 1 else 'were'} settled."


def glossary(sections: Sequence[Section]) -> list[tuple[str, str]]:
    columns = (column for section in sections for table in section.tables for column in table.columns)
    return [*dict.fromkeys((column.label, column.help) for column in columns if column.help), *_SIGNS]


def record_tables(run: Run, standings: Sequence[Standing]) -> Iterator[Table]:
    """The detail behind the results."""
    slugs = {slug for cell in run.cells for slug in cell.flags}
    slugs.update(slug for s in standings for entry in s.ranking.entries for slug in s.flags(entry))
    if flags := [flag for slug, flag in FLAGS.items() if slug in slugs]:
        causes, steps = [flag.cause for flag in flags], [flag.next_step for flag in flags]
        columns = (
            words("Flag", (f.label for f in flags)),
            words("Cause", causes, "prose"),
            words("Next step", steps, "prose"),
        )
        yield table_of("Flags", columns)
    if any(cell.findings for cell in run.cells):
        yield every_finding_table(run.cells)
    if run.cells:
        yield _recipes(run.cells)
        yield cell_table(run.cells)


def _recipes(cells: Sequence[Cell]) -> Table:
    def described(own: Sequence[Cell]) -> dict[str, str | None]:
        known = max(own, key=lambda cell: cell.status == "done")
        recipe = known.recipe
        kept = [rate for c in own if (rate := c.recipe.acceptance_rate) is not None]
        agents = {f"{harness_name(c.harness)} {v}" for c in own if (v := c.recipe.harness_version)}
        return {
            "Framework": known.framework,
            "Version": recipe.framework_version,
            "Options": ", ".join(
                recipe.setting(name) + " (lossy)" * (name in recipe.lossy)
                for name in dict.fromkeys((*recipe.options, *recipe.lossy))
            ),
            "Runs on": ", ".join(f"{key.replace('_', ' ')} {text}" for key, text in recipe.reported.items()),
            "Model": known.model,
            "Quantisation": recipe.quantisation,
            "Weights": units.size(recipe.weights_bytes),
            "Context": units.count(recipe.ctx_tokens),
            "Output cap": units.count(recipe.max_tokens),
            "Thinking": ((recipe.thinking_level or "on") if recipe.thinking else "off")
            if recipe.max_tokens
            else None,
            "Draft": recipe.draft_model,
            "Drafts kept": units.percent(statistics.median(kept)) if kept else None,
            "Load": units.duration(recipe.load_s),
            "Harnesses": ", ".join(sorted(agents)),
            "Notes": " ".join(dict.fromkeys(note for cell in own for note in cell.recipe.notes)),
        }

    rows = [described(own) for own in grouped(cells, lambda cell: (cell.framework, cell.model)).values()]
    looks = {"Model": "name", "Options": "prose", "Runs on": "prose", "Notes": "prose"}
    return table_of("Recipes", (words(k, (row[k] for row in rows), looks.get(k, "")) for k in rows[0]))
