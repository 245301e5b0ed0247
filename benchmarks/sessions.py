"""Seeded agent sessions on a simulated server, healthy or with one planted fault.

The server has a tokenizer, a chat template and a cache of tokens of its own, and shares no code with
benchtest.findings. A cache fault's true cost is the extra wait over the same session without the fault.
"""

from __future__ import annotations

import bisect
import functools
import json
import random
import re
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]

# By what is planted: the kind and the cause that it should get.
FAULTS = {
    "time stamp": ("prefix-changed", "agent"),
    "tools reordered": ("prefix-changed", "agent"),
    "result pruned": ("prefix-changed", "agent"),
    "cache off": ("cache-missed", "server"),
    "cache flushed": ("cache-missed", "server"),
    "one slot": ("cache-evicted", "agent"),
    "compaction": ("compaction", "agent"),
    "no parser": ("tool-call-as-text", "server"),
    "broken call": ("tool-call-as-text", "model"),
    "call dropped": ("tool-call-lost", "unknown"),
    "empty call": ("tool-call-lost", "server"),
    "key missing": ("tool-arguments-invalid", "model"),
    "arguments doubled": ("tool-arguments-invalid", "server"),
    "loop": ("tool-call-repeated", "model"),
}
_WORDS = """the a of to and in file test value return board piece render update state function const index
handler request parse result configuration implementation should when before never always check with"""
_TOKEN = re.compile(r"<\|\w+\|>| ?[A-Za-z]{1,8}|\d|\s+|.")
_SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "text": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["path"],
    "additionalProperties": False,
}


@functools.lru_cache(maxsize=512)
def tokens_of(text: str) -> list[str]:
    return _TOKEN.findall(text)


def prose(rng: random.Random, words: int) -> str:
    chosen = rng.choices(_WORDS.split(), k=words)
    return "".join(word + rng.choices((" ", ". ", ".\n"), (12, 1, 1))[0] for word in chosen).strip()


