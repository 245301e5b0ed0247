"""`benchtest run`."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from benchtest import units
from benchtest.cli.output import agrees, answer, say, table, wrapped
from benchtest.codec import Json, encode, field_types
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.orchestrator.planning.parse import MAX_BUDGET_S, MIN_BUDGET_S, load_plan, parse_plan
from benchtest.records.plan import Plan, Settings
from benchtest.records.standards import STANDARDS
from benchtest.records.tuning import tuned_name
from benchtest.text import grouped

if TYPE_CHECKING:
    from benchtest.orchestrator.bench import Preview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("plan", nargs="?", type=Path, metavar="PLAN.json", help="a plan file; flags override it")
    add(
        "--standard",
        nargs="?",
        const="auto",
        metavar="small|full",
        help="the fixed plan that compares between machines (default: full from 32 GB of RAM)",
    )
    add(
        "--auto",
        action="store_true",
        help="the first click's plan: servers that can serve one model, and work that fits the budget",
    )
    add("--framework", action="append", metavar="ID[=MODEL]", help="a framework to start (repeatable)")
    add(
        "--option",
        action="append",
        type=parse_option,
        metavar="ID.NAME=V[,V...]",
        help="a framework's option; several values give several contestants (repeatable)",
    )
    add("--tuned", action="store_true", help="enter each framework both as shipped and as `tune` left it")
    add("--endpoint", action="append", metavar="[NAME=]URL", help="a running server (repeatable)")
    add("--model", action="append", help="a model or model set, for those that name none (repeatable)")
    add("--harness", action="append", metavar="ID", help="default: raw (repeatable)")
    add("--task", action="append", metavar="ID_OR_PATH", help="default: hello (repeatable)")
    add("--prompt", metavar="TEXT", help="the custom task's prompt, or an edited one for the only --task")
    add("--label", help="a name for the run")
    add("--dry-run", action="store_true", help="check the plan and list its cells")

    # Absent unless given, so that they override a plan file only then.
    add = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS).add_argument
    add("--repeats", type=_repeats, metavar="N|auto", help="rounds; auto: until it is settled (default: 1)")
    add("--budget", dest="budget_s", type=minutes, metavar="MINUTES", help="for --repeats auto (default: 10)")
    add("--max-tokens", type=int, metavar="N", help="output cap (default: 16384, or half the context)")
    add("--ctx", dest="ctx_tokens", type=int, metavar="N", help="context size (default: 32768, if it fits)")
    add(
        "--cell-timeout",
        dest="cell_timeout_s",
        type=float,
        metavar="SECONDS",
        help="60 to 21600 (default: 7200)",
    )
    add("--cooldown", dest="cooldown_s", type=float, metavar="SECONDS", help="rest between cells")
    add("--temperature", type=float, metavar="T", help="default: 0.7")
    add("--top-p", type=float, metavar="P", help="default: 0.95")
    add("--seed", type=int, metavar="N", help="for generated tasks and questions, and samples (default: 1)")
    add("--sample", type=int, metavar="N", help="ask only N questions of each suite from a file")
    add("--thinking", action="store_true", help="turn thinking on")
    add("--thinking-level", choices=("low", "medium", "high"), help="turn it on at this level")
    add("--no-prompt-cache", dest="prompt_cache", action="store_false", help="turn the cache off")
    add("--depths", type=_numbers, metavar="N,N", help="the speed task's prompt sizes, in tokens")
    add("--concurrency", type=_numbers, metavar="N,N", help="the speed task's numbers of parallel requests")
    add("--session-requests", type=int, metavar="N", help="send only the first N of the session task")
    add("--reference", metavar="WORDS", help="the fidelity task's reference (default: the first contestant)")
    add("--allow-too-large", action="store_true", help="run models that seem not to fit")
    add("--allow-unconfined", action="store_true", help="run agents even with no sandbox")

    add = parser.add_argument_group("endpoints").add_argument
    add("--protocol", choices=("openai", "anthropic"), help="what each --endpoint speaks (default: openai)")
    add("--key-env", metavar="NAME", help="the environment variable that holds the key of each --endpoint")
    add("--price", type=float, nargs=2, metavar=("IN", "OUT"), help="dollars per million tokens")
    add("--judge", metavar="URL", help="an endpoint that judges open questions")
    add("--judge-model", metavar="MODEL", help="its model, if it has several")
    add("--judge-key-env", metavar="NAME", help="the environment variable that holds its key")


def run(args: argparse.Namespace, home: Home) -> int:
    is_open = not (args.plan or args.framework or args.endpoint or args.standard)
    has_no_work = not (args.task or args.harness or args.prompt)
    must_ask = not args.auto and not args.dry_run and sys.stdin.isatty() and sys.stderr.isatty()
    is_proposed = is_open and (args.auto or (has_no_work and (must_ask or args.dry_run)))
    plan = _plan(args, _proposed(home, args.model or []) if is_proposed else None)
    from benchtest.cli.follow import follow
    from benchtest.orchestrator.bench import Bench

    bench = Bench(home)
    if args.dry_run:
        preview = bench.preview(plan)
        answer(args, preview, _preview_lines(preview))
        return 0
    if is_proposed and must_ask:
        say(wrapped(*_preview_lines(bench.preview(plan))))
        if not agrees("Run it?", by_default=True):
            say("Nothing was run. `benchtest run --help` says how to choose for yourself.")
            return 0
    return follow(bench, lambda: bench.start(plan), args.json)


def _proposed(home: Home, models: list[str]) -> Plan:
    from benchtest.orchestrator.planning.proposal import propose

    if len(models) > 1:
        raise InputError(
            "benchtest chooses frameworks for one model. Give one --model, or name a --framework."
        )
    if not (plan := propose(home, *models).plan).frameworks:
        raise InputError(
            "No installed framework has a model that fits this machine. `benchtest starter` installs a small "
            "pair, and `benchtest doctor` says what is missing."
        )
    return plan


def _repeats(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a whole number or auto, not {text!r}") from None


def minutes(text: str) -> float:
    """In seconds."""
    with contextlib.suppress(ValueError):
        if MIN_BUDGET_S <= (seconds := round(float(text) * 60, 3)) <= MAX_BUDGET_S:
            return seconds
    raise argparse.ArgumentTypeError(f"write minutes, from 0.02 to {MAX_BUDGET_S // 60}, not {text!r}")


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write whole numbers with commas between, not {text!r}") from None


def parse_option(text: str) -> tuple[str, str, list[str]]:
    key, _, values = text.partition("=")
    entry, _, name = key.rpartition(".")  # an id may hold dots
    if not (entry and name and values):
        raise argparse.ArgumentTypeError(f"write it as in llamacpp.threads=4,8, not {text!r}")
    return entry, name, [value.strip() for value in values.split(",")]


def _set_options(entries: list[Json], options: list[tuple[str, str, list[str]]]) -> None:
    """They replace a plan file's values, and an option that is given twice has the values of both."""
    for (target, name), given in grouped(options, lambda option: option[:2]).items():
        if not (named := [entry for entry in entries if target in (entry["id"], entry["name"])]):
            ids = ", ".join(dict.fromkeys(entry["name"] or entry["id"] for entry in entries)) or "none"
            raise InputError(
                f"--option {target}.{name} is for a framework that is not in the run, which has: {ids}. "
                f"Add --framework {target}, or correct the id."
            )
        for entry in named:
            entry["options"][name] = [value for _, _, values in given for value in values]
    # Entries that differed only in what was replaced are now one.
    entries[:] = [entry for index, entry in enumerate(entries) if entry not in entries[:index]]


