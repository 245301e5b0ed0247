"""`benchtest tune`."""

import argparse
import signal
from concurrent.futures import ThreadPoolExecutor, wait

from benchtest.cancel import Cancel
from benchtest.cli.follow import REFRESH_S
from benchtest.cli.live import LiveView
from benchtest.cli.main import EXIT_INTERRUPTED
from benchtest.cli.output import print_json, say, show, show_table
from benchtest.cli.run import parse_option
from benchtest.cli.terminal import terminal
from benchtest.errors import InputError, StoppedError
from benchtest.home import Home
from benchtest.orchestrator.bench import Bench
from benchtest.records.tuning import Tuning
from benchtest.reports.tuning import trials_table
from benchtest.text import grouped
from benchtest.tools.tune.job import DEFAULT_BUDGET_S, TuneJob, TuneRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--framework", required=True, metavar="ID[=MODEL]", help="the framework whose options are searched")
    add("--model", help="default: as for a run")
    add(
        "--task",
        default=TuneRequest.task,
        help="session, replay:NAME or replay:RUN_ID/CELL (default: session)",
    )
    add(
        "--budget",
        type=float,
        default=DEFAULT_BUDGET_S // 60,
        metavar="MINUTES",
        help="for the search and its confirmation (default: %(default)s)",
    )
    add("--lossy", action="store_true", help="also try options that change the answers")
    add(
        "--option",
        action="append",
        type=parse_option,
        metavar="ID.NAME=V[,V...]",
        help="the values to try, in place of the usual ones (repeatable)",
    )
    add("--ctx", type=int, metavar="N", help="context size; a small one shortens the session")
    add("--temperature", type=float, metavar="T", help="the one that you work at (default: 0.7)")


def run(args: argparse.Namespace, home: Home) -> int:
    job, bench, stop = TuneJob(home, _request(args)), Bench(home), Cancel()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, lambda *_: stop.set("stopped"))
    try:
        tuning = _watched(job, bench, stop)
    except StoppedError as error:
        say(str(error))
        if args.json:
            print_json({"error": str(error)})
        return EXIT_INTERRUPTED
    finally:
        bench.close()
    print_json(tuning) if args.json else _show(tuning)
    return 0


def _watched(job: TuneJob, bench: Bench, stop: Cancel) -> Tuning:
    with ThreadPoolExecutor(1) as pool, terminal() as screen:
        tuning = pool.submit(job.run, bench, bench.start, screen.say if screen else say, stop)
        view = screen and LiveView(bench, screen)
        try:
            while not wait([tuning], REFRESH_S).done:
                if view and view.refresh():
                    stop.set("stopped")
        finally:
            stop.set("stopped")  # if the terminal has gone
    return tuning.result()


def _request(args: argparse.Namespace) -> TuneRequest:
    framework_id, _, model = args.framework.partition("=")
    if stray := next((entry for entry, _, _ in args.option or () if entry != framework_id), None):
        raise InputError(f"An --option is for {stray}, and {framework_id} is being tuned. Correct the id.")
    by_name = grouped(args.option or (), lambda option: option[1])
    return TuneRequest(
        framework_id,
        model or args.model,
        task=args.task,
        budget_s=args.budget * 60,
        lossy=args.lossy,
        options={name: tuple(v for _, _, values in given for v in values) for name, given in by_name.items()},
        ctx_tokens=args.ctx,
        temperature=args.temperature,
    )


def _show(tuning: Tuning) -> None:
    show_table(trials_table(tuning))
    show("\n".join((f"\n{tuning.framework}: {tuning.reason}", *(f"  {note}" for note in tuning.notes))))
    if tuning.command:
        show(f"\nTo start it by hand:\n  {tuning.command}")
        show("\nThis is kept. Add --tuned to a run to enter it both as shipped and as tuned.")
