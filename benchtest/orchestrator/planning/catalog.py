"""The models on this machine, each with its fit and the frameworks that can serve it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from benchtest.config import MIN_CTX_TOKENS, Config
from benchtest.errors import InputError
from benchtest.frameworks.base import Framework
from benchtest.frameworks.registry import discover, frameworks
from benchtest.home import Home
from benchtest.machine import probes
from benchtest.machine.facts import Memory
from benchtest.models.fit import DEFAULT_CTX_TOKENS, assess, largest_context
from benchtest.models.model import Model

MAX_CTX_TOKENS = 2**27  # ten times the longest that any model claims


@dataclass(frozen=True)
class ModelRow:
    id: str
    path: str
    size_bytes: int
    kv_bytes: int | None
    kv_estimated: bool
    verdict: str
    reason: str
    frameworks: tuple[str, ...]
    """Those that can serve it, installed or not."""
    draft: str | None
    role: str
    format: str
    store: str
    quantisation: str | None
    ctx_tokens: int
    unservable: dict[str, str]
    """Why each of the other frameworks cannot."""
    draft_frameworks: tuple[str, ...] = ()
    """Those that can use its draft."""


def list_models(home: Home, config: Config, ctx_tokens: int | None = None) -> tuple[ModelRow, ...]:
    """With no `ctx_tokens`, each model is judged at the context that a run would give it."""
    require_context(ctx_tokens)
    memory, known = probes.memory(), frameworks(config).values()
    models = {model.id: model for model in discover(home, config)}
    return tuple(_row(m, models.get(m.draft or ""), memory, ctx_tokens, known) for m in models.values())


def require_context(ctx_tokens: int | None) -> None:
    if ctx_tokens is not None and not MIN_CTX_TOKENS <= ctx_tokens <= MAX_CTX_TOKENS:
        raise InputError(
            f"A context of {ctx_tokens} tokens cannot be used. Choose {MIN_CTX_TOKENS} to {MAX_CTX_TOKENS:,}."
        )


def default_model(framework: Framework, models: Sequence[Model], memory: Memory) -> Model | None:
    """For a framework with no chosen model: the largest that fits with room to spare, else the smallest.

    Among those that fit alike, the models in the framework's own store come first.
    """

    kind = framework.config.like or framework.id

    def preference(model: Model) -> tuple[object, ...]:
        verdict = assess(model, DEFAULT_CTX_TOKENS, memory).verdict
        # Other servers may load a pack, but it is made for MTPLX, which does not speculate without one.
        suited = (model.mtplx_pack == (kind == "mtplx"), model.store == kind)
        size = model.size_bytes if verdict == "ready" else -model.size_bytes
        return verdict == "ready", verdict != "too-large", suited, size

    servable = [model for model in models if not framework.cannot_serve(model)]
    return max(servable, key=preference, default=None)


def _row(
    model: Model, draft: Model | None, memory: Memory, ctx_tokens: int | None, known: Collection[Framework]
) -> ModelRow:
    fit = assess(model, ctx_tokens or largest_context(model, DEFAULT_CTX_TOKENS, memory), memory)
    objections = {framework.id: framework.cannot_serve(model) for framework in known}
    return ModelRow(
        id=model.id,
        path=str(model.path),
        size_bytes=model.size_bytes,
        kv_bytes=fit.kv_bytes,
        kv_estimated=bool(fit.kv_bytes and model.kv and model.kv.approximate),
        verdict=fit.verdict,
        reason=fit.reason,
        frameworks=tuple(name for name, objection in objections.items() if not objection),
        draft=model.draft,
        role=model.role,
        format=model.format,
        store=model.store,
        quantisation=model.quantisation,
        ctx_tokens=fit.ctx_tokens,
        unservable={name: objection for name, objection in objections.items() if objection},
        draft_frameworks=tuple(
            f.id for f in known if draft and not (objections[f.id] or f.cannot_draft(draft))
        ),
    )
