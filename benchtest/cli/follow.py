"""Follows a run in the terminal: progress on stderr, the result on stdout."""

import contextlib
import signal
from collections.abc import Callable

from benchtest.analysis.standing import standings_of
from benchtest.cli.live import LiveView
from benchtest.cli.main import EXIT_FAILED, EXIT_INTERRUPTED
from benchtest.cli.output import print_json, say, show, show_table, wrapped
from benchtest.cli.terminal import terminal
from benchtest.orchestrator.bench import Bench
from benchtest.orchestrator.events import FeedLine
from benchtest.records.run import Run, latest_attempts
from benchtest.reports.answers import COMMAND_DEPTH, answer_lines, answers
from benchtest.reports.intervals import text_lines
from benchtest.reports.sections import sections_of, suite_tables, unsettled
from benchtest.reports.standard import standard_tables

REFRESH_S = 0.1
_NARRATION_CHARS = 200
_LASTING = ("info", "warning", "error")


Client = Callable[[str, list[int]], None]
"""Takes a recording's base URL, and the signals as they come. The recording ends when it returns."""


def follow(bench: Bench, begin: Callable[[], str], as_json: bool, client: Client | None = None) -> int:
    """Call `begin`, see the run through, and return the exit status."""
    signals: list[int] = []

    def on_signal(number: int, _: object) -> None:
        if not bench.running and bench.run is None and number != signal.SIGUSR1:
            raise KeyboardInterrupt
        signals.append(number)  # acted on below: a handler may not take the locks that Stop needs

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, on_signal)
    begin()
    try:
        _narrate(bench, signals, client)
    finally:
        bench.close()
    run = bench.run
    assert run
    print_json(run) if as_json else _show_result(run)
    if run.status != "done":
        say(f"To finish it: benchtest resume {run.id}")
        return EXIT_INTERRUPTED if run.status == "stopped" else EXIT_FAILED
    if run.standard:
        say(f"To post it: benchtest report {run.id} --format post, or --output card.svg")
        say(f"To add it to the public table: benchtest share {run.id} --user YOUR_GITHUB_NAME")
    if why := unsettled(run):
        say(f"{why} To go on: benchtest resume {run.id} --budget {(run.plan.settings.budget_s or 0) / 60:g}")
    return EXIT_FAILED if any(cell.status == "error" for cell in latest_attempts(run.cells)) else 0


def _narrate(bench: Bench, signals: list[int], client: Client | None) -> None:
    seq, is_over = 0, False
    # A client has the terminal to itself.
    with contextlib.nullcontext() if client else terminal() as screen:
        view, tell = screen and LiveView(bench, screen), screen.say if screen else say
        while not is_over:
            is_over = bench.wait(REFRESH_S)
            while signals:
                if signals.pop() != signal.SIGUSR1:
                    bench.stop()
                elif view:
                    view.is_pausing = not view.is_pausing
                else:
                    bench.pause(not bench.events.progress.pause_requested)
                    say("Pausing after this cell." if bench.events.progress.pause_requested else "Going on.")
            if update := bench.events.since(seq, 0):
                seq = update.seq
                for line in update.feed:
                    if view:
                        view.activity = "" if line.kind in _LASTING else _feed_text(line)
                    if not view or line.kind in _LASTING:
                        tell(wrapped(_feed_text(line)) if view else _feed_text(line))
                if view and update.tail and update.progress.phase == "starting":
                    view.activity = update.tail.rstrip().rpartition("\n")[2]
                if client and update.progress.base_url:
                    client(update.progress.base_url, signals)
                    client = None
                    bench.stop()
            if view and not is_over and view.refresh():
                bench.stop()


def _feed_text(line: FeedLine) -> str:
    place = f"[{line.cell}] " if line.cell else ""
    if line.kind in _LASTING:
        return f"{place}{'' if line.kind == 'info' else line.kind + ': '}{line.text}"
    return f"{place}  {line.kind}: {' '.join(line.text.split())[:_NARRATION_CHARS]}"


def _show_result(run: Run) -> None:
    standings = standings_of(run)
    sections = sections_of(run, standings)
    for table in (*(table for section in sections for table in section.tables), *suite_tables(standings)):
        show_table(table)
    for chart in (
        chart for section in sections for chart in (*section.charts, *section.effect_charts) if chart.spans
    ):
        show("\n" + wrapped(chart.title, *text_lines(chart)))
    for table in standard_tables(run, standings):
        show_table(table)
    for depth, text in answer_lines(answers(run, standings)):  # last, to be left on the screen
        if depth == COMMAND_DEPTH:
            show(f"    {text}")  # whole, to be copied
        else:
            show("\n" * (not depth) + wrapped(text, indent="  " * depth))
    show(f"\nSaved as run {run.id}.")
