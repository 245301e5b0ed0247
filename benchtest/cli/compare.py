"""`benchtest compare A B`: what improved or regressed."""

import argparse
from dataclasses import replace

from benchtest.analysis.compare import Comparison, compare
from benchtest.cli.main import EXIT_BAD_INPUT, EXIT_FAILED
from benchtest.cli.output import print_json, say, show, show_table
from benchtest.home import Home
from benchtest.reports.results import changes_table
from benchtest.store.history import open_named
from benchtest.tasks.rescoring import for_comparing
from benchtest.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="A", help="the earlier run: its id, or the path of its file")
    parser.add_argument("candidate", metavar="B", help="the later run")


def run(args: argparse.Namespace, home: Home) -> int:
    baseline, candidate = (open_named(home, name) for name in (args.baseline, args.candidate))
    comparison = compare(for_comparing(home, baseline), for_comparing(home, candidate))
    if args.json:
        print_json(comparison)
    elif comparison.changes:
        _print(comparison)
    if not comparison.changes:
        say(f"benchtest: {comparison.summary} {comparison.advice}")
        return EXIT_BAD_INPUT
    return EXIT_FAILED if comparison.regressed else 0


def _print(comparison: Comparison) -> None:
    # The worst news last, so that it is still on the screen after a long table.
    table = changes_table(comparison.changes)
    show_table(replace(table, rows=table.rows[::-1]))
    show(f"\n{comparison.summary}\n{comparison.tally} {comparison.advice or ''}".rstrip())
    for name, lone in (
        (comparison.baseline_name, comparison.only_baseline),
        (comparison.candidate_name, comparison.only_candidate),
    ):
        if lone:
            show(f"Only in {name}: {listed(lone)}.")
    for note in comparison.notes:
        show(note)
    if comparison.needs_scoring:
        show(
            " and ".join(
                f"`benchtest check --run {name}`" for name in (comparison.baseline, comparison.candidate)
            )
            + " do that."
        )
