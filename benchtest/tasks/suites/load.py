"""Finds a suite by its built-in id, its name in the data folder, or its path."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from benchtest.files import refuse_misnamed
from benchtest.home import Home
from benchtest.records.plan import Settings
from benchtest.tasks.base import Task, TaskSource, fingerprint
from benchtest.tasks.folder import PROMPT_FILE
from benchtest.tasks.suites.builtin.catalog import BUILT_IN, generate
from benchtest.tasks.suites.formats import rows
from benchtest.tasks.suites.formats.common import MAX_QUESTIONS
from benchtest.tasks.suites.formats.reader import has_added_suffix, read_suite, suffix_of
from benchtest.tasks.suites.suite import Suite
from benchtest.tasks.suites.task import SuiteTask


def load_suite(ref: str, source: TaskSource) -> Task | None:
    """None if `ref` names no suite. Raises InputError for a suite file that cannot be used."""
    if ref in BUILT_IN:
        return SuiteTask(ref, generate(ref, source.settings.seed), private=False)
    for suite_id, path in own_suites(source.home).items():
        if ref in (suite_id, path.name) or (ref == path.stem and has_added_suffix(path)):
            return SuiteTask(suite_id, _sampled(read_suite(path), source.settings), private=True)
    path = Path(os.path.expanduser(ref))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if "\0" in ref:
        return None
    if os.path.isdir(path):  # noqa: PTH112
        refuse_misnamed(path / PROMPT_FILE)
        return None
    if not suffix_of(path) and not (path.suffix and os.path.isfile(path)):  # noqa: PTH113
        return None
    suite = _sampled(read_suite(path), source.settings)
    return SuiteTask(path.name if stem_of(path) in BUILT_IN else stem_of(path), suite, private=True)


def suite_ids(home: Home) -> tuple[str, ...]:
    return *BUILT_IN, *own_suites(home)


def own_suites(home: Home) -> dict[str, Path]:
    """By the file's name without its suffix, or with it where that alone would not do."""
    files = sorted(home.suites.glob("[!.]*"))
    paths = [path for path in files if suffix_of(path)]
    uses = Counter([*BUILT_IN, *map(stem_of, paths)])
    # A suite keeps its name beside the sheet that it was made from.
    written = Counter([*BUILT_IN, *(stem_of(path) for path in paths if suffix_of(path) not in rows.SUFFIXES)])
    # Listed too, so that loading it says what is wrong with its name.
    hidden = {Path(path.stem).stem: path for path in files if has_added_suffix(path)}
    return {name: path for name, path in hidden.items() if name not in uses} | {
        stem_of(path)
        if (uses if suffix_of(path) in rows.SUFFIXES else written)[stem_of(path)] == 1
        else path.name: path
        for path in paths
    }


def stem_of(path: Path) -> str:
    return path.name[: -len(suffix_of(path))]


def _sampled(suite: Suite, settings: Settings) -> Suite:
    """Drawn by hash, so that every Python draws alike, and a larger sample holds the smaller ones."""
    size, total = min(settings.sample or MAX_QUESTIONS, MAX_QUESTIONS), len(suite.questions)
    if total <= size:
        return suite
    drawn = set(
        sorted((q.id for q in suite.questions), key=lambda id_: fingerprint([settings.seed, id_]))[:size]
    )
    words = f"A sample of {size:,} of its {total:,} questions, drawn with seed {settings.seed}."
    unasked = (
        f"{words} That is the most for one suite. Choose a size with --sample, or Sample in the dashboard."
    )
    return replace(
        suite,
        description=f"{suite.description} {words}".strip(),
        questions=tuple(question for question in suite.questions if question.id in drawn),
        warnings=suite.warnings if size == settings.sample else (*suite.warnings, unasked),
    )
