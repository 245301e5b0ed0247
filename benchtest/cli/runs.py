"""`benchtest runs`: list, search, label and delete past runs."""

import argparse
import sys
from collections.abc import Sequence

from benchtest.cli.output import agrees, answer, say, table
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.store import run_files
from benchtest.store.history import RunSummary, list_runs
from benchtest.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="list only the runs with every word in their id, date, status, label, frameworks, models, "
        "harnesses or tasks",
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--label", nargs=2, metavar=("RUN_ID", "TEXT"), help="name a run")
    action.add_argument(
        "--delete", nargs="+", metavar="RUN_ID", help="delete runs with their artifacts and logs"
    )
    parser.add_argument("--yes", action="store_true", help="delete without asking")


def run(args: argparse.Namespace, home: Home) -> int:
    if args.words and (args.label or args.delete):
        raise InputError(
            f'"{args.words[0]}" is one argument too many. Put a label of several words in quotes.'
        )
    if args.label:
        run_id, label = args.label
        run_files.relabel(home, run_id, label)
        answer(args, {"id": run_id, "label": label}, [f'Labelled {run_id} "{label}".'])
    elif args.delete:
        deleted = _delete(home, list(dict.fromkeys(args.delete)), args.yes)
        answer(args, {"deleted": deleted}, [f"Deleted {', '.join(deleted) or 'nothing'}."])
    else:
        found = [summary for summary in list_runs(home) if summary.matches(args.words)]
        for summary in found:
            if summary.error:
                say(summary.error)
        empty = (
            "No run matches." if args.words else "No runs yet. `benchtest run` or the dashboard starts one."
        )
        answer(args, found, [_table(found) if found else empty])
    return 0


def _delete(home: Home, run_ids: list[str], is_confirmed: bool) -> list[str]:
    for run_id in run_ids:  # so that a mistyped id deletes none of them
        run_files.stored_path(home, run_id)
        run_files.require_inactive(home, run_id)
    if not is_confirmed:
        if not sys.stdin.isatty():
            raise InputError("Deleting cannot be undone, and there is no terminal to ask on. Add --yes.")
        if not agrees(f"Delete {', '.join(run_ids)}, with all artifacts and logs? This cannot be undone."):
            return []
    for run_id in run_ids:
        run_files.delete_run(home, run_id)
    return run_ids


def _table(summaries: Sequence[RunSummary]) -> str:
    header = ("Run", "Started (UTC)", "Status", "Cells", "Frameworks", "Harnesses", "Tasks", "Label")
    return table(header, map(_row, summaries))


def _row(summary: RunSummary) -> tuple[str, ...]:
    cells = str(summary.cells)
    if summary.cells < summary.planned_cells:
        cells += f"/{summary.planned_cells}"
    if summary.failed_cells:
        cells += f" ({summary.failed_cells} failed)"
    return (
        summary.id,
        summary.started[:16].replace("T", " "),
        summary.status,
        "" if summary.error else cells,
        *(listed(names, most=3) for names in (summary.frameworks, summary.harnesses, summary.tasks)),
        summary.label,
    )
