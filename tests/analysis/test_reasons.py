"""Each reason that a verdict gives is true of the cells that it is given for."""

from dataclasses import replace

from benchtest.analysis.standing import decide
from tests.support.runs import make_calls, make_cell, speed_cell


def test_failed_calls_are_blamed_only_where_one_failed():
    def reason(**fault):
        (call,) = make_calls()
        untimed = replace(call, index=1, start_s=call.duration_s, duration_s=200, ttft_s=None, decode_s=None)
        untimed = replace(untimed, prefill_tokens=None, decode_tokens=None, output_tokens=0, **fault)
        return decide([make_cell(1, "quick"), make_cell(2, "slow", calls=(call, untimed))])[0].reason

    assert "inside calls" in reason() and "failed" not in reason()
    assert "calls that failed" in reason(error="HTTP 500")


def test_two_that_failed_each_get_their_own_cause():
    cells = [
        make_cell(n, name, status="error", failure=name) for n, name in enumerate(("start", "timeout"), 1)
    ]
    reason = decide(cells)[0].reason
    assert "start delivered nothing, as the server did not start" in reason
    assert "timeout delivered nothing, as the time ran out" in reason


def test_two_that_are_not_ranked_each_get_their_own_reason():
    estimated = speed_cell(2, "guessed", flags=("estimated",))
    untimed = speed_cell(3, "untimed", depths=())
    (verdict,) = decide([speed_cell(1, "sound"), estimated, untimed])
    said = " ".join((verdict.reason, *verdict.notes))
    assert "of guessed does not count" in said and "of untimed could not be measured" in said
