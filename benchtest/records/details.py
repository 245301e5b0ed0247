"""The part of a cell's record that depends on the kind of task."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Detail:
    kind: str = ""

    @staticmethod
    def variants() -> list[type[Detail]]:
        """What the codec reads a detail as."""
        from benchtest.records.kinds import kinds  # which needs the records

        return [kind.detail for kind in kinds().values()]


@dataclass(frozen=True)
class HarnessDetail(Detail):
    """What the kinds that use a harness have in common."""

    files: tuple[str, ...] = ()
    """Everything that the harness made, relative to the data folder."""
    truncated: bool = False
    continuations: int = 0
    tool_calls: int | None = None
    failed_tool_calls: int | None = None
    overhead_chars: int | None = None
    """What the harness adds to the task in its first request: system text, tools and wrapping."""
    not_checked: str | None = None
    """Why `works` is null."""


@dataclass(frozen=True)
class BuildDetail(HarnessDetail):
    kind: Literal["build"] = "build"
    screenshot: str | None = None
    console_errors: tuple[str, ...] = ()
    is_words: bool = False
    """In a shared run, which names no artifact: the answer to a custom prompt held no page."""


@dataclass(frozen=True)
class RepositoryDetail(HarnessDetail):
    kind: Literal["repository"] = "repository"
    fixed: int = 0
    """The tests that should now pass, and do."""
    broken: int = 0
    """The tests that must still pass, and do not. Each cancels one of `fixed`."""
    guarding: int = 0
    """All those that must still pass."""
    set_aside: tuple[str, ...] = ()
    """Changes to the tests or to their runner, which the test run did not get."""
    test_log: str | None = None
    """Relative to the data folder."""


@dataclass(frozen=True)
class QuestionResult:
    id: str
    category: str
    passed: bool | None
    """None when it has no strict grade: skipped, lost in transport, or for the judge alone."""
    reason: str = ""
    partial: float | None = None
    judge_score: float | None = None
    """From 0 to 1. A signal, never part of the score."""
    judge_reason: str | None = None
    judge_passed: bool | None = None
    """Whether the judge gave 3 or more out of 5. A signal too."""
    retries: int = 0
    call: int | None = None
    prompt: str | None = None
    reply: str | None = None
    reasoning: str | None = None


@dataclass(frozen=True)
class SuiteDetail(Detail):
    kind: Literal["suite"] = "suite"
    questions: tuple[QuestionResult, ...] = ()


@dataclass(frozen=True)
class DepthPoint:
    depth_tokens: int
    cached: bool
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    ttft_s: float | None = None
    pp: float | None = None
    tgs: float | None = None
    tgs_coverage: float | None = None
    skipped: str | None = None


@dataclass(frozen=True)
class ConcurrencyPoint:
    streams: int
    requests: int = 0
    total_tps: float | None = None
    speedup: float | None = None
    p50_latency_s: float | None = None
    p95_latency_s: float | None = None
    skipped: str | None = None


@dataclass(frozen=True)
class SpeedDetail(Detail):
    kind: Literal["speed"] = "speed"
    prompt_kind: str = ""
    output_tokens: int = 0
    output_held_equal: bool = False
    depths: tuple[DepthPoint, ...] = ()
    concurrency: tuple[ConcurrencyPoint, ...] = ()


@dataclass(frozen=True)
class ReplayDetail(Detail):
    kind: Literal["replay"] = "replay"
    source: str = ""
    """RUN_ID/CELL, or `session`."""
    requests: int = 0
    same_work_s: float | None = None
    """The time for the recorded work: prefill, decode and unattributed together."""
    prefill_s: float | None = None
    decode_s: float | None = None
    unattributed_s: float | None = None
    scaled_calls: int = 0
    """Replies that ended early, whose missing tokens are charged at the measured rate."""
    scaled_s: float = 0
    """That charge, which `decode_s` includes."""
    read_tokens: int | None = None
    """Prompt tokens that were not served from cache."""
    original_read_tokens: int | None = None


@dataclass(frozen=True)
class RecordingDetail(Detail):
    kind: Literal["recording"] = "recording"


@dataclass(frozen=True)
class PromptDistance:
    id: str
    words: int = 0
    """Those that were compared: up to the first that differs from the reference's, and that one."""
    has_parted: bool = False
    tokens: int = 0
    """Those at which both gave probabilities, after the same text."""
    divergence_nats: float = 0
    """The sum over `tokens`."""
    margin_nats: float | None = None
    prompt_tokens: int | None = None
    is_refused: bool = False


@dataclass(frozen=True)
class FidelityDetail(Detail):
    kind: Literal["fidelity"] = "fidelity"
    is_reference: bool = False
    """Its figures are then against its own first answers."""
    divergence_nats: float | None = None
    agreement: float | None = None
    margin_nats: float | None = None
    distances: tuple[PromptDistance, ...] = ()


def marks_of(
    detail: Detail | None, categories: Collection[str] | None = None, field: str = "passed"
) -> dict[str, float]:
    """By question, for those that have one."""
    return {
        question.id: float(mark)
        for question in (detail.questions if isinstance(detail, SuiteDetail) else ())
        if (mark := getattr(question, field)) is not None
        and (categories is None or question.category in categories)
    }
