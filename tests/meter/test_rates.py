"""Agents' traffic through the real meter. The server decodes 40 tok/s, and reads 400 tokens in 0.2 s."""

import itertools
import json
import re

import pytest

from benchmarks import rates, traffic
from benchtest.chat.target import Quirks
from benchtest.tasks.prose import prose
from tests.support.played import Played, play, reads_of
from tests.support.scripted import DONE, chunk, usage

TGS, PP, STEP_S = 40, 2000, 0.025
WORDS = re.findall(r" [a-z]{2,7}\b", prose("rates", 20_000))
ROLE = chunk(role="assistant", content="")


def near(value, share=0.02):
    return pytest.approx(value, rel=share)


# A reply is a list with an entry for each token that the model makes: the events that the server then sends.
def text(count, key="content", words=WORDS):
    return [[chunk(**{key: word})] for word in itertools.islice(itertools.cycle(words), count)]


def unseen(count):
    return [[] for _ in range(count)]


def fragment(arguments, index=0, **name):
    call = {"index": index, "function": {"arguments": arguments, **name}}
    return chunk(tool_calls=[call | ({"id": f"call_{index}"} if name else {})])


def streamed_tool(before, pieces, after, index=0):
    arguments = ([fragment(word, index)] for word in WORDS[: pieces - 1])
    return [*unseen(before), [fragment("", index, name="read")], *arguments, *unseen(after)]


def whole_tool(tokens, index=0):
    arguments = json.dumps({"text": "".join(WORDS[index * tokens :][: tokens - 10])})
    return [*unseen(tokens - 1), [fragment(arguments, index, name="write")]]


def grouped(tokens, size):
    """As speculation sends text: the first token, and then several to a chunk."""
    texts = [events[0]["choices"][0]["delta"]["content"] for events in tokens]
    steps = (texts[at : at + size] for at in range(1, len(texts), size))
    rest = ([*unseen(len(step) - 1), [chunk(content="".join(step))]] for step in steps)
    return [tokens[0], *itertools.chain.from_iterable(rest)]


def reply(tokens, prompt=400, cached=0, wait_s=0.2, step_s=STEP_S, counts=None, running=None, **closing):
    """Its reads. `running` gives the keys that carry a count on each chunk."""
    steps = [wait_s - step_s]
    for made, events in enumerate(tokens, 1):
        steps += [step_s, *(event | (running(made) if running else {}) for event in events)]
    last = usage(prompt, len(tokens), cached) | closing
    last["usage"] |= counts or {}
    return reads_of([*steps, chunk("stop"), last, DONE])


def request(*tokens):
    """A conversation whose turns have those sizes."""
    roles = itertools.cycle(("user", "assistant"))
    return {"messages": [{"role": next(roles), "content": prose(str(n), 4 * n)} for n in tokens]}


def alone(reads, **options):
    return play([Played(request(400), 0, reads)], **options)


def conversation(*replies, turns=(400, 30, 370, 31, 369, 32, 368), **options):
    """Each prompt is 400 tokens longer than the last."""
    calls = [Played(request(*turns[: 2 * n + 1]), 100 * n, reads) for n, reads in enumerate(replies)]
    return play(calls, **options)


def flags(cell):
    return {slug for call in cell.calls for slug in call.flags}


def timings(tokens, wait_s=0.2):
    return {"prompt_ms": 1000 * wait_s, "predicted_ms": 1000 * STEP_S * (tokens - 1)}


@pytest.mark.parametrize("words", [WORDS, ["tok "], ["abcd"], [" w17", " w18"], ["字", "言葉"]])
@pytest.mark.parametrize(
    "after",
    [
        unseen(160),
        whole_tool(160),
        [*whole_tool(60), *whole_tool(100, 1)],
        [*unseen(120), *text(40)],
        [*streamed_tool(8, 30, 6), *unseen(116)],
    ],
    ids=["dropped", "whole", "two whole", "dropped in the middle", "second dropped"],
)
def test_tokens_that_were_made_in_a_silence_are_timed_with_it(words, after):
    cell = alone(reply([*text(40, words=words), *after]))
    assert (cell.tgs, cell.ttft_s, cell.pp, cell.output_tokens) == (near(TGS), near(0.2), near(PP), 200)


