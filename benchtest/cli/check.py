"""`benchtest check`: score one artifact, or a saved run's artifacts again."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.cli.main import EXIT_FAILED
from benchtest.cli.output import answer, say, table
from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.grading.works import Scores
from benchtest.home import Home
from benchtest.records.details import HarnessDetail
from benchtest.records.flags import FLAGS
from benchtest.records.plan import Settings
from benchtest.records.run import Cell, Check, Qa, Works
from benchtest.tasks.repository.task import RepositoryTask
from benchtest.tools.recheck import recheck, scorable_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="the artifact to score, or for a repository task a diff",
    )
    parser.add_argument("--task", metavar="ID_OR_PATH", help="the task that FILE answers")
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of the task's inputs (default: 1)")
    parser.add_argument("--screenshot", type=Path, metavar="PNG", help="save a picture of the page here")
    parser.add_argument(
        "--run", metavar="RUN_ID", help="score this run's saved artifacts and answers, and update the run"
    )
    parser.add_argument(
        "--cell", action="append", metavar="ID", help="with --run: only this cell (repeatable)"
    )


def run(args: argparse.Namespace, home: Home) -> int:
    if args.run and not (args.file or args.task or args.screenshot) and args.seed is None:
        return _check_run(args, home)
    if args.file and args.task and not (args.run or args.cell):
        return _check_file(args, home)
    raise InputError("Give either FILE --task ID, or --run RUN_ID, which brings its own tasks and seed.")


def _check_file(args: argparse.Namespace, home: Home) -> int:
    task = scorable_task(home, args.task, Settings.seed if args.seed is None else args.seed)
    if isinstance(task, RepositoryTask):
        return _check_diff(args, home, task)
    if args.file.exists() and not args.file.is_file():
        raise InputError(f"{args.file} is not a file. Name the artifact, such as {task.job.artifact_name}.")
    if args.screenshot and (args.screenshot.suffix != ".png" or not args.screenshot.parent.is_dir()):
        raise InputError(f"--screenshot {args.screenshot}: name a .png file in a folder that exists.")
    found = task.score(args.file, load_config(home), home.work, args.screenshot, Cancel())
    answer(args, found, _score_lines(found))
    return _status(found.qa, found.works)


def _check_diff(args: argparse.Namespace, home: Home, task: RepositoryTask) -> int:
    found = task.score(args.file, home, Cancel())
    lines = [f"Works: {_score(found.works, None)}", *_check_lines(found.works.checks)]
    lines += [f"Undone before the tests ran: {change}" for change in found.set_aside]
    answer(args, found, [*lines, *(FLAGS[flag].cause for flag in found.flags)])
    return _status(None, found.works)


def _check_run(args: argparse.Namespace, home: Home) -> int:
    saved, cells = recheck(home, args.run, args.cell or (), progress=say)
    scores = table(("cell", "task", "framework", "harness", "works"), map(_row, cells))
    answer(args, saved, [scores, *(f"{verdict.task}: {verdict.reason}" for verdict in saved.verdicts)])
    return max((_status(cell.qa, cell.works) for cell in cells if cell.artifact), default=0)


def _row(cell: Cell) -> tuple[str, ...]:
    reason = cell.detail.not_checked if isinstance(cell.detail, HarnessDetail) else None
    return cell.id, cell.task, cell.framework, cell.harness, _score(cell.works, reason)


def _score(works: Works | None, not_checked: str | None) -> str:
    return f"{works.passed}/{works.total}" if works else f"not checked. {not_checked or ''}"


def _score_lines(found: Scores) -> Iterator[str]:
    assert found.qa
    yield f"QA: {found.qa.score}/100"
    yield from _check_lines(found.qa.checks)
    yield f"Works: {_score(found.works, found.not_checked)}"
    yield from _check_lines(found.works.checks if found.works else ())
    yield from (f"Console: {error}" for error in found.console_errors)


def _check_lines(checks: tuple[Check, ...]) -> Iterator[str]:
    for check in checks:
        points = f" ({check.points}/{check.max_points})" if check.max_points else ""
        reason = f": {' '.join(check.reason.split())}" if check.reason else ""
        yield f"  {'pass' if check.passed else 'FAIL'}  {check.name}{points}{reason}"


def _status(qa: Qa | None, works: Works | None) -> int:
    checks = (*(qa.checks if qa else ()), *(works.checks if works else ()))
    return 0 if all(check.passed for check in checks) else EXIT_FAILED
