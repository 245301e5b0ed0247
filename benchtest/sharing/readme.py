"""A dataset's README."""

from collections.abc import Sequence

from benchtest.analysis.standing import standings_of
from benchtest.records.machines import describe, machine_class, served_elsewhere
from benchtest.records.run import Run
from benchtest.reports import sections
from benchtest.reports.answers import answers
from benchtest.reports.markdown_report import (
    answer_blocks,
    bullets,
    escaped,
    escaped_line,
    section_blocks,
    table_blocks,
)
from benchtest.reports.standard import standard_tables
from benchtest.sharing.manifest import Manifest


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
    blocks = [
        f"# {escaped(machine_class(manifest.machine))}",
        escaped_line(manifest.description),
        bullets(about),
    ]
    standings = {run.id: standings_of(run) for run in runs}
    shown = {run.id: sections.sections_of(run, standings[run.id]) for run in runs}
    for run in runs:
        name = escaped(run.id)
        blocks += [f"## {escaped(sections.title(run))}", f"[{name}.json]({run.id}.json)"]
        blocks += [f"> {escaped_line(caution)}" for caution in served_elsewhere(run)]
        blocks += [b for table in standard_tables(run, standings[run.id]) for b in table_blocks(table, "###")]
        blocks += answer_blocks(answers(run, standings[run.id]), "###")
        blocks += section_blocks(shown[run.id], "###")
    blocks += ["## Terms", bullets(sections.glossary([s for own in shown.values() for s in own]))]
    blocks.append("`benchtest validate` on this folder recomputes the figures from the recorded calls.")
    return "\n\n".join(filter(None, blocks)) + "\n"
