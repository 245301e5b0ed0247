"""`benchtest site`: build the public table."""

import argparse
from pathlib import Path

from benchtest.cli.main import EXIT_FAILED
from benchtest.cli.output import answer
from benchtest.home import Home
from benchtest.sharing.manifest import COMMUNITY
from benchtest.sharing.site import build_site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help=f"shared results (default: the data folder's {COMMUNITY})",
    )
    add("--output", type=Path, required=True, metavar="FOLDER", help="where index.html is written")


def run(args: argparse.Namespace, home: Home) -> int:
    site = build_site(args.path or home.root / COMMUNITY, args.output)
    lines = [f"Left out, as it does not validate: {name}: {own[0]}" for name, own in site.left_out.items()]
    answer(
        args, site, [*lines, f"Wrote {site.page}, from {site.runs:,} standard run{'s' * (site.runs != 1)}."]
    )
    return EXIT_FAILED if site.left_out else 0
