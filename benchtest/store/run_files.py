"""Runs on disk.

A run is `runs/ID.json`. While it is under way, each finished cell is appended to `runs/ID.journal`,
which costs the same for the thousandth cell as for the first; the journal is folded into the file from
time to time and at the end. Reading merges the two, so a killed run has lost no finished cell.
A recording is one long cell, so there each call is appended too.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchtest.analysis.standing import concluded
from benchtest.codec import ShapeError, decode, encode
from benchtest.errors import BusyError, InputError, NotFoundError
from benchtest.files import parse_json, read_bytes, read_json, write_atomic
from benchtest.home import Home
from benchtest.records.figures import flags_of_calls, with_figures
from benchtest.records.run import FORMAT, Call, Cell, Run
from benchtest.store import unversioned

MAX_RUN_BYTES = 512 * 2**20
RUN_ID = re.compile(r"\w[\w.-]{0,127}")
# A file manager or a browser names a copy "ID copy" or "ID (1)".
_FILE_STEM = re.compile(r"[^./\0][^/\0]{0,199}")


def run_path(home: Home, run_id: str) -> Path:
    if not _FILE_STEM.fullmatch(run_id):
        raise NotFoundError(f'"{run_id}" is not a run id. `benchtest runs` lists them.')
    return home.runs / f"{run_id}.json"


def stored_path(home: Home, run_id: str) -> Path:
    """The file that holds a run, which for an unversioned one may have a row a line."""
    path = run_path(home, run_id)
    for found in (path, home.runs / f"{run_id.removesuffix('.jsonl')}.jsonl"):
        if os.path.isfile(found):  # noqa: PTH113 (a long name must not raise)
            return found
    raise NotFoundError(f'There is no run "{run_id}" in {home.runs}. `benchtest runs` lists them.')


def journal_path(home: Home, run_id: str) -> Path:
    return run_path(home, run_id).with_suffix(".journal")


def refuse_newer(data: object, source: object) -> None:
    if isinstance(data, dict) and isinstance(version := data.get("format"), int) and version > FORMAT:
        raise InputError(f"{source} has format {version}, from a newer benchtest. Upgrade to open it.")


def open_file(path: Path, journalled: Sequence[Cell] = (), concludes: bool = True) -> Run:
    """Its verdicts are decided afresh, so that they agree with its tables whichever version stored it.

    That is slow for a long run, so a caller that does it anyway, or reads no verdict, may go without.
    """
    if path.suffix == ".jsonl":
        return unversioned.from_lines(path)
    data = read_json(path, MAX_RUN_BYTES)
    if unversioned.is_unversioned(data):
        return unversioned.from_document(data, path)
    refuse_newer(data, path)
    try:
        run = decode(Run, data, strict=False)
    except ShapeError as error:
        raise InputError(f"{path} is damaged: {error}. Restore it from a backup, or delete it.") from None
    cells = tuple({cell.id: cell for cell in (*run.cells, *journalled)}.values())
    run = replace(run, label=_tidied(run.label))
    if run.method is not None:
        return run
    run = replace(run, cells=cells)
    return concluded(run) if concludes else run


def open_run(home: Home, run_id: str, concludes: bool = True) -> Run:
    """A run of the data folder, to be read."""
    path = stored_path(home, run_id)
    # In this order, a run that finishes or folds its journal between the reads loses nothing.
    is_active = active_run_id(home) == run_id
    journalled = _read_journal(journal_path(home, run_id))
    run = replace(open_file(path, journalled, concludes), id=run_id)
    if run.status == "running" and not is_active and active_run_id(home) != run_id:
        run = replace(run, status="interrupted")
    return run


def load_run(home: Home, run_id: str) -> Run:
    """A run of the data folder, to be changed, resumed, scored, replayed or shared."""
    run = _open_own(home, run_id)
    if not RUN_ID.fullmatch(run_id):
        raise InputError(
            f'"{run_id}" is named like a copy, so it can only be viewed, labelled and deleted. '
            f"Use the original, or rename {run_path(home, run_id)} with only letters, digits and . _ -"
        )
    return run


def _open_own(home: Home, run_id: str) -> Run:
    run = open_run(home, run_id)
    if run.method is not None:
        raise InputError(f"Run {run_id} was measured by another method and is read-only. Start a new run.")
    return run


def save_run(home: Home, run: Run) -> None:
    """Write the whole run, which then stands in for its journal."""
    write_atomic(run_path(home, run.id), _as_json(run))
    journal_path(home, run.id).unlink(missing_ok=True)


def _as_json(run: Run) -> Iterator[str]:
    """A cell to a line, and one at a time: encoding a long run whole would double benchtest's memory."""
    head = {key: value for key, value in encode(replace(run, cells=())).items() if key != "cells"}
    yield json.dumps(head, indent=1).removesuffix("\n}") + ',\n "cells": ['
    for number, cell in enumerate(run.cells):
        yield f"{',' if number else ''}\n  {json.dumps(encode(cell))}"
    yield "\n ]\n}\n"


