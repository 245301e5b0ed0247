"""The cross-machine view: frozen and contributed datasets, each on its own, in order of chip and RAM."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest.analysis.standing import standings_of
from benchtest.errors import InputError, NotFoundError
from benchtest.home import Home, bundled, checkout
from benchtest.machine.facts import Machine
from benchtest.records.machines import machine_class, processors, ram_gib, served_elsewhere
from benchtest.records.run import Run, Verdict
from benchtest.reports.sections import Section, sections_of
from benchtest.reports.table import Table
from benchtest.sharing.board_table import board_table
from benchtest.sharing.manifest import COMMUNITY, Manifest
from benchtest.sharing.ranks import Sample, boards, samples_of
from benchtest.sharing.validate import check_dataset, read_manifest, visible
from benchtest.text import grouped


@dataclass(frozen=True)
class DatasetRun:
    id: str
    label: str
    started: str
    verdicts: tuple[Verdict, ...]
    """Decided afresh from the cells."""
    sections: list[Section]
    cautions: tuple[str, ...]
    """To be shown with the figures, such as that an endpoint ran on another machine."""


@dataclass(frozen=True)
class Dataset:
    source: str
    """`results` or `community-results`."""
    name: str
    machine_class: str | None
    """Such as "Apple M4 Max, 64 GiB". Datasets of one class are neighbours, and are never averaged."""
    manifest: Manifest | None
    runs: tuple[DatasetRun, ...]
    problems: tuple[str, ...]
    """A dataset that does not validate shows these, and no figures."""
    is_in_data_folder: bool
    """Its runs can be withdrawn."""


def list_datasets(home: Home) -> tuple[Dataset, ...]:
    datasets = (_dataset(home, source, folder) for (source, _), folder in _folders(home).items())
    return tuple(sorted(datasets, key=_order))


def open_dataset_run(home: Home, source: str, name: str, run_id: str) -> Run:
    """The names are looked up, never joined into a path. The run names no artifacts or logs."""
    if (folder := _folders(home).get((source, name))) is None:
        raise NotFoundError(f'There is no dataset "{source}/{name}".')
    checked = check_dataset(folder)
    if checked.problems:
        raise InputError(f"{source}/{name} does not validate: {checked.problems[0]}")
    if (run := next((run for run in checked.runs if run.id == run_id), None)) is None:
        raise NotFoundError(f'{source}/{name} has no run "{run_id}".')
    return run


def community_samples(home: Home, machine: Machine) -> Iterator[Sample]:
    """Of the standard runs on such a machine. Only their datasets are read past the manifest."""
    for folder in _folders(home).values():
        with contextlib.suppress(InputError, OSError):
            theirs = (manifest := read_manifest(folder)).machine
            if (processors(theirs), ram_gib(theirs)) == (processors(machine), ram_gib(machine)):
                for run in check_dataset(folder, with_verdicts=False).runs:
                    yield from samples_of(run, manifest.contributor)


def against_others(home: Home, run: Run) -> list[Table]:
    """The public tables in which a standard run belongs, with its own rows added."""
    own = [replace(sample, is_own=True) for sample in samples_of(run, "")]
    others = (sample for sample in community_samples(home, run.machine) if sample.run_id != run.id)
    by_choice = grouped((*own, *others), lambda sample: sample.choice)
    return [
        replace(table := board_table(board), title=f"Your machine against others like it: {table.title}")
        for choice in dict.fromkeys(sample.choice for sample in own)
        for board in boards(by_choice[choice])
        if {row.samples[0].is_own for row in board.rows} == {True, False}
    ]


def own_dataset(home: Home, name: str) -> Path:
    folder = _folders(home).get((COMMUNITY, name))
    if folder is None or folder.parent != home.root / COMMUNITY:
        raise NotFoundError(f'The data folder has no dataset "{name}". Share a run first.')
    return folder


def _folders(home: Home) -> dict[tuple[str, str], Path]:
    """Where the checkout and the data folder have the same name, the user's own copy is the newer."""
    roots = [bundled("results"), *(base / COMMUNITY for base in (checkout(), home.root) if base)]
    return {
        (root.name, folder.name): folder
        for root in roots
        if root.is_dir()
        for folder in visible(root)
        if folder.is_dir()
    }


def _dataset(home: Home, source: str, folder: Path) -> Dataset:
    checked = check_dataset(folder)
    runs = (
        DatasetRun(r.id, r.label, r.started, r.verdicts, sections_of(r, standings_of(r)), served_elsewhere(r))
        for r in checked.runs
    )
    described = machine_class(checked.manifest.machine) if checked.manifest else None
    is_own = folder.parent == home.root / COMMUNITY
    return Dataset(source, folder.name, described, checked.manifest, tuple(runs), checked.problems, is_own)


def _order(dataset: Dataset) -> tuple[bool, str, int, str]:
    if dataset.manifest is None:
        return True, "", 0, dataset.name
    machine = dataset.manifest.machine
    return bool(dataset.problems), (machine.chip or "").casefold(), ram_gib(machine) or 0, dataset.name