def test_a_stream_that_closes_long_after_its_last_token_is_not_slower_for_it():
    *tokens, (end_s, closing) = reply([*text(40), *unseen(3)])
    assert alone([*tokens, (end_s + 2, closing)]).tgs == near(TGS, 0.05)


@pytest.mark.parametrize("hidden", [12, 40, 160, 1500])
@pytest.mark.parametrize("is_counted", [False, True])
def test_hidden_reasoning_is_neither_decoding_of_the_text_nor_prefill(hidden, is_counted):
    details = {"completion_tokens_details": {"reasoning_tokens": hidden}} if is_counted else {}
    cell = alone(reply([*unseen(hidden), *text(40)], counts=details))
    assert (cell.tgs, cell.ttft_s, cell.pp) == (near(TGS), None, None)
    assert cell.tgs_coverage == pytest.approx(40 / (40 + hidden), abs=0.03)
    assert "never sent" in cell.unmeasured["pp"]


def test_hidden_reasoning_before_chunks_of_several_tokens_gives_no_rate():
    cell = alone(reply([*unseen(160), *grouped(text(41), 4)]))
    assert (cell.tgs, cell.ttft_s, cell.pp, flags(cell)) == (None, None, None, {"lumped"})


def test_a_server_that_hid_reasoning_once_is_not_trusted_where_it_would_not_show():
    unclear = [*unseen(8), *grouped(text(61), 4)]
    assert conversation(reply([*unseen(160), *grouped(text(41), 4)]), reply(unclear, 800, 400)).tgs is None
    assert alone(reply(unclear), thinking=True).tgs is None


def test_a_stream_that_opens_with_its_first_token_dates_it():
    cell = alone(reply([[ROLE], *unseen(159), *text(40)]))
    assert (cell.tgs, cell.tgs_coverage, cell.ttft_s, cell.pp) == (near(TGS), 1, near(0.2), near(PP))
    later = conversation(reply([[ROLE], *whole_tool(300)]), reply(text(40), 800, 400))
    assert (later.calls[0].ttft_s, later.pp_coverage) == (near(0.2), 1)


@pytest.mark.parametrize("opened_s", [0.002, 0.06, 4.2])
def test_an_empty_chunk_at_another_time_dates_nothing(opened_s):
    def opened(tokens):
        return sorted([*reads_of([opened_s - 1e-5, ROLE]), *reply(tokens)])

    assert alone(opened([*unseen(160), *text(40)])).ttft_s is None
    assert conversation(opened(whole_tool(161)), reply(text(40), 800, 400)).calls[0].ttft_s is None


@pytest.mark.parametrize("shape", [(8, 7, 6), (3, 12, 1), (14, 30, 4), (10, 400, 3)])
@pytest.mark.parametrize("wait_s", [0.2, 5])
def test_the_markup_round_a_streamed_tool_call_takes_its_time(shape, wait_s):
    cell = alone(reply([*streamed_tool(*shape), []], round(PP * wait_s), wait_s=wait_s))
    assert cell.tgs == near(TGS)
    assert cell.pp == near(PP) if wait_s == 5 else cell.pp in (None, near(PP, 0.05))


@pytest.mark.parametrize(("count", "tokens"), [(5, 30), (1, 30), (2, 100), (12, 15), (3, 500)])
def test_tool_calls_that_are_sent_whole_do_not_lengthen_the_wait(count, tokens):
    cell = alone(reply([events for n in range(count) for events in whole_tool(tokens, n)]))
    assert (cell.ttft_s, cell.pp, flags(cell)) == (None, None, {"lumped"})
    assert cell.tgs in (None, near(TGS, 0.05))


