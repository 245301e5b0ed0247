"""The `benchtest` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import os
import resource
import sys

from benchtest import __version__
from benchtest.errors import InputError

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
EXIT_BROKEN_PIPE = 141  # as a shell reports a program that SIGPIPE ended
# They only print, so a reader that has seen enough, as in `benchtest runs | head`, has lost nothing.
_LISTINGS = ("runs", "models", "report")
# Linux's default. A Mac's is 256, and each call through the meter holds three.
MIN_OPEN_FILES = 1024

GROUPS = {
    "Get ready": {
        "doctor": "say what is installed, what is missing and how to fix it",
        "starter": "install a small engine and model to start with",
        "models": "list the downloaded models and whether they fit",
        "releases": "look for newer framework versions",
        "selfcheck": "measure the meter against a known speed",
    },
    "Measure": {
        "serve": "open the dashboard",
        "run": "run a benchmark without the dashboard",
        "resume": "finish an interrupted run, or run its failed cells again",
        "tune": "find a server's quickest options, and keep them",
        "mcp": "let a coding agent drive benchtest, over the Model Context Protocol",
    },
    "Use your own work": {
        "record": "measure your own work with any client, and keep it to replay",
        "new-task": "cut tasks from a git repository of your own",
        "check": "score an artifact",
    },
    "Read the results": {
        "runs": "list, label or delete past runs",
        "explain": "say why an agent was slow, or its tool calls failed",
        "compare": "say what improved or regressed between two runs",
        "report": "export a run as HTML, Markdown, CSV or JSON",
    },
    "Share them": {
        "share": "prepare runs for community-results/",
        "validate": "check a folder of shared results",
        "site": "build the public table from shared results",
    },
}
COMMANDS = tuple(command for group in GROUPS.values() for command in group.items())


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Only `command`'s module is imported, which keeps `--help` quick."""
    groups = (
        "\n".join((f"{title}:", *(f"  {name:<10} {summary}" for name, summary in group.items())))
        for title, group in GROUPS.items()
    )
    question = "Which framework should serve this model, and does the agent harness change\nthe outcome?"
    parser = argparse.ArgumentParser(
        prog="benchtest",
        usage="%(prog)s COMMAND [--help] ...",
        description="\n\n".join((question, *groups)),
        epilog="BENCHTEST_HOME names the data folder. Exit status: 0 fine, 1 a cell or check\nfailed, "
        "2 bad input, 130 interrupted, 141 its output was closed.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"benchtest {__version__}")
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, prog="benchtest", help=argparse.SUPPRESS
    )
    for name, summary in COMMANDS:
        subparser = commands.add_parser(name, description=summary, allow_abbrev=False)
        if name == command:
            module = importlib.import_module(f"benchtest.cli.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.add_argument("--json", action="store_true", help="print one JSON document on stdout")
            subparser.set_defaults(handler=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 (a Mac's own python3 is 3.9)
        print(
            "benchtest needs Python 3.10 or newer. Try `make run`, or `brew install python`.", file=sys.stderr
        )
        return EXIT_BAD_INPUT
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(argv[0] if argv else None).parse_args(argv or ["--help"])
    _allow_open_files()
    try:
        return _run(args)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        for stream in (sys.stdout, sys.stderr):  # or Python's last flush fails too
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 0 if args.command in _LISTINGS else EXIT_BROKEN_PIPE


def _run(args: argparse.Namespace) -> int:
    from benchtest.home import Home

    try:
        status: int = args.handler(args, Home.locate())
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except InputError as error:
        return _refuse(str(error), args.json)
    except OSError as error:
        fix = "Check the permissions and free space, or set BENCHTEST_HOME to another folder."
        return _refuse(f"{error}. {fix}", args.json)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < MIN_OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(MIN_OPEN_FILES, hard), hard))


def _refuse(message: str, as_json: bool) -> int:
    from benchtest.cli.output import print_json, say

    say(f"benchtest: {message}")
    if as_json:
        print_json({"error": message})
    return EXIT_BAD_INPUT
