import itertools
import threading

import pytest

from benchtest.errors import InputError
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.tasks.prose import prose
from tests.support.scripted import DONE, ScriptedServer, Whole, chunk, says, usage


def shared_chars(one, other):
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


class Caching:
    """A model with a prefix cache that outlives runs, as one on disk does."""

    def __init__(self, limit_tokens=100_000, reply_tokens=None):
        self.seen, self.limit_tokens, self.reply_tokens = [], limit_tokens, reply_tokens

    def __call__(self, request):
        prompt = "".join(message["content"] for message in request["messages"])
        if len(prompt) // 4 > self.limit_tokens:
            return Whole(400, {"error": {"message": "the request exceeds the available context size"}})
        cached = max((shared_chars(prompt, old) for old in self.seen), default=0)
        self.seen.append(prompt)
        tokens = min(request["max_tokens"], self.reply_tokens or 10**6)
        text = prose(prompt, 4 * tokens)[: 4 * tokens]
        return says(text, "length", 0.004, prompt=len(prompt) // 4, cached=cached // 4)


def test_the_speed_task_keeps_cold_prompts_cold_and_skips_what_does_not_fit(run_plan):
    settings = {"depths": [1000, 2000, 9000], "concurrency": [], "max_tokens": 24, "repeats": 2}
    with ScriptedServer(Caching(limit_tokens=4000)) as server:
        runs = [run_plan(endpoints=[server.url], tasks=["speed"], settings=settings) for _ in range(2)]
    for cell in (cell for run in runs for cell in run.cells):
        assert (cell.status, cell.harness, cell.detail.output_held_equal) == ("done", "raw", True)
        *measured, too_deep, _ = cell.detail.depths
        assert [(p.depth_tokens, p.cached) for p in measured] == [
            (1000, False),
            (1000, True),
            (2000, False),
            (2000, True),
        ]
        for point in measured:
            assert point.depth_tokens <= point.prompt_tokens <= 1.5 * point.depth_tokens
            assert point.cached_tokens > point.depth_tokens if point.cached else point.cached_tokens <= 1
        assert "context size" in too_deep.skipped
        assert too_deep.tgs is None


def test_the_sweep_really_sends_its_streams_at_once(run_plan):
    together, model = threading.Barrier(3, timeout=30), Caching()

    def once_three_are_waiting(request):
        together.wait()
        return model(request)

    settings = {"depths": [], "concurrency": [1, 3], "max_tokens": 24}
    with ScriptedServer(model, model, once_three_are_waiting) as server:
        (cell,) = run_plan(endpoints=[server.url], tasks=["speed"], settings=settings).cells
    one, three = cell.detail.concurrency
    assert (one.requests, one.speedup, three.requests) == (2, 1, 6)
    assert three.speedup == pytest.approx(three.total_tps / one.total_tps, abs=0.001)
    assert min(call.duration_s for call in cell.calls) <= three.p50_latency_s <= three.p95_latency_s


def test_a_depth_beyond_the_context_is_not_sent(run_plan, fakes):
    fakes(a=("--say", "My context is {ctx} tokens."))
    settings = {"depths": [256, 4096], "concurrency": [], "ctx_tokens": 2048}
    (cell,) = run_plan(frameworks=["a"], tasks=["speed"], settings=settings).cells
    assert len(cell.calls) == 2
    assert "the server has 2,048" in cell.detail.depths[2].skipped


def test_a_replay_sends_the_recorded_history_and_scales_short_replies(run_plan, bench):
    parts = [
        says(prose(str(n), 400)[:400], finish, 0) for n, finish in enumerate(("length", "length", "stop"))
    ]
    with ScriptedServer(*parts) as original:
        recorded = run_plan(endpoints=[original.url], harnesses=["rawplus"])
    task = f"replay:{recorded.id}/c001"
    with ScriptedServer(Caching()) as full, ScriptedServer(Caching(reply_tokens=40)) as short:
        run = run_plan(endpoints=[f"full={full.url}", f"short={short.url}"], tasks=[task])

    def unsalted(server):
        return [[m["content"].split("]\n")[-1] for m in request["messages"]] for request in server.requests]

    assert unsalted(full) == unsalted(short) == unsalted(original)
    assert [request["max_tokens"] for request in full.requests] == [100] * 3
    whole, scaled = run.cells
    assert (whole.detail.scaled_calls, whole.detail.scaled_s, scaled.detail.scaled_calls) == (0, 0, 3)
    assert scaled.detail.scaled_s == pytest.approx(180 / scaled.tgs, abs=1e-5)
    for detail in (whole.detail, scaled.detail):
        parts_s = detail.prefill_s + detail.decode_s + detail.unattributed_s
        assert detail.same_work_s == pytest.approx(parts_s, abs=1e-5)
        assert detail.read_tokens < detail.original_read_tokens == recorded.cells[0].prompt_tokens
    assert whole.recipe.private
    with pytest.raises(InputError, match='no cell "c002"'):
        bench.preview(
            parse_plan({"endpoints": [{"url": full.url, "model": "m"}], "tasks": [task[:-1] + "2"]})
        )


def test_a_reply_that_was_held_back_is_scaled_by_the_servers_own_rate(run_plan):
    with ScriptedServer(says(prose("long", 8000), gap_s=0)) as original:
        recorded = run_plan(endpoints=[original.url])
    counts = usage(500, 41) | {
        "timings": {"prompt_ms": 100, "predicted_ms": 400, "predicted_per_second": 100}
    }
    with ScriptedServer([0.5, chunk(content=prose("short", 160)), chunk("stop"), counts, DONE]) as server:
        (cell,) = run_plan(endpoints=[server.url], tasks=[f"replay:{recorded.id}/c001"]).cells
    assert cell.tgs_source == "server" and cell.detail.same_work_s
    assert cell.detail.scaled_s == pytest.approx((recorded.cells[0].output_tokens - 41) / cell.tgs)


def test_a_replay_is_not_scaled_by_a_thin_rate(run_plan):
    with ScriptedServer(says(prose("long", 8000), gap_s=0)) as original:
        task = f"replay:{run_plan(endpoints=[original.url]).id}/c001"
    hidden = usage(500, 400)
    hidden["usage"]["completion_tokens_details"] = {"reasoning_tokens": 360}
    shown = [step for word in prose("short", 400).split()[:40] for step in (0.01, chunk(content=word))]
    with ScriptedServer([*shown, chunk("stop"), hidden, DONE]) as server:
        (cell,) = run_plan(endpoints=[server.url], tasks=[task]).cells
    assert cell.tgs and cell.detail.same_work_s is None
    assert "too few tokens" in cell.unmeasured["same_work_s"]
