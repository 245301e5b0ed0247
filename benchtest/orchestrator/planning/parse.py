"""Reads a plan and checks its shape. `prepare` then checks it against this machine."""

import collections
import re
from pathlib import Path
from typing import Any

from benchtest.codec import Json, KeyPath, ShapeError, decode, encode, field_types
from benchtest.config import ID_PATTERN, MIN_CTX_TOKENS
from benchtest.errors import InputError
from benchtest.files import located, read_json
from benchtest.orchestrator.planning import auto, standard
from benchtest.records.plan import Plan, Settings
from benchtest.tasks.suites.formats.common import MAX_QUESTIONS

MAX_PROMPT_CHARS = 1_000_000
MAX_LIST_ITEMS = 1000
MIN_BUDGET_S, MAX_BUDGET_S = 1, 7 * 24 * 3600
_MAX_TOKENS = 2**24
_RANGES = (
    ("repeats", 1, 1000),
    ("budget_s", MIN_BUDGET_S, MAX_BUDGET_S),
    ("sample", 1, MAX_QUESTIONS),
    ("session_requests", 1, 1000),
    ("ctx_tokens", MIN_CTX_TOKENS, _MAX_TOKENS),
    ("max_tokens", 1, _MAX_TOKENS),
    ("temperature", 0, 2),
    ("top_p", 0.01, 1),
    ("cell_timeout_s", 0, float("inf")),  # clamped later, with a warning
    ("cooldown_s", 0, 3600),
    ("depths", 64, _MAX_TOKENS),
    ("concurrency", 1, 64),
    ("record_port", 1024, 65535),
)


def parse_plan(data: Json) -> Plan:
    try:
        return _plan(data)
    except ShapeError as error:
        raise InputError(f"In the plan, {error}") from None


def load_plan(path: Path) -> Plan:
    """Paths in the file count from its folder, so that a plan runs from anywhere."""
    data = read_json(path)
    with located(path):
        plan = _plan(data)
    return decode(Plan, _from_folder(encode(plan), path.parent))


def _from_folder(value: Any, folder: Path, key: str = "") -> Any:
    if key in ("endpoints", "judge", "prompts", "options"):  # never paths, whatever files are here
        return value
    if isinstance(value, dict):
        holds_paths = key in ("model_sets", "anchor")
        return {k: _from_folder(v, folder, key if holds_paths else k) for k, v in value.items()}
    if isinstance(value, list):
        return [_from_folder(item, folder, key) for item in value]
    if isinstance(value, str) and key in ("tasks", "models", "model", "draft_model", "model_sets", "anchor"):
        is_path = ("/" in value or "." in value) and len(value) < 255 and (folder / value).exists()
        return str((folder / value).absolute()) if is_path else value
    return value


def _plan(data: Any) -> Plan:
    if isinstance(data, dict):
        data = dict(auto.filled(standard.filled(data)))
        for key in data.keys() & field_types(Settings).keys():
            raise ShapeError((key,), 'this is a setting. Move it under "settings"')
        for key, expand in (("frameworks", _framework), ("endpoints", _endpoint)):
            if isinstance(data.get(key), list):
                data[key] = [_with_models(expand(e) if isinstance(e, str) else e) for e in data[key]]
        if (judge := data.get("judge")) is not None:
            data["judge"] = _with_models(_endpoint(judge) if isinstance(judge, str) else judge)
    plan = decode(Plan, data)
    _check(plan)
    auto.check_plan(plan)
    standard.check_plan(plan)
    return plan


def _framework(text: str) -> Json:
    framework_id, _, model = text.partition("=")
    return {"id": framework_id, "models": [model] if model else []}


def _endpoint(text: str) -> Json:
    named = re.fullmatch(r"([^=/:]+)=(.*)", text)
    return {"name": named[1], "url": named[2]} if named else {"url": text}


def _with_models(entry: Any) -> Any:
    """`"model": "x"` is short for `"models": ["x"]`."""
    if isinstance(entry, dict) and isinstance(entry.get("model"), str) and "models" not in entry:
        return {**{key: value for key, value in entry.items() if key != "model"}, "models": [entry["model"]]}
    return entry


def _check(plan: Plan) -> None:
    for name, low, high in _RANGES:
        value = getattr(plan.settings, name)
        for number in value if isinstance(value, tuple) else (value,):
            _check_range(("settings", name), None if number == "auto" else number, low, high)
    if plan.settings.budget_s is not None and not plan.settings.is_auto:
        raise ShapeError(
            ("settings", "budget_s"),
            'a budget is for automatic repeats. Add --repeats auto ("repeats": "auto"), or leave it out',
        )
    for name in ("depths", "concurrency"):  # the second time, its cold prompts would be cached
        for number, count in collections.Counter(getattr(plan.settings, name)).items():
            if count > 1:
                raise ShapeError(
                    ("settings", name), f"{number} is given twice. To measure it again, use repeats"
                )
    if not (plan.settings.depths or plan.settings.concurrency):
        raise ShapeError(
            ("settings", "depths"), "with no concurrency either, the speed task has nothing to measure"
        )
    for key in ("frameworks", "endpoints", "harnesses", "tasks", "exclude"):
        if len(getattr(plan, key)) > MAX_LIST_ITEMS:
            raise ShapeError((key,), f"the limit is {MAX_LIST_ITEMS} items. Split the plan")
    for key in ("harnesses", "tasks"):
        if not getattr(plan, key):
            raise ShapeError((key,), "choose at least one")
    for index, entry in enumerate(plan.frameworks):
        _check_range(("frameworks", index, "ctx_tokens"), entry.ctx_tokens, MIN_CTX_TOKENS, _MAX_TOKENS)
        if entry.name is not None and not ID_PATTERN.fullmatch(entry.name):
            raise ShapeError(("frameworks", index, "name"), "a name is up to 64 letters, digits and . _ + -")
    for index, endpoint in enumerate(plan.endpoints):
        for key in ("input_usd_per_mtok", "output_usd_per_mtok"):
            _check_range(("endpoints", index, key), getattr(endpoint, key), 0, 1_000_000)
    for task_id, prompt in plan.prompts.items():
        if not prompt.strip() or len(prompt) > MAX_PROMPT_CHARS:
            raise ShapeError(("prompts", task_id), f"a prompt has 1 to {MAX_PROMPT_CHARS:,} characters")


def _check_range(at: KeyPath, number: float | None, low: float, high: float) -> None:
    if number is not None and not low <= number <= high:
        wanted = f"{low:,} or more" if high == float("inf") else f"{low:,} to {high:,}"
        raise ShapeError(at, f"{number:,} is out of range. Use {wanted}")
