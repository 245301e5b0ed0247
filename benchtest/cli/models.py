"""`benchtest models`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

from benchtest.cli.output import answer, print_json, say, show, table
from benchtest.config import load_config
from benchtest.frameworks.registry import stores
from benchtest.home import Home
from benchtest.orchestrator.planning.catalog import ModelRow, list_models
from benchtest.orchestrator.planning.suggest import Suggestion, suggest_models
from benchtest.units import UNKNOWN, size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ctx",
        type=int,
        metavar="N",
        help="judge the fit at this many tokens of context (default: what a run would use)",
    )
    parser.add_argument("--suggest", action="store_true", help="list well-known downloads that would fit")


def run(args: argparse.Namespace, home: Home) -> int:
    if args.suggest:
        answer(args, found := suggest_models(home, args.ctx), _suggestion_lines(found))
        return 0
    config = load_config(home)
    rows = list_models(home, config, args.ctx)
    searched = "Searched:\n" + "\n".join(f"  {store.root}" for store in stores(home, config))
    if args.json:
        print_json(rows)
    elif rows:
        show(table(("MODEL", "FORMAT", "WEIGHTS", "KV CACHE", "FIT", "FRAMEWORKS"), map(_cells, rows)))
        show()
        for row in rows:
            show(f"{row.id}: {row.reason}" + (f" Its draft: {row.draft}." if row.draft else ""))
        show(f"\n{searched}")
    if not rows:
        (say if args.json else show)(
            f"No models were found. {searched}\n`benchtest starter` installs a small one, `benchtest models "
            "--suggest` lists others, and model_dirs in config.json adds folders to search."
        )
    return 0


def _suggestion_lines(found: Sequence[Suggestion]) -> Iterator[str]:
    for row in found:
        yield f"{row.model} ({row.quantisation}, {size(row.size_bytes)}, {row.verdict}): {row.purpose}"
        lines = (
            f"Servers: {' '.join(row.frameworks)}",
            row.speed and f"Others measured {row.speed}.",
            row.command,
        )
        yield "".join(f"  {line}\n" for line in lines if line)
    none = "No other well-known model fits. Try a smaller --ctx, or close other apps."
    yield "`pip install huggingface_hub` gives the `hf` command." if found else none


def _cells(row: ModelRow) -> tuple[str, ...]:
    return (
        row.id,
        f"{row.format} {row.quantisation or ''}",
        size(row.size_bytes),
        size(row.kv_bytes) + (" (estimate)" if row.kv_estimated else ""),
        row.verdict if row.role == "chat" else row.role,
        " ".join(row.frameworks) or UNKNOWN,
    )
