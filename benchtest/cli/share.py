"""`benchtest share RUN_ID...`: prepare runs for a pull request."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchtest.cli.output import agrees, answer, say
from benchtest.home import Home
from benchtest.sharing.manifest import README_NAME
from benchtest.sharing.own_folder import ANONYMOUS, withdraw
from benchtest.sharing.pull_request import open_pull_request, require_repository
from benchtest.sharing.share import SharedFolder, draft, share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_ids", nargs="+", metavar="RUN_ID", help="runs from one machine")
    parser.add_argument("--user", default=ANONYMOUS, metavar="NAME", help="your GitHub user name")
    parser.add_argument("--description", metavar="TEXT", help="what readers should know")
    parser.add_argument(
        "--alone", action="store_true", help="drop the runs and the description of earlier shares"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="print every file, and write none")
    instead.add_argument("--withdraw", action="store_true", help="take the runs out of their shared folder")
    instead.add_argument(
        "--pull-request",
        nargs="?",
        const="",
        metavar="OWNER/REPO",
        help="show the folder, ask, and open the pull request with gh (default: this checkout's origin)",
    )


def run(args: argparse.Namespace, home: Home) -> int:
    wanted = (args.run_ids, args.user, args.description, args.alone)
    if args.withdraw:
        steps = withdraw(home, args.run_ids)
        answer(args, {"steps": steps}, steps)
    elif args.dry_run:
        made = draft(home, *wanted)
        say(made.summary)
        answer(args, made, (f"==> {made.folder / name}\n{text}" for name, text in made.files.items()))
    elif args.pull_request is None:
        shared = share(home, *wanted)
        answer(args, shared, _lines(shared))
    else:
        repository = require_repository(args.pull_request)
        shared = _offered(home, share(home, *wanted), repository)
        answer(args, shared, [f"Opened {shared.pull_request}"] if shared.pull_request else _lines(shared))
    return 0


def _offered(home: Home, shared: SharedFolder, repository: str) -> SharedFolder:
    folder = Path(shared.folder)
    say((folder / README_NAME).read_text(encoding="utf-8"))
    say(shared.summary)
    say(f"{folder} holds {', '.join(shared.files)}. Read them first: they will be public.")
    if not agrees(f"Fork {repository}, and open a pull request with these files?"):
        return shared
    return replace(shared, pull_request=open_pull_request(home, folder, repository))


def _lines(shared: SharedFolder) -> Iterator[str]:
    yield shared.summary
    if shared.earlier:
        yield "Add --alone to leave out the earlier runs."
    yield f"Wrote {shared.folder}, without:"
    yield from (f"  - {removed}" for removed in shared.removed)
    yield "\nNothing has been sent. To open the pull request:"
    yield from (f"  {number}. {step}" for number, step in enumerate(shared.steps, 1))
    if shared.repository:
        yield "Or add --pull-request to this command, and gh does those steps."
