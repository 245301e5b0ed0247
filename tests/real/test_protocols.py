"""Messages and Responses, from their makers' clients, through the meter to real servers."""

import contextlib

import pytest

from benchtest.cancel import Cancel
from benchtest.frameworks.registry import TIMING_KEYS
from benchtest.frameworks.warmup import prove_protocols
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.records.plan import Settings
from benchtest.tasks.prose import prose
from tests.meter.test_protocols import message, response
from tests.real.test_servers import CTX_TOKENS, MODELS, PROMPT, order_for, serving

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]

MAX_TOKENS = 24


@pytest.mark.parametrize("name", ["llamacpp", "ollama", "mlxlm"])
def test_both_protocols_are_passed_through_or_translated_and_timed(name, home, servers):
    servers(ctx_tokens=CTX_TOKENS)
    settings, system = Settings(temperature=0), prose("system", 500)
    policy = RequestPolicy(settings, MAX_TOKENS, CTX_TOKENS, "abc", timing_keys=TIMING_KEYS)
    with serving(home, name, order_for(home, MODELS[name])) as server:
        target = prove_protocols(server.target, settings, Cancel())
        with contextlib.closing(Meter(target, policy)) as meter:
            turns = [{"role": "user", "content": PROMPT}]
            said = message(meter, True, system=system, messages=turns, is_strict=name == "mlxlm")
            told = response(meter, True, instructions=system, input=turns, is_strict=name == "mlxlm")
    first, second = meter.calls
    assert said.content[0].text and told.output_text
    assert [(c.protocol, c.translated) for c in meter.calls] == [
        (p, name == "mlxlm") for p in ("messages", "responses")
    ]
    for call in meter.calls:
        assert (call.error, call.finish_reason, call.output_tokens) == (None, "length", MAX_TOKENS)
        assert call.ttft_s > 0 and call.decode_tokens > MAX_TOKENS / 2
    assert first.prompt_tokens == second.prompt_tokens > 100
    assert first.prompt_tokens == said.usage.input_tokens + (said.usage.cache_read_input_tokens or 0)
    assert second.cached_tokens is None if name == "ollama" else second.cached_tokens > 100
