"""`benchtest new-task`."""

import argparse
from pathlib import Path

from benchtest.cli.main import EXIT_FAILED
from benchtest.cli.output import answer, say, table
from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.tasks.repository.project import MAX_TIMEOUT_S
from benchtest.tools.new_task import Wanted, cut_tasks

MAX_COUNT = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("repository", type=Path, metavar="REPO", help="a git repository, which is only read")
    add("--test", required=True, metavar="COMMAND", help="the shell command that runs its tests")
    add("--count", type=int, default=5, metavar="N", help="how many tasks to make (default: %(default)s)")
    add("--name", help="they are called NAME-1, NAME-2 and so on (default: the repository's folder)")
    add(
        "--borrow",
        action="append",
        default=[],
        metavar="PATH",
        help="an ignored file or folder that the tests need, besides a venv or node_modules (repeatable)",
    )
    add(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="for the first run of the tests (default: %(default)s)",
    )
    add("--allow-unconfined", action="store_true", help="run the tests even where no sandbox works")


def run(args: argparse.Namespace, home: Home) -> int:
    if not args.test.strip():
        raise InputError('--test is empty. Give the command that runs the tests, such as "pytest".')
    if not (0 < args.count <= MAX_COUNT and 0 < args.timeout <= MAX_TIMEOUT_S):
        raise InputError(f"Give a --count from 1 to {MAX_COUNT}, and a --timeout of up to {MAX_TIMEOUT_S}.")
    consent = args.allow_unconfined or load_config(home).allow_unconfined
    wanted = Wanted(
        args.repository, args.test, args.count, args.name, tuple(args.borrow), args.timeout, consent
    )
    made = cut_tasks(home, wanted, say)
    if len(made) < args.count:
        say(
            f"Only {len(made)} of {args.count} tasks could be proved. A task needs a small commit that "
            "changed both code and tests, or a Python function that the tests call."
        )
    rows = ((t.id, str(t.should_pass or "exit status"), str(t.must_pass), t.description) for t in made)
    lines = [
        table(("task", "should pass", "must still pass", "change"), rows),
        f"Read each prompt.md in {home.tasks}, and add what the model could not know.",
    ]
    answer(args, {"tasks": made}, lines if made else [])
    return 0 if len(made) == args.count else EXIT_FAILED
