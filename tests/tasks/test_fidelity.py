"""The fidelity task, against made-up models whose distance from each other is known."""

import contextlib
import json
import math
import random
from pathlib import Path

import pytest

from benchtest.chat.reply import Reply, ToolCall
from benchtest.tasks.fidelity.answers import Answer, Step, answer_of
from benchtest.tasks.fidelity.distance import distance, divergence
from tests.support.fidelity import model
from tests.support.scripted import ScriptedServer, Whole


@pytest.fixture
def compare(cli):
    with contextlib.ExitStack() as stack:

        def run(*flags, status=0, **replies):
            servers = {
                name: stack.enter_context(ScriptedServer(*own if isinstance(own, list) else [own]))
                for name, own in replies.items()
            }
            endpoints = (f"--endpoint={name}={server.url}" for name, server in servers.items())
            return cli.json("run", "--task", "fidelity", *endpoints, *flags, status=status)

        yield run


def details(run):
    return {cell["framework"]: cell["detail"] for cell in run["cells"]}


def passed(run):
    return {who["framework"] for who in run["verdicts"][0]["leaders"]}


def test_it_orders_contestants_by_their_distance_whatever_their_spelling(compare, cli):
    run = compare(
        full=model(), pieces=model(form="mlx-lm"), rounded=model(0.03), coarse=model(0.6, extra_tokens=7)
    )
    found, (verdict,) = details(run), run["verdicts"]
    nats = [found[name]["divergence_nats"] for name in ("full", "pieces", "rounded", "coarse")]
    assert nats[0] == nats[1] == 0 < nats[2] < 0.001 < 0.05 < nats[3]
    assert found["pieces"]["agreement"] == 1 > found["rounded"]["agreement"] > found["coarse"]["agreement"]
    assert found["rounded"]["margin_nats"] < 0.1 < found["coarse"]["margin_nats"]
    assert passed(run) == {"full", "pieces", "rounded"} and not verdict["confirmed"]
    assert "The reference is full" in verdict["reason"] and "coarse answers differently" in verdict["reason"]
    assert [note for note in verdict["notes"] if "template" in note] == [
        "coarse reads 52 of 52 prompts at another length, typically +7 tokens: "
        "its chat template or tokenizer is not the reference's."
    ]
    assert {(cell["tgs"], cell["tps"], "not-streamed" in cell["flags"]) for cell in run["cells"]} == {
        (None, None, False)
    }
    assert "(differs)" in cli("report", run["id"], "--format", "md").stdout

    folder = Path(cli.json("share", run["id"], "--user", "example")["folder"])
    assert cli("validate", folder).returncode == 0
    shared = json.loads((path := folder / f"{run['id']}.json").read_text())
    shared["cells"][3]["detail"]["divergence_nats"] = 0.002
    path.write_text(json.dumps(shared))
    refusal = cli("validate", folder)
    assert "divergence_nats is 0.002, but its prompts give" in refusal.stdout + refusal.stderr


def test_without_log_probabilities_it_goes_by_the_words(compare):
    run = compare(full=model(), silent=model(form="empty"), strict=model(0.8, form="refused"))
    silent, strict = run["cells"][1:]
    assert passed(run) == {"full", "silent"} and "strict answers differently" in run["verdicts"][0]["reason"]
    assert silent["detail"]["divergence_nats"] is strict["detail"]["divergence_nats"] is None
    assert silent["unmeasured"]["divergence_nats"] == "the server gives too few log-probabilities"
    assert strict["detail"]["margin_nats"] > 0.1
    assert sum(bool(call["error"]) for call in strict["calls"]) == 1


def test_a_reference_that_varies_by_itself_sets_the_bar(compare):
    run = compare("--reference", "shaky", "--repeats", 2, twin=model(0.4, seed=1), shaky=model(0.4, seed=2))
    assert [(c["framework"], len(c["calls"])) for c in run["cells"]] == [
        ("shaky", 104),
        ("twin", 52),
        ("twin", 52),
        ("shaky", 52),
    ]
    assert details(run)["twin"]["divergence_nats"] > 0.05
    assert "differently" not in run["verdicts"][0]["reason"]


def test_refusing_tools_is_a_difference_unless_the_reference_does_too(compare):
    run = compare("--repeats", "auto", full=model(), plain=model(takes_tools=False))
    assert len(run["cells"]) == 2
    assert passed(run) == {"full"} and "4 prompts with tools refused" in run["verdicts"][0]["reason"]
    assert passed(compare(plain=model(takes_tools=False), full=model())) == {"plain", "full"}


def test_a_failed_reference_blames_nobody_and_can_be_run_again(compare, cli):
    broken = Whole(500, {"error": "it fell over"})
    run = compare(full=[broken, broken, model()], twin=model(), status=1)
    assert [cell["failure"] for cell in run["cells"]] == ["server", "setup"]
    assert "Nothing was compared" in run["verdicts"][0]["reason"]
    assert passed(cli.json("resume", run["id"], "--failed")) == {"full", "twin"}