def _with_tuned(entries: list[Json]) -> list[Json]:
    if not entries:
        raise InputError("--tuned is for servers that benchtest starts. Add --framework, or leave it out.")
    twins = [
        {**e, "tuned": True, "name": e["name"] and tuned_name(e["name"])} for e in entries if not e["tuned"]
    ]
    return [*entries, *(twin for twin in twins if twin not in entries)]


def _plan(args: argparse.Namespace, proposed: Plan | None) -> Plan:
    base = load_plan(args.plan) if args.plan else proposed
    data: Json = encode(base) if base else {"settings": {}, "prompts": {}}
    if args.plan and (args.standard or (args.auto and not data["auto"])):
        data = _without_defaults(data)
    if args.framework or args.endpoint:
        data.update(_entries(args))
    for entry in (*data.get("frameworks", ()), *data.get("endpoints", ())):
        entry["models"] = entry["models"] or args.model or []
    if args.option:
        _set_options(data.get("frameworks", []), args.option)
    if args.tuned:
        data["frameworks"] = _with_tuned(data.get("frameworks", []))
    lists = {"harnesses": args.harness, "tasks": args.task, "label": args.label, "standard": args.standard}
    data.update({key: value for key, value in (lists | {"auto": args.auto}).items() if value})
    data["settings"].update({key: value for key, value in vars(args).items() if key in field_types(Settings)})
    if "repeats" in args and args.repeats != "auto" and "budget_s" not in args:
        data["settings"]["budget_s"] = None  # a plan file's went with its automatic repeats
    if "thinking_level" in args:
        data["settings"]["thinking"] = True
    if args.judge:
        models = [args.judge_model] if args.judge_model else []
        data["judge"] = {"url": args.judge, "models": models, "key_env": args.judge_key_env}
    if args.prompt is not None:
        tasks = data.setdefault("tasks", ["custom"])
        if len(tasks) > 1 and "custom" not in tasks:
            raise InputError(
                "It is not clear which task --prompt is for. Add --task custom, or give just one task."
            )
        data["prompts"]["custom" if "custom" in tasks else tasks[0]] = args.prompt
    return parse_plan(data)


