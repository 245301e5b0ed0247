"""`benchtest starter`."""

import argparse

from benchtest.cancel import Cancel
from benchtest.cli.output import answer, say
from benchtest.home import Home
from benchtest.tools import starter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say what would be downloaded, and stop")


def run(args: argparse.Namespace, home: Home) -> int:
    offer = starter.offer()
    if args.dry_run:
        answer(args, offer, [offer.problem or offer.summary])
        return 0
    say(offer.summary)
    model = starter.install(home, say, Cancel())
    next_step = "Next, click Run Benchmark in the dashboard, or: benchtest run --model starter"
    answer(args, {"framework": "mlxlm", "model": model.id, "path": model.path}, [next_step])
    return 0