@pytest.mark.parametrize(("words", "count"), [("scripted", "2"), ("nobody", "none")])
def test_the_reference_must_be_one_contestant(compare, words, count):
    error = compare("--reference", words, status=2, a=model(), b=model())["error"]
    assert f"fits {count} of the contestants" in error and "a scripted; b scripted" in error


def test_the_divergence_is_a_close_lower_bound_of_the_whole_one():
    rng, whole_sum, found_sum = random.Random(1), 0, 0
    for _ in range(300):
        logits = [rng.gauss(0, 4) for _ in range(100)]
        blur = rng.choice((0.05, 0.5, 3))
        weights = [[math.exp(logit + rng.gauss(0, spread)) for logit in logits] for spread in (0, blur)]
        p, q = ([weight / total for weight in own] for own in weights for total in [sum(own)])
        tops = (dict(sorted(enumerate(own), key=lambda pair: -pair[1])[:10]) for own in (p, q))
        whole, found = sum(a * math.log(a / b) for a, b in zip(p, q, strict=True)), divergence(*tops)
        assert 0 <= found <= whole + 1e-3
        whole_sum, found_sum = whole_sum + whole, found_sum + found
    assert found_sum > 0.7 * whole_sum
    assert divergence({"a": 0.9, "b": 0.09}, {"c": 0.9, "d": 0.09}) > 3


@pytest.mark.parametrize(
    ("own", "words", "has_parted"),
    [
        (Answer("the red door", is_cut=True), 3, False),
        (Answer("the re", is_cut=True), 1, False),
        (Answer("the red doorway, and on"), 3, False),
        (Answer("the red"), 3, True),
        (Answer("the rest"), 2, True),
        (Answer(""), 1, True),
        (Answer("", is_cut=True), 1, True),
        (Answer("the", is_cut=True), 2, True),
    ],
)
def test_words_count_up_to_the_parting_and_the_cap_is_none(own, words, has_parted):
    found = distance("p", Answer("the red door", is_cut=True), own)
    assert (found.words, found.has_parted) == (words, has_parted)


def test_the_margin_is_the_references_between_the_two_tokens():
    steps = (
        Step("A", {"A": 0.9, "The": 0.1}),
        Step(" cat", {" cat": 0.6, " dog": 0.3, "": 0.06, " cow": 0.02}),
    )
    margins = [
        distance("p", Answer("A cat", steps=steps), Answer(text)).margin_nats
        for text in ("A dog", "A cow", "A", "A yak", "The end")
    ]
    assert margins == pytest.approx([math.log(ratio) for ratio in (2, 30, 10, 30, 9)], abs=1e-4)


def test_each_servers_spelling_of_a_token_or_a_call_reads_alike():
    def top(*tokens, **keys):
        items = [{"token": token, "logprob": -1.0 - n, **keys} for n, token in enumerate(tokens)]
        return list(answer_of(Reply(logprobs=({**items[0], "top_logprobs": items},))).steps[0].top)

    plain = top(" é", "\n", "", "\ufffd")
    assert top("ĠÃ©", "Ċ", "<|im_end|>", "Ã", id=1) == top("▁é", "<0x0A>", "</s>", "<0xC3>", id=1) == plain
    calls = (ToolCall("1", "read", text) for text in ('{"b":1,"a":"é"}', '{ "a": "\\u00e9", "b": 1 }'))
    assert len({answer_of(Reply(tool_calls=(call,))).text for call in calls}) == 1


def test_probabilities_end_at_a_character_that_takes_several_tokens():
    def entry(token, *listed):
        return {"token": token, "top_logprobs": [{"token": one, "logprob": -2} for one in listed]}

    for split in (entry("茶", "\ufffd", "b"), entry("\ufffd", "\ufffd", "b")):
        steps = answer_of(Reply(logprobs=(entry("a", "a", "b"), split, entry("b", "a", "b")))).steps
        assert [step.token for step in steps] == ["a"]


def test_no_form_of_log_probabilities_raises():
    rng = random.Random(2)
    values = [None, "x", "Ġ世", -1.5, 0, 7, float("nan"), float("-inf"), -(10**400), [300], [195], {}, True]

    def item():
        return {key: rng.choice(values) for key in rng.sample(("token", "logprob", "bytes", "id"), 3)}

    def answer():
        lists = (rng.choice([None, 3, [item() for _ in range(40)]]) for _ in range(3))
        return answer_of(
            Reply(rng.choice("xy"), logprobs=tuple({**item(), "top_logprobs": own} for own in lists))
        )

    for _ in range(500):
        assert 0 <= distance("p", answer(), answer()).divergence_nats < math.inf
