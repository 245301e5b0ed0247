"""A suite as a task: ask every question, stop the clock, then grade."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from benchtest.cancel import Cancel
from benchtest.chat.reply import Reply
from benchtest.codec import decode, encode
from benchtest.config import load_config
from benchtest.grading.answers.base import Sandbox
from benchtest.grading.answers.code import Code
from benchtest.grading.answers.referee import Referee
from benchtest.home import Home
from benchtest.machine.sandbox import confinement
from benchtest.meter.trace import TRACE_NAME, read_trace
from benchtest.records.details import QuestionResult, SuiteDetail
from benchtest.records.run import Cell, Run, Works
from benchtest.tasks.base import Outcome, Session, TaskInfo, fingerprint
from benchtest.tasks.prose import prose
from benchtest.tasks.suites.asking import Attempt, ask_all
from benchtest.tasks.suites.marking import mark_again, mark_all
from benchtest.tasks.suites.server_faults import Setback
from benchtest.tasks.suites.suite import Suite
from benchtest.tasks.versions import GRADERS_VERSION, versioned

# With more than half of it lost, a score says more about the server than about the model.
MIN_GRADED_SHARE = 0.5
# Up to this share of the prompts may come whole from cache before the cell's times are void.
MAX_CACHED_SHARE = 0.1


class SuiteTask:
    def __init__(self, suite_id: str, suite: Suite, *, private: bool) -> None:
        self.suite = suite
        questions = suite.questions
        # A sample stands for the long text, so that a change to its generator changes the fingerprint.
        samples = [prose(q.haystack.seed, 500) for q in questions if q.haystack]
        asked = [(q.messages, q.max_tokens, q.request, q.haystack, q.grader is None) for q in questions]
        self.first_fingerprint = fingerprint([encode(questions), samples])
        """What the first release recorded for these questions."""
        self.info = TaskInfo(
            id=suite_id,
            name=suite.name or suite_id,
            kind="suite",
            description=suite.description or f"{len(questions):,} questions of your own.",
            fingerprint=versioned(self.first_fingerprint, GRADERS_VERSION),
            prompt_fingerprint=fingerprint([encode(asked), samples]),
            checks_fingerprint=fingerprint(
                [encode([(q.id, q.category, q.grader) for q in questions]), GRADERS_VERSION]
            ),
            private=private,
            salted=False,
            temperature=max(question.request.get("temperature", 0) for question in questions),
            runs_code=any(isinstance(question.grader, Code) for question in questions),
            needs_judge=all(question.grader is None for question in questions),
            warnings=suite.warnings,
        )

    def run(self, session: Session) -> Outcome:
        context = session.context
        sandbox = confinement.probe(context.home) if self.info.runs_code else None
        is_open = sandbox is not None and sandbox.method is None
        consent = context.settings.allow_unconfined or context.config.allow_unconfined
        refusal = _no_code(sandbox) if sandbox and is_open and not consent else None

        session.start_clock()
        attempts = ask_all(self.suite.questions, session, refusal)
        session.stop_clock()
        results = mark_all(attempts, session, allow_unconfined=is_open and consent)

        setback = None if context.cancel.is_set else _shortfall(attempts, results)
        flags = {"unconfined": is_open and consent, "cache-leak": _was_cached(attempts)}
        return Outcome(
            detail=SuiteDetail(questions=tuple(results)),
            works=_works(results),
            failure=setback.failure if setback else None,
            error=setback.reason if setback else None,
            flags=tuple(slug for slug, is_raised in flags.items() if is_raised),
        )

    def score_again(self, home: Home, run: Run, cell: Cell, stop: Cancel) -> Cell:
        """From the trace, as the cell keeps only the ends of a long reply."""
        if not (isinstance(cell.detail, SuiteDetail) and cell.detail.questions and cell.calls):
            return cell
        trace = read_trace(home.cell_dir(run.id, cell.id) / TRACE_NAME)
        replies = {call.index: decode(Reply, call.reply, strict=False) for call in trace}
        consent = run.plan.settings.allow_unconfined or load_config(home).allow_unconfined
        home.work.mkdir(exist_ok=True)
        with Referee(Sandbox(home, home.work, consent, lambda: stop.is_set)) as referee:
            results = tuple(
                mark_again(
                    self.suite.questions, cell.detail.questions, replies, referee, cell.recipe.thinking
                )
            )
        return replace(cell, works=_works(results), detail=replace(cell.detail, questions=results))


def _works(results: Sequence[QuestionResult]) -> Works | None:
    graded = [result.passed for result in results if result.passed is not None]
    return Works(sum(graded), len(graded)) if graded else None


def _no_code(sandbox: confinement.Confinement) -> str:
    return (
        f"code cannot be confined here ({sandbox.problem}). See `benchtest doctor`, or set allow_unconfined"
    )


def _was_cached(attempts: Sequence[Attempt]) -> bool:
    """Questions carry no salt, so a server that benchtest cannot restart may remember them from before."""
    usages = [attempt.answer.reply.usage for attempt in attempts if attempt.answer and not attempt.retries]
    # A server reads the last token of a cached prompt again.
    hits = sum(u.cached_tokens >= u.prompt_tokens - 1 for u in usages if u.cached_tokens and u.prompt_tokens)
    return hits > MAX_CACHED_SHARE * len(usages)


def _shortfall(attempts: Sequence[Attempt], results: Sequence[QuestionResult]) -> Setback | None:
    """Why the cell failed, if too little of it could be graded.

    Questions that were skipped beforehand, or that this server or context cannot take, count only when there
    is nothing else: a needle suite on an 8k endpoint is a true result as far as it goes.
    """
    # A reason's first line alone: what a judge wrote follows it, and may quote a private question.
    causes = [
        attempt.setback or Setback("benchtest", (result.judge_reason or result.reason).partition("\n")[0])
        for attempt, result in zip(attempts, results, strict=True)
        if result.passed is None and result.judge_score is None
    ]
    graded = len(results) - len(causes)
    skipped = {attempt.setback for attempt in attempts if attempt.skipped}
    lost = [cause for cause in causes if cause not in skipped and cause.failure not in ("context", "tools")]
    if graded and graded >= MIN_GRADED_SHARE * (graded + len(lost)):
        return None
    failure = Counter(cause.failure for cause in lost or causes).most_common(1)[0][0]
    first = next(cause for cause in lost or causes if cause.failure == failure)
    return Setback(
        failure,
        f"{graded} of {len(results)} questions could be graded. The first that could not: {first.reason}",
    )