def listing(rng: random.Random, words: int) -> str:
    """Twice as many tokens to a character as prose."""
    return "\n".join(f"{n}: {prose(rng, 3)}({rng.randrange(999)});" for n in range(words // 10 + 1))


@dataclass(frozen=True)
class Said:
    content: str = ""
    reasoning: str = ""
    call: tuple[str, str] | None = None
    unsent: str = ""
    finish: str = ""


@dataclass(frozen=True)
class Exchange:
    request: Json
    start_s: float
    reads: list[tuple[float, bytes]]
    wait_s: float = 0
    status: int = 200

    @property
    def duration_s(self) -> float:
        return self.reads[-1][0]


class Server:
    def __init__(self, rng: random.Random, slots: int) -> None:
        self._rng, self.slots, self.cached = rng, slots, list[list[str]]()
        self._pp, self._tgs = 10 ** rng.uniform(2, 3.4), 10 ** rng.uniform(1, 2)
        self._fixed_s, self._noise = rng.uniform(0.005, 0.15), rng.choice((0.02, 0.05, 0.15))
        self._doubling_tokens = rng.choice((15_000, 40_000, 100_000))
        self._block = rng.choice((1, 1, 1, 16, 64, 256))
        self._tools_first, self._drops_reasoning = rng.random() < 0.5, rng.random() < 0.6
        self.counts = rng.choices(("true", "none", "zero"), (6, 3, 1))[0]
        self._holds_calls, self._has_timings = rng.random() < 0.4, rng.random() < 0.4

    def rendered(self, request: Json) -> list[str]:
        system, *messages = request["messages"]
        opening = [f"<|system|>{_text(system)}", json.dumps(request.get("tools", ""))]
        texts = opening[::-1] if self._tools_first else opening
        asked = max(at for at, message in enumerate(messages) if message["role"] == "user")
        for at, message in enumerate(messages):
            keeps = message["role"] == "assistant" and (at > asked or not self._drops_reasoning)
            thought = f"<|think|>{message.get('reasoning_content', '')}<|answer|>" if keeps else ""
            calls = "".join(json.dumps(call["function"]) for call in message.get("tool_calls", ()))
            texts.append(f"<|{message['role']}|>{thought}{_text(message)}{calls}<|end|>")
        return [token for text in (*texts, "<|assistant|><|think|>") for token in tokens_of(text)]

    def answer(self, request: Json, said: Said, start_s: float) -> Exchange:
        prompt = self.rendered(request)
        hit = self._reuse(prompt)
        depth = (hit + len(prompt)) / 2
        reading_s = (len(prompt) - hit) / self._pp * (1 + depth / self._doubling_tokens)
        wait_s = (self._fixed_s + reading_s) * self._rng.lognormvariate(0, self._noise)
        deltas: list[Json | None] = [{"reasoning_content": token} for token in tokens_of(said.reasoning)]
        deltas += [{"content": token} for token in tokens_of(said.content)]
        deltas += [None] * len(tokens_of(said.unsent))
        if said.call:
            name, arguments = said.call
            pieces = tokens_of(arguments)
            whole = [*[None] * len(pieces), _call_delta(arguments, name)]
            deltas += whole if self._holds_calls else [_call_delta("", name), *map(_call_delta, pieces)]
        usage: Json = {"prompt_tokens": len(prompt), "completion_tokens": len(deltas)}
        if self.counts != "none":
            usage["prompt_tokens_details"] = {"cached_tokens": hit if self.counts == "true" else 0}
        writing_s = (len(deltas) - 1) / self._tgs
        timings = {"prompt_ms": wait_s * 1000, "predicted_ms": writing_s * 1000, "predicted_n": len(deltas)}
        ending = _event({}, said.finish or ("tool_calls" if said.call else "stop"))
        last = {"choices": [], "usage": usage, **({"timings": timings} if self._has_timings else {})}
        reads = [(wait_s + at / self._tgs, _event(delta)) for at, delta in enumerate(deltas) if delta]
        reads.append(
            (wait_s + writing_s + 0.001, ending + f"data: {json.dumps(last)}\n\ndata: [DONE]\n\n".encode())
        )
        return Exchange(request, start_s, reads, wait_s)

    def _reuse(self, prompt: list[str]) -> int:
        def common(held: list[str]) -> int:
            return bisect.bisect(range(1, len(held) + 1), False, key=lambda n: held[:n] != prompt[:n])

        hit, held = max(((common(held), held) for held in self.cached), default=(0, []))
        if held and hit > len(held) - 32:
            self.cached.remove(held)
        self.cached = [prompt, *self.cached][: self.slots]
        return min(hit, len(prompt) - 1) // self._block * self._block


def _text(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _call_delta(arguments: str, name: str = "") -> Json:
    opening = {"id": "call", "type": "function"} if name else {}
    function = {"arguments": arguments, **({"name": name} if name else {})}
    return {"tool_calls": [{"index": 0, **opening, "function": function}]}


def _event(delta: Json, finish: str | None = None) -> bytes:
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


@dataclass
class Talk:
    system: str
    tools: list[Json]
    messages: list[Json] = field(default_factory=list)


class Session:
    """Does the same work with or without a cache fault, so that their waits can be subtracted."""

    def __init__(self, seed: int, fault: str | None = None, is_twin: bool = False) -> None:
        rng = self._rng = random.Random(f"agent {seed}")
        self._planned, self._fault = fault, None if is_twin else fault
        slots = {"cache off": 0, "one slot": 1}.get(self._fault or "", 64)
        self.server = Server(random.Random(f"server {seed}"), slots)
        self.exchanges: list[Exchange] = []
        self.wasted_s = self._now_s = 0.0
        self._thinks, self._marks, self._reminds = (rng.random() < share for share in (0.5, 0.3, 0.2))
        tools = [
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": prose(rng, rng.randint(20, 500)),
                    "parameters": _SCHEMA,
                },
            }
            for name in ("read", "write", "run", "grep", "task")[: rng.randint(3, 5)]
        ]
        self._talk = Talk(
            prose(rng, rng.randint(400, 5000)), tools, [_user(prose(rng, rng.randint(20, 300)))]
        )
        self._stamp_at = rng.choice((0, 79, len(self._talk.system) // 2))
        turns = rng.randint(6, 16)
        planted_at = rng.randint(3, turns - 2)
        if rng.random() < 0.4:
            self._title()
        for turn in range(turns):
            if turn == planted_at and fault:
                self._plant(fault)
            elif turn and fault != "one slot" and rng.random() < 0.35:
                rng.choice(
                    (self._follow_up, self._sub_agent, self._retry, self._debug, self._poll, self._title)
                )()
            self._use_tool(self._talk, is_large=turn == 0 and fault == "result pruned")
        self._say(self._talk, Said(prose(rng, 30)))

    def _plant(self, fault: str) -> None:
        talk, rng, is_on = self._talk, self._rng, self._fault is not None
        arguments = json.dumps({"path": "a.js", "text": prose(rng, rng.randint(30, 200))})
        markup = f'<tool_call>\n{{"name": "write", "arguments": {arguments}}}\n</tool_call>'
        spoilt = {
            "no parser": Said(markup),
            "broken call": Said(markup.replace('"text"', "text")),
            "call dropped": Said(unsent=markup),
            "empty call": Said(unsent=markup, finish="tool_calls"),
            "key missing": Said(call=("write", arguments.replace('"path"', '"file"'))),
            "arguments doubled": Said(call=("write", "{}" + arguments)),
        }
        if fault in spoilt:
            exchange = self._say(talk, spoilt[fault], "Error: the arguments are invalid")
            self.wasted_s = exchange.duration_s - exchange.wait_s
            talk.messages += [] if spoilt[fault].call else [_user("Go on.")]
        elif fault == "loop":
            said = Said(call=("read", '{"path": "gone.js"}'))
            tries = [self._say(talk, said, "ENOENT: no such file") for _ in range(rng.randint(3, 6))]
            self.wasted_s = sum(exchange.duration_s for exchange in tries[1:])
        elif fault == "compaction":
            self._compact()
        elif fault == "one slot":
            rng.choice((self._title, self._sub_agent))()
        elif is_on and fault == "cache flushed":
            self.server.cached.clear()
        elif is_on and fault == "tools reordered":
            talk.tools = talk.tools[::-1]
        elif fault == "result pruned":
            self._use_tool(talk, is_large=True)
            self._use_tool(talk)
            at = next(at for at, message in enumerate(talk.messages) if len(_text(message)) > 2200 and at)
            whole = talk.messages[at]["content"]
            talk.messages[at] = {
                **talk.messages[at],
                "content": "[cleared]" + whole[400:] if is_on else whole,
            }

    def _compact(self) -> None:
        talk, rng = self._talk, self._rng
        for _ in range(3):
            self._use_tool(talk, is_large=True)
        ask = _user("Write down what was done, so that the work can go on.")
        forms = (
            Talk(talk.system, talk.tools, [*talk.messages, ask]),
            Talk(prose(rng, 100), [], [*talk.messages, ask]),
            Talk(prose(rng, 100), [], [_user("\n".join(map(_text, talk.messages)))]),
        )
        summary = prose(rng, rng.randint(60, 250))
        self.wasted_s = self._say(rng.choice(forms), Said(summary)).duration_s
        talk.messages = [_user(f"So far:\n{summary}"), *talk.messages[-2:][: rng.choice((0, 2))]]
        self.wasted_s += self._use_tool(talk).wait_s

    def _title(self) -> None:
        self._say(Talk("Write a title for this.", [], [self._talk.messages[0]]), Said(prose(self._rng, 5)))

    def _follow_up(self) -> None:
        mention = " The parser looks for `<tool_call>` before it will write or read."
        self._say(self._talk, Said(prose(self._rng, 40) + mention * (self._rng.random() < 0.3)))
        self._talk.messages.append(_user(prose(self._rng, 30)))

    def _sub_agent(self) -> None:
        rng, main = self._rng, self._talk
        systems = (prose(rng, 600), main.system, f"{main.system}\nYou are a sub-agent.")
        system = systems[0] if self._planned in ("one slot", "time stamp") else rng.choice(systems)
        fewer = [
            tool for name in ("read", "write") for tool in main.tools if tool["function"]["name"] == name
        ]
        tools = fewer if self._planned in ("one slot", "tools reordered") else rng.choice((main.tools, fewer))
        talk = Talk(system, tools, [_user(rng.choice(("Give a summary of ", "")) + prose(rng, 60))])
        for _ in range(rng.randint(1, 3)):
            self._use_tool(talk)
        self._say(talk, report := Said(prose(rng, 80)))
        main.messages[-1] = {**main.messages[-1], "content": f"{_text(main.messages[-1])}\n{report.content}"}

    def _retry(self) -> None:
        refusal = [(0.01, b'{"error": {"message": "busy"}}\n')]
        self.exchanges.append(Exchange(self._request(self._talk), self._now_s, refusal, status=503))
        self._now_s += 1

    def _debug(self) -> None:
        for _ in range(3):
            self._say(self._talk, Said(call=("run", '{"path": "test.sh"}')), "1 failed\nExit status 1.")
            self._use_tool(self._talk)

    def _poll(self) -> None:
        said = Said(call=("run", json.dumps({"path": f"ping{len(self.exchanges)}", "limit": None})))
        for result in (*["Error: refused"] * 3, "up"):
            self._say(self._talk, said, result)

    def _use_tool(self, talk: Talk, is_large: bool = False) -> Exchange:
        rng = self._rng
        arguments = json.dumps({"path": f"{rng.randrange(10**6)}.js", "text": prose(rng, rng.randint(1, 60))})
        words = rng.randint(800, 2000) if is_large else round(10 ** rng.uniform(0.5, 3.2))
        said = Said(prose(rng, rng.choice((0, 0, 12))), call=(rng.choice(("read", "write")), arguments))
        return self._say(talk, said, rng.choice((prose, listing))(rng, words))

    def _say(self, talk: Talk, said: Said, result: str = "") -> Exchange:
        if self._thinks and not said.unsent:
            said = replace(said, reasoning=prose(self._rng, self._rng.randint(5, 120)))
        self.exchanges.append(exchange := self.server.answer(self._request(talk), said, self._now_s))
        self._now_s += exchange.duration_s + self._rng.uniform(0.01, 2)
        reply: Json = {"role": "assistant", "content": said.content, "reasoning_content": said.reasoning}
        talk.messages.append(reply)
        if said.call:
            call_id, function = f"c{len(self.exchanges)}", {"name": said.call[0], "arguments": said.call[1]}
            reply["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
            talk.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return exchange

    def _request(self, talk: Talk) -> Json:
        system, messages = talk.system, list(talk.messages)
        if self._planned == "time stamp" and talk is self._talk:
            second = len(self.exchanges) * 7 if self._fault else 0
            stamp = f"\nIt is 12:{second // 60:02}:{second % 60:02}.\n"
            system = system[: self._stamp_at] + stamp + system[self._stamp_at :]
        if self._reminds and talk is self._talk:
            messages[-1] = {
                **messages[-1],
                "content": f"{_text(messages[-1])}\n<reminder>Keep going.</reminder>",
            }
        if self._marks:
            block = {"type": "text", "text": _text(messages[-1]), "cache_control": {"type": "ephemeral"}}
            messages[-1] = {**messages[-1], "content": [block]}
        tools = {"tools": talk.tools} if talk.tools else {}
        return {
            "model": "m",
            "stream": True,
            "messages": [{"role": "system", "content": system}, *messages],
            **tools,
        }


def _user(text: str) -> Json:
    return {"role": "user", "content": text}


def true_cost_s(seed: int, session: Session, fault: str) -> float:
    if session.wasted_s:
        return session.wasted_s
    pairs = zip(session.exchanges, Session(seed, fault, is_twin=True).exchanges, strict=True)
    return sum(faulty.wait_s - sound.wait_s for faulty, sound in pairs)
