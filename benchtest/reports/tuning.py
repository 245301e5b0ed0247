"""The table of a tuning's trials."""

from benchtest import units
from benchtest.option_values import options_text
from benchtest.records.tuning import Tuning
from benchtest.reports.table import Column, Table, Value, table_of, words


def trials_table(tuning: Tuning) -> Table:
    trials = tuning.trials
    times: list[Value] = [
        {"text": units.duration(t.same_work_s), "sort": t.same_work_s}
        if t.same_work_s
        else {"text": units.UNKNOWN}
        for t in trials
    ]
    problems = (trial.error or ("" if trial.cells else "no time that counts") for trial in trials)
    columns = (
        words("Options", (options_text(trial.options) or "the defaults" for trial in trials), "prose"),
        (Column("Same work", "The median of its cells in the search.", "number"), times),
        words("Cells", (str(trial.cells) for trial in trials), "number"),
        words("Problem", (text.partition("\n")[0] for text in problems), "prose"),
    )
    return table_of(
        "Trials", columns, "The quickest of many flatters itself, so the gain is from fresh rounds."
    )
