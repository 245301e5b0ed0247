"""`benchtest resume`."""

from __future__ import annotations

import argparse

from benchtest.cli.follow import follow
from benchtest.home import Home
from benchtest.orchestrator.bench import Bench


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN_ID")
    parser.add_argument("--failed", action="store_true", help="run just the failed and void cells again")
    parser.add_argument(
        "--cell", action="append", metavar="ID", help="run just this failed cell again (repeatable)"
    )


def run(args: argparse.Namespace, home: Home) -> int:
    bench = Bench(home)
    return follow(bench, lambda: bench.resume(args.run_id, args.failed, tuple(args.cell or ())), args.json)
