"""The four answers that open a result."""

from dataclasses import replace

from benchtest.analysis.standing import standings_of
from benchtest.records.details import ReplayDetail
from benchtest.records.kinds import kind_of
from benchtest.records.run import Call, ServerTimings
from benchtest.reports.answers import answers
from benchtest.reports.results import breakdown_table
from tests.support.runs import MODEL, RECIPE, big_run, make_calls, make_cell, make_run, make_works, speed_cell


def told(cells):
    run = make_run(cells) if isinstance(cells, list) else cells
    return {answer.question: answer.points for answer in answers(run, standings_of(run))}


def rounds(count, **rates):
    turns = [(repeat, name) for repeat in range(1, count + 1) for name in rates]
    return [
        make_cell(n, name, repeat=repeat, calls=make_calls(tgs=rates[name] * (1 + n % 3 / 1000)))
        for n, (repeat, name) in enumerate(turns, 1)
    ]


def test_a_clear_win_has_all_four():
    found = told(rounds(5, omlx=100, mlxlm=50))
    assert list(found) == ["Who won", "What mattered", "Why", "What to run"]
    assert found["Who won"][0].outcome == "confirmed"
    assert (
        found["What mattered"][0].text
        == "Only the framework varied. On speed, omlx and mlxlm are 1.91× apart."
    )
    assert found["Why"][1].text.startswith("mlxlm spent 20.0 s decoding. It reads prompts at 500")
    setup, started, tune, agent = found["What to run"]
    assert setup.text == f"Serve {MODEL} with omlx, through raw."
    assert started.command == "serve --port 7001"
    assert tune.command == f"benchtest tune --framework omlx --model {MODEL}" and "hart" in agent.command


def test_what_is_not_settled_is_not_recommended_as_if_it_were():
    lead, tie, alone = (
        told(rounds(*c[:1], **c[1]))
        for c in ((1, {"a": 90, "b": 50}), (5, {"a": 50, "b": 50}), (2, {"a": 9}))
    )
    assert (
        "not confirmed" in lead["What to run"][0].text and "automatic repeats" in lead["Who won"][0].notes[-1]
    )
    assert tie["What to run"][0].text.endswith("It is level with b.")
    assert "no rival" in alone["What to run"][0].text and "needs a rival" in alone["Who won"][0].notes[-1]


def test_failures_and_failed_checks_are_the_why():
    failed = {"status": "error", "failure": "start", "error": "It ran out. Free some.\nlog", "calls": ()}
    why = [
        point.text
        for point in told([make_cell(1, "a", works=make_works(7)), make_cell(2, "b", **failed)])["Why"]
    ]
    assert 'a failed "ends".' in why and "No result from b in 1/1 cells: It ran out. Free some." in why
    [nothing] = told([make_cell(1, "b", **failed)])["What to run"]
    assert nothing.text.startswith("Nothing can be recommended")


def test_what_holds_for_every_task_is_said_once_and_the_rest_names_its_task():
    found = told([*rounds(1, a=90, b=50), speed_cell(3, "a", tgs=40), speed_cell(4, "b", tgs=80)])
    assert [point.tasks for point in found["What mattered"]] == ["tetris", "speed"]
    assert [point.tasks for point in found["What to run"] if point.command == "serve --port 7001"] == [
        "tetris",
        "speed",
    ]
    assert [point.tasks for point in told([make_cell(1), speed_cell(2, "omlx")])["What mattered"]] == [""]
    served = [(point.tasks, point.text.split()[3]) for point in found["What to run"] if "Serve" in point.text]
    assert served == [("tetris", "a,"), ("speed", "b.")]


def test_effects_are_what_mattered():
    run = big_run()
    effects = [effect.text for standing in standings_of(run) for effect in standing.effects]
    assert [point.text for point in told(run)["What mattered"]] == effects != []


def test_a_command_is_quoted_and_none_is_given_that_needs_the_runs_own_files():
    def commands(*arguments):
        cells = [make_cell(1, "a", recipe=replace(RECIPE, arguments=arguments))]
        return [point.command for point in told(cells)["What to run"] if point.command]

    assert commands("serve", "~/my models/a;b") == ["serve ~/'my models/a;b'"]
    assert commands("serve", "$STATE/config.json") == []


def test_an_interval_from_two_wild_rounds_is_not_spelt_out():
    rates = (("a", 1, 100), ("b", 1, 20), ("b", 2, 80), ("a", 2, 100))
    cells = [
        make_cell(n, name, repeat=r, calls=make_calls(tgs=tgs)) for n, (name, r, tgs) in enumerate(rates, 1)
    ]
    assert "too wide to say anything" in told(cells)["Who won"][0].notes[0]


def test_the_reading_inside_a_held_back_reply_is_told_by_the_servers_own_clock():
    def replayed(number, name, call, **times_s):
        detail = ReplayDetail(requests=1, same_work_s=sum(times_s.values()), **times_s)
        return make_cell(number, name, task="session", qa=None, works=None, detail=detail, calls=(call,))

    streamed = Call(0, 0, 10, ttft_s=5, output_tokens=50)
    held = Call(0, 0, 20, output_tokens=50, server=ServerTimings(prefill_s=15))
    cells = [replayed(1, "a", streamed, prefill_s=5, decode_s=5), replayed(2, "b", held, unattributed_s=20)]
    found, kind = told(cells), kind_of(cells)
    assert "20.0 s" in breakdown_table(kind, kind.breakdowns[0], [cells[1:]]).lines[0]
    assert "most of the gap is waiting for the first token" in found["Who won"][0].text
    assert found["Why"][1].text.startswith("b spent 15.0 s waiting for first tokens and 5.00 s elsewhere")


def test_an_agents_held_back_calls_are_split_by_the_servers_clock_too():
    def why(**fields):
        held = Call(0, 0, 40, output_tokens=50, server=ServerTimings(prefill_s=25, decode_s=15), **fields)
        return told([make_cell(1, "a"), make_cell(2, "b", calls=(held,))])["Why"][1].text

    assert why().startswith("b spent 25.0 s waiting for first tokens and 15.0 s decoding.")
    assert why(decode_s=5, decode_tokens=16).startswith(
        "b spent 25.0 s waiting for first tokens and 15.0 s decoding."
    )
    assert why(flags=("overlapped",)).startswith("b spent 40.0 s elsewhere in its calls.")


def test_a_check_that_failed_only_sometimes_says_how_often():
    cells = [make_cell(n, repeat=n, works=make_works(passed)) for n, passed in enumerate((6, 7, 7), 1)]
    assert told(cells)["Why"][0].text == 'omlx failed "ends" (3/3 repeats) and "scores" (1/3 repeats).'
