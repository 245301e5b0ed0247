"""Reads a suite file whole, telling the formats apart by their top-level keys."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from benchtest.codec import ShapeError
from benchtest.errors import InputError
from benchtest.files import ADDED_SUFFIXES, located, read_bytes, read_json
from benchtest.tasks.suites.formats import dataset, freshbench, homebench, native, rows, smokebench, yaml_file
from benchtest.tasks.suites.suite import Suite

_YAML = (".yaml", ".yml")
SUFFIXES = (".json", *_YAML, *rows.SUFFIXES)


def read_suite(path: Path) -> Suite:
    """Raises InputError, naming the file, the line, the question and the key."""
    if has_added_suffix(path):
        raise InputError(
            f"{path} ends in {path.suffix}, which an editor may have added. Rename it to {path.stem}."
        )
    if not (suffix := suffix_of(path)):
        raise InputError(
            f"{path} is a file, but not a suite: a suite's name ends in {', '.join(SUFFIXES)}. "
            "Export a workbook or a Parquet file as .csv or .jsonl. "
            "For a build task, save the prompt as prompt.md in a folder, and give the folder."
        )
    if suffix in rows.SUFFIXES:
        return dataset.read(read_bytes(path), str(path))
    if suffix in _YAML:
        with yaml_file.opened(path) as data:
            return _suite(data)
    with located(path):
        return _suite(read_json(path))


def suffix_of(path: Path) -> str:
    """Empty unless it is a suite's."""
    return next((suffix for suffix in SUFFIXES if path.name[1:].lower().endswith(suffix)), "")


def has_added_suffix(path: Path) -> bool:
    return path.suffix.lower() in ADDED_SUFFIXES and bool(suffix_of(Path(path.stem)))


def _suite(data: Any) -> Suite:
    keys = data.keys() if isinstance(data, dict) else ()
    if "schema_version" in keys:
        return freshbench.read(data)
    if "samples" in keys:
        return smokebench.read(data)
    if "tasks" in keys or isinstance(data, list):
        return homebench.read(data)
    if "format" in keys:
        return native.read(data)
    if "questions" in keys:
        # Both formats have `questions`, and their graders of the same name differ.
        raise ShapeError((), 'add "format": 1 for a benchtest suite, or "schema_version": "1" for FreshBench')
    raise ShapeError(
        (),
        'this is not a suite. One looks like {"format": 1, "questions": [...]}. A build task is a folder',
    )
