"""`benchtest doctor`."""

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from benchtest.cli.main import EXIT_BAD_INPUT, EXIT_FAILED
from benchtest.cli.output import answer, say, table
from benchtest.codec import encode
from benchtest.errors import InputError
from benchtest.frameworks.endpoint import normalise_url
from benchtest.frameworks.endpoint_check import check_endpoint
from benchtest.home import Home, checkout
from benchtest.machine.facts import Install
from benchtest.records.plan import Endpoint
from benchtest.sharing.scrub import Scrubber
from benchtest.tools.doctor import Report, survey
from benchtest.units import size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--deep", action="store_true", help="also try each probe, server and agent for real")
    instead.add_argument("--endpoint", metavar="URL", help="report what a running server supports instead")
    parser.add_argument(
        "--protocol", choices=("openai", "anthropic"), help="the endpoint's (default: openai)"
    )
    parser.add_argument("--model", help="the endpoint's model to try (default: the first that it lists)")
    parser.add_argument("--key-env", metavar="NAME", help="the environment variable that holds its key")


def run(args: argparse.Namespace, home: Home) -> int:
    if args.endpoint is not None:
        return _report_endpoint(args)
    if args.protocol or args.model or args.key_env:
        raise InputError("--protocol, --model and --key-env describe an endpoint. Add --endpoint URL.")
    report = survey(home)
    if args.deep and not report.problems:
        return _report_trials(args, home, report)
    scrubber = Scrubber(home)
    answer(args, scrubber.record(report), [scrubber.unnamed("\n\n".join(_sections(report)))])
    return EXIT_BAD_INPUT if report.problems else 0


def _report_trials(args: argparse.Namespace, home: Home, report: Report) -> int:
    from benchtest.tools.trials import trials  # which brings in the orchestrator

    tried, scrubber = list(trials(home, report, say)), Scrubber(home)
    outcomes = {True: "works", False: "FAILED", None: "not tried"}
    rows = ((trial.name, outcomes[trial.passed], trial.found) for trial in tried)
    document = scrubber.record({**encode(report), "trials": tried})
    *sections, _ = _sections(report)
    answer(args, document, [scrubber.text("\n\n".join((*sections, _section("Trials", rows))))])
    return EXIT_FAILED if any(trial.passed is False for trial in tried) else 0


def _report_endpoint(args: argparse.Namespace) -> int:
    key = os.environ.get(args.key_env) if args.key_env else None
    if args.key_env and not key:
        # Not echoed: people put the key itself here by mistake.
        raise InputError("The variable that --key-env names is not set. Export the key, and give the name.")
    url = normalise_url(args.endpoint)
    protocol: Literal["openai", "anthropic"] = args.protocol or "openai"
    checks = check_endpoint(Endpoint(url, protocol=protocol, key_env=args.key_env), args.model, key)
    rows = ((check.name, "yes" if check.passed else "no", check.reason) for check in checks)
    answer(args, {"url": url, "protocol": protocol, "checks": checks}, [_section(url, rows)])
    # A missing feature only costs figures; an endpoint that cannot complete cannot be measured.
    return 0 if any(check.passed for check in checks if check.name == "completion") else EXIT_FAILED


def _sections(report: Report) -> Iterator[str]:
    machine, memory, sandbox = report.machine, report.memory, report.confinement
    metal = f", Metal limit {size(memory.metal_limit_bytes)}" if memory.metal_limit_bytes else ""
    yield (
        f"benchtest {report.benchtest} on {machine.chip or machine.arch}, {machine.os}, "
        f"Python {machine.python}\n"
        f"Memory: {size(memory.total_bytes)}, {size(memory.available_bytes)} free{metal}"
        f"{' (guessed)' if memory.metal_limit_guessed else ''}\nData folder: {report.data_folder}"
    )
    yield _section("Frameworks", (row for entry in report.frameworks for row in _rows(entry.name, entry)))
    yield _section("Harnesses", (row for entry in report.harnesses for row in _rows(entry.name, entry)))
    confinement = Install(bool(sandbox.method), sandbox.method, None, sandbox.problem, sandbox.fix)
    yield _section(
        "Checks and agents", (*_rows("browser", report.browser), *_rows("confinement", confinement))
    )
    yield _section("Energy", _rows("counter", report.energy))
    yield _section("Model stores", _store_rows(report))
    if report.neighbours:
        rows = ((n.name, f"pid {n.pid}", f"holds {size(n.memory_bytes)}") for n in report.neighbours)
        yield _section("Running model servers, which may slow a benchmark", rows)
    yield _section(
        "Downloads that fit (`pip install huggingface_hub` gives `hf`; `models --suggest` has more)",
        ((s.command, f"# {s.size_gb:g} GB,", s.purpose) for s in report.suggestions),
    )
    yield "\n".join(f"Problem: {problem}" for problem in report.problems) or _next_step(report)


def _rows(name: str, entry: Install) -> Iterator[tuple[str, str, str]]:
    if entry.found:
        yield name, "found", " ".join(filter(None, (entry.version, entry.path)))
    notes = [note for note in (entry.problem, entry.fix and f"Fix: {entry.fix}") if note]
    if not entry.found:
        yield name, "missing", notes.pop(0) if notes else ""
    if entry.problem:
        yield from (("", "", note) for note in notes)


def _store_rows(report: Report) -> Iterator[tuple[str, str, str]]:
    for store in report.stores:
        state = f"{store.models} model{'s' * (store.models != 1)}" if store.found else "missing"
        yield store.kind, state, store.path + (f" (fix: {store.fix})" if store.fix else "")


def _next_step(report: Report) -> str:
    if any(entry.found for entry in report.frameworks) and any(store.models for store in report.stores):
        return f"Next: `{'make run' if checkout() else 'benchtest serve'}` opens the dashboard."
    lacking = "A benchmark needs one framework and one model."
    if checkout():
        return (
            f"{lacking} `make demo` installs a small pair.\nIn this folder, "
            "`benchtest` is `python3 -m benchtest`."
        )
    return f"{lacking} `benchtest starter` installs a small pair."


def _section(title: str, rows: Iterable[Sequence[str]]) -> str:
    return title + table(("", "", ""), rows).replace("\n", "\n  ")
