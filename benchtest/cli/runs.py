"""`benchtest runs`: list, search, label and delete past runs."""

import argparse
import sys
from collections.abc import Sequence

from benchtest.cli.main import EXIT_FAILED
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
        "--delete",
        nargs="+",
        metavar="RUN_ID",
        help="delete runs with their artifacts, logs and shared copies",
    )
    parser.add_argument("--yes", action="store_true", help="delete without asking")


def run(args: argparse.Namespace, home: Home) -> int:
    if args.words and (args.label or args.delete):
        raise InputError(
            f'"{args.words[0]}" is one argument too many. Put a label of several words in quotes.'
        )
    if args.label:
        run_id, label = args.label[0], run_files.relabel(home, *args.label)
        said = f'Labelled {run_id} "{label}".' if label else f"Run {run_id} now has no label."
        answer(args, {"id": run_id, "label": label}, [said])
    elif args.delete:
        return _delete(args, home)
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


def _delete(args: argparse.Namespace, home: Home) -> int:
    from benchtest.sharing.own_folder import delete_runs  # which brings in the reports

    run_ids = list(dict.fromkeys(args.delete))
    for run_id in run_ids:  # so that a mistyped id deletes none of them
        try:
            run_files.stored_path(home, run_id)
            run_files.require_inactive(home, run_id)
        except InputError as error:
            raise type(error)(f"{error} Nothing was deleted.") from None
    if not (args.yes or sys.stdin.isatty()):
        raise InputError("Deleting cannot be undone, and there is no terminal to ask on. Add --yes.")
    question = f"Delete {', '.join(run_ids)}, with artifacts, logs and shared copies? This cannot be undone."
    done = delete_runs(home, run_ids if args.yes or agrees(question) else [])
    for problem in done.problems:
        say(problem)
    answer(args, done, [f"Deleted {', '.join(done.deleted) or 'nothing'}.", *done.notes])
    return EXIT_FAILED if done.problems else 0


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