def test_a_short_whole_call_after_a_long_prompt_is_dated_by_the_pace_of_the_others():
    cell = conversation(reply(whole_tool(20), 20_000, wait_s=10), reply(text(60), 20_400, None))
    assert (cell.tgs, cell.pp) == (near(TGS), near(PP))


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("batches", [False, True])
def test_calls_that_overlap_are_no_measurement_of_one_stream(count, batches):
    def shared(n):
        load = {"wait_s": 0.2 * count, "step_s": STEP_S * count**0.6}
        return reply(text(40), **(load if batches else {"wait_s": 0.2 + 1.175 * n}))

    calls = [Played(request(400 + n), 0, shared(n)) for n in range(count)]
    cell = play(calls)
    assert (cell.ttft_s, cell.pp, flags(cell)) == (None, None, {"overlapped"})
    assert "overlapped" in cell.unmeasured["pp"]
    assert cell.tgs is None if batches else cell.tgs == near(TGS)  # the last of a queue decodes alone
    cell = play([*calls, Played(request(399), 60, reply(text(40)))])
    assert (cell.tgs, cell.ttft_s, cell.pp) == (near(TGS), near(0.2), near(PP))
    assert cell.pp_coverage == near(1 / (count + 1), 0.05)


def test_a_title_asked_for_beside_the_first_call_costs_only_that_call():
    first = [Played(request(n), 0, reply(text(20), wait_s=0.4, step_s=0.04)) for n in (400, 401)]
    cell = play([*first, Played(request(400, 30, 370), 5, reply(text(160), 800, 400))])
    assert (cell.tgs, cell.tgs_coverage, cell.pp) == (near(TGS), 0.8, near(PP))


def test_a_rate_says_how_few_tokens_it_rests_on():
    cell = conversation(reply(whole_tool(212)), reply(text(10), 800, 400))
    assert (cell.tgs, cell.tgs_coverage) == (near(TGS), near(10 / 222))


@pytest.mark.parametrize(
    ("said", "caches", "coverage", "raised"),
    [
        (lambda held: held, True, 1, set()),
        (lambda held: None, True, 1 / 3, set()),
        (lambda held: 0, True, 1 / 3, {"cache-misreported"}),
        (lambda held: 0, False, 1, set()),
        (lambda held: held, False, 1 / 3, set()),
    ],
    ids=["reported", "silent", "always 0", "no cache", "claimed"],
)
def test_only_tokens_that_were_read_count_as_prefill(said, caches, coverage, raised):
    def turn(held):
        return reply(text(30), held + 400, said(held), wait_s=(400 + held * (not caches)) / PP)

    cell = conversation(turn(0), turn(400), turn(800))
    assert (cell.pp, cell.pp_coverage, flags(cell)) == (near(PP), near(coverage, 0.1), raised)
    assert (cell.cache_share is None) == (said(1) is None or bool(raised))


@pytest.mark.parametrize(("first", "added"), [(450, 60), (450, 30), (500, 130)])
def test_a_short_turn_that_takes_as_long_as_a_full_batch_is_no_false_hit(first, added):
    later = (reply(text(20), held + added, held, wait_s=3.6) for held in (first, first + added))
    turns = (first, 20, added - 20, 21, added - 21)
    cell = conversation(reply(text(20), first, wait_s=2.4), *later, turns=turns)
    assert flags(cell) == set()
    assert [call.cached_tokens for call in cell.calls] == [0, first, first + added]


def test_a_long_hit_that_saves_no_time_is_flagged():
    calls = reply(text(20), 2000, wait_s=10), reply(text(20), 2060, 2000, wait_s=10.3)
    cell = conversation(*calls, turns=(2000, 20, 40))
    assert (flags(cell), cell.cache_share, cell.pp) == ({"cache-misreported"}, None, near(200))


def test_what_a_server_keeps_of_every_prompt_is_not_prefill():
    assert alone(reply(text(30), 410, None), quirks=Quirks(kept_tokens=10)).pp == near(PP, 0.001)
    with_preamble = reply(text(30), 440, None)
    assert alone(with_preamble, quirks=Quirks(kept_tokens=3, preamble_tokens=40)).pp == near(PP, 0.001)
    assert alone(with_preamble, quirks=Quirks(preamble_tokens=40)).pp is None  # it may have no cache


@pytest.mark.parametrize(
    "part",
    [
        lambda word: {"type": "thinking", "thinking": [{"type": "text", "text": word}]},
        lambda word: {"type": "thinking", "thinking": word},
        lambda word: {"type": "reasoning", "text": word},
    ],
)
def test_content_may_be_a_list_of_parts(part):
    cell = alone(reply([*([chunk(content=[part(word)])] for word in WORDS[:60]), *text(20)]))
    assert (cell.tgs, cell.tgs_coverage, cell.ttft_s, cell.pp) == (near(TGS), 1, near(0.2), near(PP))
    assert cell.calls[0].first_answer_s == near(0.2 + 60 * STEP_S)


