"""Which model to get: those that are not downloaded and would fit this machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.config import Config, load_config
from benchtest.frameworks.registry import discover, frameworks
from benchtest.home import Home
from benchtest.machine import probes
from benchtest.machine.facts import Memory
from benchtest.models.fit import DEFAULT_CTX_TOKENS, assess
from benchtest.models.model import Model
from benchtest.models.names import name_key
from benchtest.models.suggestions import Download, downloads
from benchtest.orchestrator.planning.catalog import require_context
from benchtest.reports.standard import seconds
from benchtest.sharing.datasets import community_samples
from benchtest.sharing.ranks import Sample, boards


@dataclass(frozen=True)
class Suggestion:
    model: str
    size_gb: float
    purpose: str
    command: str
    size_bytes: int
    quantisation: str
    source: str
    verdict: str
    reason: str
    frameworks: tuple[str, ...]
    """Those that can serve it, installed or not."""
    speed: str | None
    """In words, from others' standard runs on such a machine."""


def suggest_models(home: Home, ctx_tokens: int | None = None) -> tuple[Suggestion, ...]:
    config, samples = load_config(home), list(community_samples(home, probes.describe()))
    return suggestions(config, discover(home, config), probes.memory(), ctx_tokens, samples)


def suggestions(
    config: Config,
    models: Sequence[Model],
    memory: Memory,
    ctx_tokens: int | None = None,
    samples: Sequence[Sample] = (),
) -> tuple[Suggestion, ...]:
    """Largest first. `samples` are from machines like this one."""
    require_context(ctx_tokens)
    ctx_tokens = ctx_tokens or DEFAULT_CTX_TOKENS
    known = [framework for framework in frameworks(config).values() if framework.built_in]
    found = []
    for download in downloads():
        fit = assess(model := download.as_model(), ctx_tokens, memory)
        if fit.verdict == "too-large" or fit.ctx_tokens < ctx_tokens or any(map(download.is_same_as, models)):
            continue
        found.append(
            Suggestion(
                model=download.model,
                size_gb=round(download.size_bytes / 1e9, 1),
                purpose=download.purpose,
                command=download.command,
                size_bytes=download.size_bytes,
                quantisation=download.quantisation,
                source=download.source,
                verdict=fit.verdict,
                reason=fit.reason,
                frameworks=tuple(framework.id for framework in known if not framework.cannot_serve(model)),
                speed=_speed(download, samples),
            )
        )
    return tuple(found)


def _speed(download: Download, samples: Sequence[Sample]) -> str | None:
    def is_of_it(sample: Sample) -> bool:
        recipe = sample.result.recipe
        is_alike = name_key(sample.result.who.model) == name_key(download.model) and not recipe.lossy
        return is_alike and (recipe.quantisation or "").lower() == download.quantisation.lower()

    rows = [row for board in boards(filter(is_of_it, samples)) for row in board.rows]
    if not rows:
        return None
    best = min(rows, key=lambda row: row.time_s)
    runs = f"{len(best.samples)} run{'s' * (len(best.samples) > 1)}"
    return f"{seconds(best.time_s)} for the agent session on {best.samples[0].server[0]} ({runs})"
