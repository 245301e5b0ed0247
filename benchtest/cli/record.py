"""`benchtest record`."""

import argparse
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

from benchtest.cli.follow import follow
from benchtest.cli.output import say
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.orchestrator.bench import Bench
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.tasks.recording import recordings
from benchtest.tools.record import RecordRequest, client_variables, plan_for

_POLL_S = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, server = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add("--name", required=True, help="the recording's, for --task replay:NAME")
    server("--framework", metavar="ID[=MODEL]", help="a framework to start")
    server("--endpoint", metavar="[NAME=]URL", help="a running server")
    add("--model", help="default: as for a run")
    add("--ctx", type=int, metavar="N", help="the framework's context size (default: 32768, if it fits)")
    add("--tuned", action="store_true", help="start the framework as `tune` left it")
    add(
        "--protocol",
        choices=("openai", "anthropic"),
        default="openai",
        help="the endpoint's (default: openai)",
    )
    add("--key-env", metavar="NAME", help="the environment variable that holds the endpoint's key")
    add("--port", type=int, metavar="N", help="where your client connects (default: any free one)")
    add(
        "client", nargs="*", metavar="COMMAND", help="after --, a client to start; the recording ends with it"
    )


def run(args: argparse.Namespace, home: Home) -> int:
    if args.client and not shutil.which(args.client[0]):
        raise InputError(f'"{args.client[0]}" is not a program. Give a name on PATH, or its path.')
    plan, bench = plan_for(_request(args)), Bench(home)
    client = functools.partial(_run_client, args.client, args.json) if args.client else None
    status = follow(bench, lambda: bench.start(plan), args.json, client)
    if args.name in recordings(home):
        say(f"To run the same work on a server: benchtest run --framework ID --task replay:{args.name}")
    return status


def _request(args: argparse.Namespace) -> RecordRequest:
    named = parse_plan({"frameworks": [args.framework]} if args.framework else {"endpoints": [args.endpoint]})
    request, models = (
        RecordRequest(args.name, ctx_tokens=args.ctx, port=args.port),
        (args.model,) * bool(args.model),
    )
    if named.frameworks:
        entry = named.frameworks[0]
        return replace(request, framework=replace(entry, models=entry.models or models, tuned=args.tuned))
    if args.tuned or args.ctx:
        raise InputError("--tuned and --ctx are for a server that benchtest starts. Leave them out.")
    endpoint = replace(named.endpoints[0], models=models, protocol=args.protocol, key_env=args.key_env)
    return replace(request, endpoint=endpoint)


def _run_client(argv: list[str], as_json: bool, base_url: str, signals: list[int]) -> None:
    """It is the user's own program: unconfined, with the terminal, and so with Ctrl-C, to itself."""
    # Clients refuse to start with no key. The meter drops whichever they send.
    keys = {
        "OPENAI_API_KEY": "none",
        **({} if "ANTHROPIC_API_KEY" in os.environ else {"ANTHROPIC_AUTH_TOKEN": "none"}),
    }
    env = {**keys, **os.environ, **client_variables(base_url)}
    try:
        process = subprocess.Popen(argv, env=env, stdout=sys.stderr if as_json else None)
    except OSError as error:
        return say(f"{argv[0]} could not be started: {error.strerror}.")
    while process.poll() is None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_S)
        if signals and (number := signals.pop()) in (signal.SIGTERM, signal.SIGHUP):
            process.send_signal(number)
    if process.returncode:
        say(f"{argv[0]} ended with status {process.returncode}.")
