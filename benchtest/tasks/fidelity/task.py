"""The reference answers twice, and saves its first answers. Every later cell is set against those."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchtest.analysis.fidelity import with_totals
from benchtest.chat.reply import is_overflow
from benchtest.chat.target import Json
from benchtest.codec import ShapeError, decode, encode
from benchtest.errors import InputError
from benchtest.files import read_json, write_atomic
from benchtest.records.details import FidelityDetail, PromptDistance
from benchtest.records.figures import UNTIMED_LABEL
from benchtest.tasks.base import Context, MeteredReply, Outcome, Session, TaskInfo, fingerprint
from benchtest.tasks.fidelity.answers import Answer, answer_of
from benchtest.tasks.fidelity.distance import distance
from benchtest.tasks.fidelity.prompts import Prompt, prompts
from benchtest.tasks.session.task import tokens_needed

FIDELITY_ID = "fidelity"
ANSWERS_NAME = "answers.json"
_LOGPROBS = (("logprobs", True), ("top_logprobs", 10))  # mlx-lm lists 11 at most


def load_fidelity(asked: tuple[Prompt, ...] = ()) -> FidelityTask:
    asked = asked or prompts()
    about = f"{len(asked)} prompts, to see whether each contestant answers as the reference does."
    version = fingerprint([prompt.request for prompt in asked])
    return FidelityTask(
        TaskInfo(FIDELITY_ID, "Fidelity", FIDELITY_ID, about, version, salted=False, temperature=0), asked
    )


@dataclass(frozen=True)
class FidelityTask:
    info: TaskInfo
    prompts: tuple[Prompt, ...]

    def within(self, ctx_tokens: int) -> FidelityTask:
        fitting = (p for p in self.prompts if tokens_needed(p.request, p.request["max_tokens"]) <= ctx_tokens)
        if not (asked := tuple(fitting)):
            raise InputError(f"No prompt of {FIDELITY_ID} fits a context of {ctx_tokens:,}. Raise --ctx.")
        return load_fidelity(asked)

    def run(self, session: Session) -> Outcome:
        context, asker = session.context, _Asker(session)
        detail = FidelityDetail(is_reference=context.is_reference)
        if (reference := _saved_answers(context)) is None:
            reference = asker.answers(self.prompts)
            write_atomic(context.cell_dir / ANSWERS_NAME, json.dumps(encode(reference)))
        asked = [prompt for prompt in self.prompts if prompt.id in reference]
        # Another order leaves other things in the cache, and so shows what rounding alone does.
        own = asker.answers(asked[::-1] if context.is_reference else asked)
        session.stop_clock()
        if asker.error:
            return Outcome(detail, failure="server", error=asker.error)
        rows = tuple(
            distance(p.id, reference[p.id], own[p.id], "tools" in p.request)
            if p.id in own
            else PromptDistance(p.id, is_refused=p.id in asker.refused)
            for p in asked
        )
        silent = "the server" if any(s.top for a in reference.values() for s in a.steps) else "the reference"
        detail = with_totals(replace(detail, distances=rows))
        reasons = {
            "divergence_nats": f"{silent} gives too few log-probabilities",
            "agreement": "the answers were empty",
        }
        return Outcome(
            detail, unmeasured={k: why for k, why in reasons.items() if getattr(detail, k) is None}
        )


def _saved_answers(context: Context) -> dict[str, Answer] | None:
    """None for the reference's first cell, which is to make them."""
    cells = (c for c in context.earlier if c.status == "done" and getattr(c.detail, "is_reference", False))
    paths = [context.cell_dir.with_name(cell.id) / ANSWERS_NAME for cell in cells]
    if path := next((path for path in paths if path.is_file()), None):
        try:
            return decode(dict[str, Answer], read_json(path))
        except ShapeError as error:
            raise InputError(f"{path} is damaged: {error}. Start a new run.") from None
    if paths:
        raise InputError(f"The reference's answers are gone from {paths[0].parent}. Start a new run.")
    if not context.is_reference:
        raise InputError(
            "The reference has given no answers to compare with. Mend it and run the failed cells again, "
            "or name another with --reference."
        )
    return None


class _Asker:
    def __init__(self, session: Session) -> None:
        self._session, self._logprobs = session, dict(_LOGPROBS)
        self.refused: set[str] = set()
        self.error: str | None = None

    def answers(self, asked: Sequence[Prompt]) -> dict[str, Answer]:
        found = {}
        for number, prompt in enumerate(asked):
            if self.error or self._session.context.cancel.is_set:
                break
            if number % 10 == 0:
                self._session.narrate("step", f"prompt {number + 1} of {len(asked)}")
            answered = self._ask(prompt.request)
            error, status = answered.reply.error, answered.reply.http_status or 0
            if "prompt-cut" in answered.call.flags or (error and is_overflow(error)):
                continue
            if not error:
                found[prompt.id] = answer_of(answered.reply)
            elif "tools" in prompt.request and status >= 400:
                self.refused.add(prompt.id)
            elif not self._session.context.cancel.is_set:
                self.error = f"the prompt {prompt.id} failed: {error}"
        return found

    def _ask(self, request: Json) -> MeteredReply:
        """Some servers refuse log-probabilities with tools, and some refuse them altogether."""
        extra = {} if "tools" in request else self._logprobs
        answered = self._session.ask({**request, **extra}, label=UNTIMED_LABEL)
        if extra and (answered.reply.http_status or 0) >= 400:
            answered = self._session.ask(request, label=UNTIMED_LABEL)
            self._logprobs = self._logprobs if answered.reply.error else {}
        return answered
