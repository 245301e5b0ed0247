"""The settings that a process needs to hold meters."""

import ctypes
import sys

# The meter's thread must not wait Python's usual 5 ms for another to let go of the interpreter.
SWITCH_INTERVAL_S = 0.0005
# glibc starts from this, and unless it is set raises it to megabytes. Each of the meter's threads then
# keeps what its longest reply took.
KEPT_FREE_BYTES = 2**17
_M_TRIM_THRESHOLD = -1


def prepare_process() -> None:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # macOS and musl have none
        mallopt(_M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
