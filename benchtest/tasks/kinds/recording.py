"""Recordings: the user's own client makes the calls."""

from benchtest import units
from benchtest.analysis.ranking import Ranking
from benchtest.records.details import RecordingDetail
from benchtest.records.kinds import Conclusion
from benchtest.records.metrics import CACHED, DELIVERED, MEMORY, PP, TGS, TOKENS_IN, TOKENS_OUT, TTFT
from benchtest.tasks.base import TaskKind
from benchtest.tasks.recording import load_recorder


def _conclude(ranking: Ranking) -> Conclusion:
    entry = ranking.entries[0]
    cell = entry.cells[-1]
    if not (cell.calls and (time := cell.time)):
        return Conclusion("Nothing was recorded.", "not recorded")
    calling = units.duration(time.waiting_s + time.decoding_s + time.unattributed_s)
    count, failed = len(cell.calls), sum(bool(call.error) for call in cell.calls)
    sentence = f"{cell.framework} spent {calling} on {count:,} call{'s' * (count > 1)}"
    sentence += f", of which {failed:,} failed." if failed else "."
    found = [finding.text for finding in cell.findings]  # the costliest is first
    return Conclusion(
        " ".join((sentence, *found[:1])), "recorded", {entry.who: "recorded"}, notes=tuple(found[1:])
    )


KIND = TaskKind(
    detail=RecordingDetail,
    load=load_recorder,
    criteria=(DELIVERED,),
    columns=(TTFT, TGS, PP, TOKENS_IN, CACHED, TOKENS_OUT, MEMORY),
    split=lambda _: None,
    conclude=_conclude,
    is_live=True,
)
