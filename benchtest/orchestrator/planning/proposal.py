"""The plan of a first click: one model, on every installed framework that can serve it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchtest.config import load_config
from benchtest.errors import InputError
from benchtest.frameworks.base import Framework
from benchtest.frameworks.registry import frameworks
from benchtest.home import Home
from benchtest.models.fit import DEFAULT_CTX_TOKENS, assess, largest_context
from benchtest.models.model import Model
from benchtest.models.names import bits_of, name_key
from benchtest.orchestrator.planning.inventory import Inventory
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.records.plan import Plan
from benchtest.records.servers import ServerSpec
from benchtest.text import listed

# Larger weights load and decode too slowly for several rounds in ten minutes, so they are the last choice.
_QUICK_BYTES_ON_METAL, _QUICK_BYTES_ELSEWHERE = 20 * 10**9, 3 * 10**9


@dataclass(frozen=True)
class Proposal:
    plan: Plan
    """It has no frameworks if nothing here can serve a model."""
    model: str | None
    models: tuple[str, ...]
    """Those that could be asked for, the most telling first."""


def propose(home: Home, model_ref: str | None = None) -> Proposal:
    inventory = Inventory(home, load_config(home))
    installed = _installed(inventory)
    named = (_own_model(framework, inventory) for framework in installed)
    refs = dict.fromkeys((*(model.id for model in inventory.models), *filter(None, named)))
    fields = {ref: field for ref in refs if (field := _field(ref, installed, inventory))}
    ranked = sorted(fields, key=lambda ref: _preference(ref, fields[ref], inventory), reverse=True)
    chosen = model_ref or next(iter(ranked), None)
    field = _field(chosen, installed, inventory) if chosen else {}
    if model_ref and not field:
        inventory.model(model_ref, True)  # it names the near misses
        raise InputError(
            f"No installed framework can serve {model_ref} in this machine's memory. "
            "`benchtest models` says why, and `benchtest doctor` what to install."
        )
    # A draft that only one of them has would be a difference that the verdict is not about.
    entries = [{"id": name, "models": [ref], "draft_model": ""} for name, ref in field.items()]
    return Proposal(parse_plan({"auto": True, "frameworks": entries}), chosen, tuple(ranked))


def absentees(specs: Sequence[ServerSpec], inventory: Inventory) -> Iterator[str]:
    """Who is missing from an automatic plan, and what would bring them in."""
    if (model := inventory.weights(specs[0])[0]) is None:
        return
    installed, entered = _installed(inventory), {spec.framework_id for spec in specs}
    able = _field(model.id, installed, inventory)
    if unable := [f.name for f in installed if f.id not in entered and f.id not in able]:
        yield (
            f"Left out, as it would be another model: {listed(unable, most=len(unable))}. "
            f"Download {model.id} in a format that each can serve, with the same number of bits."
        )
    others = (f for f in frameworks(inventory.config).values() if f not in installed and f.built_in)
    fits = [f for f in others if not f.cannot_serve(model) and _runs_here(f, inventory)]
    if len(specs) == len(able) == 1 and fits:
        yield (
            f"A winner needs a second framework. {fits[0].name} can serve the same files: "
            f"{fits[0].probe(inventory.home).fix}"
        )


def _runs_here(framework: Framework, inventory: Inventory) -> bool:
    return bool(
        inventory.memory.metal_limit_bytes or not (framework.adapter and framework.adapter.apple_only)
    )


def _installed(inventory: Inventory) -> list[Framework]:
    return [f for f in frameworks(inventory.config).values() if f.probe(inventory.home).found]


def _own_model(framework: Framework, inventory: Inventory) -> str | None:
    """A `start_cmd` may serve anything, so only config.json can say what."""
    if framework.needs_model_on_disk:
        return None
    model = inventory.model(ref := framework.config.model or "default", False)
    return model.id if model and model in inventory.models else ref


def _field(ref: str, installed: Sequence[Framework], inventory: Inventory) -> dict[str, str]:
    """By framework, the form of the model that it would serve. The same files come before a conversion."""
    wanted = inventory.model(ref, False)
    forms = [wanted, *(model for model in inventory.models if _is_alike(wanted, model))] if wanted else []
    forms = [model for model in forms if _fit(model, inventory) != "too-large"]
    forms.sort(key=lambda model: not wanted or model.fingerprint != wanted.fingerprint)
    names = {model: model.id if model in inventory.models else str(model.path) for model in forms}
    field = {}
    for framework in installed:
        if own := _own_model(framework, inventory):
            served = [own] * (own in (names.values() if wanted else [ref]))
        else:
            served = [names[model] for model in forms if not framework.cannot_serve(model)]
        if served:
            field[framework.id] = served[0]
    return field


def _is_alike(a: Model, b: Model) -> bool:
    if a.fingerprint and a.fingerprint == b.fingerprint:
        return True
    bits = bits_of(a.quantisation)
    return bits is not None and bits == bits_of(b.quantisation) and name_key(a.id) == name_key(b.id)


def _fit(model: Model, inventory: Inventory) -> str:
    return assess(
        model, largest_context(model, DEFAULT_CTX_TOKENS, inventory.memory), inventory.memory
    ).verdict


def _preference(ref: str, field: Mapping[str, str], inventory: Inventory) -> tuple[object, ...]:
    """A contest first, then the user's own choice, then what is likely to settle in time."""
    chosen = filter(None, (inventory.framework(name).config.model for name in field))
    model = inventory.model(ref, False)
    is_chosen = any(own == ref or (model and inventory.model(own, False) == model) for own in chosen)
    if model is None:
        return len(field) > 1, is_chosen, False
    most_bytes = _QUICK_BYTES_ON_METAL if inventory.memory.metal_limit_bytes else _QUICK_BYTES_ELSEWHERE
    is_quick, is_starter = model.size_bytes <= most_bytes, model.path.is_relative_to(inventory.home.starter)
    return (
        len(field) > 1,
        is_chosen,
        _fit(model, inventory) == "ready",
        is_quick,
        not is_starter,
        len(field),
        model.size_bytes if is_quick else -model.size_bytes,
    )
