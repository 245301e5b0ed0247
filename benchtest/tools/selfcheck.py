"""The meter's error against a known speed, on this machine."""

import contextlib
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchtest.cancel import Cancel
from benchtest.chat.http import fetch
from benchtest.chat.target import Target
from benchtest.codec import decode
from benchtest.errors import InputError
from benchtest.home import PACKAGE_DIR
from benchtest.machine.child import Child
from benchtest.meter.paced import DEFAULT_TOKENS, STREAMS, Truth
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.records.figures import decode_rate, prefill_rate
from benchtest.records.plan import Settings
from benchtest.records.run import Call
from benchtest.tasks.prose import prose

REQUESTS = 3
TOKENS_PER_S = 100
MAX_TGS_ERROR_PERCENT = 1.0
MAX_TTFT_ERROR_MS = 5.0
MAX_PP_ERROR_PERCENT = 1.0


@dataclass(frozen=True)
class MeterError:
    """Medians over the requests of one kind of stream. None: the meter gave no figure."""

    stream: str
    true_tgs: float
    tgs_error_percent: float | None
    ttft_error_ms: float | None
    pp_error_percent: float | None
    passed: bool


def selfcheck(stop: Cancel) -> tuple[MeterError, ...]:
    with paced_server(TOKENS_PER_S) as url:
        return tuple(
            meter_error(stream, _calls(url, stream, stop), truths(url)[-REQUESTS:]) for stream in STREAMS
        )


@contextlib.contextmanager
def paced_server(tps: float) -> Iterator[str]:
    """In a process of its own, as a real server is. Gives its URL."""
    argv = [sys.executable, "-m", "benchtest.meter.paced", str(tps)]
    with Child(argv, cwd=PACKAGE_DIR.parent, stdout=subprocess.PIPE) as child:
        assert child.stdout
        yield child.stdout.readline().decode().strip()


def truths(url: str) -> list[Truth]:
    fetched = fetch(Target(url).root_url + "/truth")
    return [decode(Truth, truth) for truth in fetched.json] if fetched else []


def meter_error(stream: str, calls: Sequence[Call], known: Sequence[Truth]) -> MeterError:
    pairs = list(zip(calls, known, strict=True))
    tgs = _median([_percent(decode_rate([call]), truth.tgs) for call, truth in pairs])
    ttft = _median([call.ttft_s and 1000 * (call.ttft_s - truth.ttft_s) for call, truth in pairs])
    pp = _median(
        [_percent(prefill_rate([call]), truth.prompt_tokens / truth.ttft_s) for call, truth in pairs]
    )
    limits = ((tgs, MAX_TGS_ERROR_PERCENT), (ttft, MAX_TTFT_ERROR_MS), (pp, MAX_PP_ERROR_PERCENT))
    passed = all(error is not None and abs(error) <= limit for error, limit in limits)
    return MeterError(stream, _median([truth.tgs for truth in known]) or 0, tgs, ttft, pp, passed)


def _calls(url: str, stream: str, stop: Cancel) -> tuple[Call, ...]:
    with contextlib.closing(Meter(Target(url, stream), RequestPolicy(Settings(), DEFAULT_TOKENS))) as meter:
        for _ in range(REQUESTS):
            meter.ask({"messages": [{"role": "user", "content": prose(stream, 2000)}]}, stop)
            if stop.is_set:
                raise InputError("Stopped before it finished.")
    return meter.calls


def _percent(measured: float | None, true: float | None) -> float | None:
    return 100 * (measured / true - 1) if measured and true else None


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.median(known), 3) if len(known) == len(values) else None
