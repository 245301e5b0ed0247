"""`benchtest selfcheck`."""

import argparse

from benchtest import units
from benchtest.cancel import Cancel
from benchtest.cli.main import EXIT_FAILED
from benchtest.cli.output import answer, say, table
from benchtest.errors import BusyError
from benchtest.home import Home
from benchtest.store.run_files import active_run_id
from benchtest.tools.selfcheck import MeterError, selfcheck


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(args: argparse.Namespace, home: Home) -> int:
    if active_run_id(home):
        raise BusyError("A run is under way, and each would disturb the other. Let it finish first.")
    say("Timing a scripted server whose speed is known. This takes about 30 s.")
    errors = selfcheck(Cancel())
    passed = all(error.passed for error in errors)
    header = ("stream", "true tok/s", "TGS error", "TTFT error", "PP error", "")
    answer(args, errors, [table(header, map(_row, errors))])
    if not passed:
        say("The meter is off by more than 1% or 5 ms. Close busy programs and try again.")
    return 0 if passed else EXIT_FAILED


def _row(error: MeterError) -> tuple[str, ...]:
    figures = ((error.tgs_error_percent, "%"), (error.ttft_error_ms, " ms"), (error.pp_error_percent, "%"))
    shown = (units.UNKNOWN if value is None else f"{value:+.2f}{unit}" for value, unit in figures)
    return (error.stream, units.rate(error.true_tgs), *shown, "ok" if error.passed else "too large")