def _without_defaults(data: Json) -> Json:
    """Reading a plan file filled them in, and a standard or automatic run has others."""
    usual = encode(STANDARDS[data["standard"]].settings if data["standard"] else Settings())
    data = {**data, "settings": {k: v for k, v in data["settings"].items() if v != usual[k]}}
    return {k: v for k, v in data.items() if (k, v) != ("tasks", list(Plan.tasks))}


def _entries(args: argparse.Namespace) -> Json:
    named = parse_plan({"frameworks": args.framework or [], "endpoints": args.endpoint or []})
    input_price, output_price = args.price or (None, None)
    shared = {
        "protocol": args.protocol or "openai",
        "key_env": args.key_env,
        "input_usd_per_mtok": input_price,
        "output_usd_per_mtok": output_price,
    }
    return {
        "frameworks": encode(named.frameworks),
        "endpoints": [{**encode(e), **shared} for e in named.endpoints],
    }


def _preview_lines(preview: Preview) -> Iterator[str]:
    if preview.cells:
        yield from _cell_lines(preview)
    if preview.outline:
        yield preview.outline
    elif budget_s := preview.plan.settings.budget_s:
        yield f"That is the first round. More follow until it is settled, within {units.duration(budget_s)}."
    yield from (f"warning: {line}" for line in (*preview.warnings, preview.needs_consent) if line)


def _cell_lines(preview: Preview) -> Iterator[str]:
    rows = (
        (c.id, c.framework, c.model, c.harness, c.task, str(c.repeat), c.skipped or "") for c in preview.cells
    )
    yield table(("cell", "framework", "model", "harness", "task", "round", "skipped"), rows)
    estimate = f"about {units.duration(preview.estimate_s)}" if preview.estimate_s else "no time estimate yet"
    yield f"\n{len(preview.cells)} cells; {estimate}."