@pytest.mark.parametrize(
    "counts",
    [
        {"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 60}},
        {"completion_tokens": 20, "reasoning_tokens": 60},
        {"completion_tokens": 20, "reasoning_tokens": 60, "total_tokens": None},
        {"completion_tokens": 20},
        {"completion_tokens": 80, "completion_tokens_details": {"reasoning_tokens": 60}},
    ],
)
@pytest.mark.parametrize("thought", [text(60, "reasoning_content"), unseen(60)], ids=["shown", "hidden"])
def test_reasoning_is_counted_once_wherever_the_usage_puts_it(counts, thought):
    cell = alone(reply([*thought, *text(20)], counts=counts))
    assert (cell.output_tokens, cell.tgs) == (80, near(TGS))


def buffered(reads, size):
    held = b""
    for at_s, data in reads:
        held += data
        while len(held) >= size:
            yield at_s, held[:size]
            held = held[size:]
    yield at_s, held


@pytest.mark.parametrize("size", [1024, 4096, 16384, 2**20])
@pytest.mark.parametrize("tokens", [60, 200, 1000])
def test_a_proxy_that_buffers_gives_no_late_first_token(size, tokens):
    cell = alone(list(buffered(reply(text(tokens)), size)))
    assert (cell.ttft_s, cell.pp, flags(cell)) == (None, None, {"lumped"})
    assert (
        cell.tgs == near(TGS, 0.05)
        if tokens == 1000 and size < 2**20
        else cell.tgs in (None, near(TGS, 0.05))
    )


@pytest.mark.parametrize(
    "running", [lambda n: {"usage": {"completion_tokens": n}}, lambda n: {"timings": {"predicted_n": n}}]
)
def test_a_running_count_places_every_token(running):
    cell = alone(reply([[ROLE], *unseen(99), *grouped(text(9), 4), *whole_tool(50)], running=running))
    assert (cell.tgs, cell.tgs_coverage, cell.pp, flags(cell)) == (near(TGS), 1, near(PP), set())
    assert cell.tgs_source == cell.pp_source == "measured"


def test_the_servers_timings_stand_in_for_a_missing_or_thin_rate_and_for_no_other():
    held = reply(whole_tool(200), timings=timings(200))
    for cell in (alone(held), conversation(held, reply(text(10), 800, 400, timings=timings(10)))):
        assert (cell.tgs, cell.tgs_coverage, cell.tgs_source) == (near(TGS), 1, "server")
    assert (alone(held).pp, alone(held).pp_source, alone(held).ttft_s) == (near(PP), "server", None)
    boast = alone(reply(text(200), timings=timings(150, wait_s=0.1)))
    assert (boast.tgs, boast.pp, boast.tgs_source, boast.pp_source) == (
        near(TGS),
        near(PP),
        *["measured"] * 2,
    )


@pytest.mark.parametrize("claimed", [timings(20, 0.02), timings(400), {"prompt_ms": 0, "predicted_ms": -1}])
def test_timings_that_do_not_fit_the_call_are_not_used(claimed):
    cell = alone(reply(whole_tool(200), timings=claimed))
    assert (cell.tgs, cell.pp) == (None, None)


def test_generated_traffic_has_no_wrong_rate_and_few_missing_ones():
    for tally in rates.tallies(range(60)).values():
        assert not tally.wrong("unflagged") and len(tally.errors["unflagged"]) >= 10
        assert tally.found >= 0.85 * tally.measurable > 25  # a sample this small strays from the 90%


@pytest.mark.parametrize("seed", [0, 1, 5, 7])
def test_the_benchmark_gets_the_figures_that_the_sockets_give(seed):
    case = traffic.draw(seed)
    ours, theirs = play(case.exchanges, thinking=case.habits.thinking), rates.metered(case)
    assert (ours.tgs or 0, ours.pp or 0) == near((theirs.tgs or 0, theirs.pp or 0), 1e-3)