def append_cell(home: Home, run_id: str, cell: Cell) -> None:
    _append(home, run_id, encode(cell))


def append_calls(home: Home, run_id: str, calls: Sequence[Call]) -> None:
    """To the cell that was appended last. Each replaces any earlier record of its index."""
    _append(home, run_id, encode(calls))


def _append(home: Home, run_id: str, record: object) -> None:
    with journal_path(home, run_id).open("ab") as journal:
        # The leading newline ends whatever half a line an earlier crash or a full disk left.
        journal.write(b"\n" + json.dumps(record).encode() + b"\n")
        journal.flush()
        os.fsync(journal.fileno())


def relabel(home: Home, run_id: str, label: str) -> str:
    """Gives the label as it is stored, which is empty for one of spaces."""
    require_inactive(home, run_id)
    save_run(home, run := replace(_open_own(home, run_id), label=_tidied(label)))
    return run.label


def _tidied(label: str) -> str:
    words = " ".join(label.split())
    return words if any(char.isprintable() for char in words.replace(" ", "")) else ""


def delete_run(home: Home, run_id: str) -> None:
    """Remove a run with its artifacts and logs. A damaged run can be deleted too."""
    path = stored_path(home, run_id)
    require_inactive(home, run_id)
    path.unlink()
    journal_path(home, run_id).unlink(missing_ok=True)
    for folder in (home.outputs, home.logs, home.harness_configs):
        shutil.rmtree(folder / run_id, ignore_errors=True)


def require_inactive(home: Home, run_id: str) -> None:
    if active_run_id(home) == run_id:
        raise BusyError(f"Run {run_id} is under way. Stop it or let it finish first.")


@contextlib.contextmanager
def exclusive(home: Home, holder: str) -> Iterator[None]:
    """Hold the data folder for a run, named by its id. The system lets go if this process dies."""
    home.runs.mkdir(parents=True, exist_ok=True)
    with (home.runs / ".lock").open("a+", encoding="utf-8") as lock:
        for _ in range(10):  # a reader holds the lock for an instant, to see whether it is free
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.02)
        else:
            raise BusyError(
                f"{home.root} is in use by {active_run_id(home) or 'another run'}. "
                "Two runs would slow each other: stop it, or let it finish."
            )
        lock.truncate(0)
        lock.write(holder)
        lock.flush()
        yield


def active_run_id(home: Home) -> str | None:
    """Who holds the data folder now, in this process or any other."""
    with contextlib.suppress(OSError), (home.runs / ".lock").open(encoding="utf-8") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return lock.read()
    return None


def _read_journal(path: Path) -> list[Cell]:
    try:
        lines = read_bytes(path, MAX_RUN_BYTES).split(b"\n")
    except NotFoundError:
        return []
    cells: list[tuple[Cell, dict[int, Call]]] = []
    for line in filter(None, lines):
        with contextlib.suppress(InputError, ShapeError):  # a write that was cut short
            if not isinstance(record := parse_json(line, str(path)), list):
                cells.append((decode(Cell, record, strict=False), {}))
            elif cells:
                calls = (decode(Call, each, strict=False) for each in record)
                cells[-1][1].update((call.index, call) for call in calls)
    return [_with_calls(cell, calls) if calls else cell for cell, calls in cells]


def _with_calls(cell: Cell, by_index: Mapping[int, Call]) -> Cell:
    calls = tuple(by_index[index] for index in sorted(by_index))
    wall_s = round(max(call.start_s + call.duration_s for call in calls), 6)
    cell = with_figures(replace(cell, calls=calls, wall_s=wall_s))
    return replace(cell, flags=(*cell.flags, *flags_of_calls(cell)))
