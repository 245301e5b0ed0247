"""macOS's readings, from its own tools. None of them needs root."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchtest.machine import macos_calls
from benchtest.machine.child import output_of
from benchtest.machine.facts import Memory
from benchtest.machine.system import Headroom, Power, ProcessUsage, Thermal

# MTPLX's rule. Free pages alone are far too few once model files fill the file cache.
_AVAILABLE_PAGES = ("Pages free", "Pages purgeable", "File-backed pages")
_HELD_PAGES = ("Pages wired down", "Pages occupied by compressor")

# `ps` joins the arguments with spaces. MTPLX's app and the starter keep their Pythons below this folder.
_WORD = re.compile(r"(?:/Application Support/|\S)+")

# In a process of its own, so that Metal neither grows nor crashes ours. The device needs CoreGraphics.
_ASK_METAL = """
from ctypes import CDLL, c_uint64, c_void_p
CDLL("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics")
metal, objc = CDLL("/System/Library/Frameworks/Metal.framework/Metal"), CDLL("/usr/lib/libobjc.A.dylib")
metal.MTLCreateSystemDefaultDevice.restype = objc.sel_registerName.restype = c_void_p
objc.objc_msgSend.restype, objc.objc_msgSend.argtypes = c_uint64, [c_void_p, c_void_p]
selector = objc.sel_registerName(b"recommendedMaxWorkingSetSize")
print(objc.objc_msgSend(metal.MTLCreateSystemDefaultDevice(), selector))
"""


def _run(*argv: str) -> str:
    # Numbers in the C locale. Without UTF-8, `ps` would escape the accents in a model's path.
    return output_of(argv, env={"LC_CTYPE": "en_US.UTF-8"}, timeout_s=10) or ""


@dataclass(frozen=True)
class MacOS:
    run: Callable[..., str] = _run
    """A command's output, or "" if it failed."""

    def chip(self) -> str | None:
        return self._sysctl("machdep.cpu.brand_string") or None

    def gpu(self) -> str | None:
        """It is a part of the chip."""

    def has_avx2(self) -> bool:
        return self._sysctl("hw.optional.avx2_0") == "1"

    def os_name(self) -> str | None:
        # Not `platform.mac_ver`: a Python built with an older SDK is told that macOS 26 is 16.0.
        rosetta = " (Python under Rosetta)" if self._sysctl("sysctl.proc_translated") == "1" else ""
        return f"macOS {self.run('/usr/bin/sw_vers', '-productVersion')}".strip() + rosetta

    def memory(self) -> Memory:
        total, counts = _whole(self._sysctl("hw.memsize")) or None, self._vm_stat()
        known = all(label in counts for label in _AVAILABLE_PAGES)
        available = sum(counts[label] for label in _AVAILABLE_PAGES) if known else None
        held = [counts[label] for label in _HELD_PAGES if label in counts]
        reclaimable = total - sum(held) if total and len(held) == len(_HELD_PAGES) else None
        memory = Memory(total, available, reclaimable_bytes=reclaimable)
        if self._sysctl("hw.optional.arm64") != "1":  # an Intel Mac runs models on its processor
            return memory
        limit = _whole(self._sysctl("iogpu.wired_limit_mb")) * 2**20 or _default_metal_limit(self.run)
        if limit or total is None:
            return replace(memory, metal_limit_bytes=limit or None)
        # The lowest shares that users have reported.
        limit = total * 2 // 3 if total <= 32 * 2**30 else total * 3 // 4
        return replace(memory, metal_limit_bytes=limit, metal_limit_guessed=True)

    def power(self) -> Power | None:
        source = re.search(r"drawing from '(\w+)", self.run("/usr/bin/pmset", "-g", "batt"))
        return None if source is None else "ac" if source[1] == "AC" else "battery"

    def low_power(self) -> bool | None:
        # Macs that have High Power Mode print "powermode" instead: 0 automatic, 1 low, 2 high.
        mode = re.search(r"^\s*(?:low)?powermode\s+(\d)", self.run("/usr/bin/pmset", "-g"), re.MULTILINE)
        return None if mode is None else mode[1] == "1"

    def swapped_out_bytes(self) -> int | None:
        return self._vm_stat().get("Swapouts")

    def busy_s(self) -> float | None:
        return macos_calls.busy_s()

    def command_lines(self) -> dict[int, tuple[str, ...]]:
        rows = map(_WORD.findall, self.run("/bin/ps", "-axww", "-o", "pid=,command=").splitlines())
        return {int(row[0]): tuple(row[1:]) for row in rows if row and row[0].isdigit()}

    def listener_pids(self, port: int) -> tuple[int, ...]:
        words = self.run("/usr/sbin/lsof", "-nPtw", f"-iTCP:{port}", "-sTCP:LISTEN").split()
        return tuple(sorted({int(word) for word in words if word.isdigit()}))

    def thermal(self) -> Thermal | None:
        level = macos_calls.thermal_level()
        return None if level is None else "nominal" if level == 0 else "moderate" if level == 1 else "heavy"

    def usage(self, pid: int) -> ProcessUsage | None:
        return macos_calls.usage(pid)

    def headroom(self, pid: int) -> Headroom | None:
        return macos_calls.headroom()

    def private_bytes(self, pid: int) -> int | None:
        usage = self.usage(pid)
        return usage.footprint_bytes if usage else None

    def oom_kills(self) -> int | None:
        return None

    def children(self, pid: int) -> list[int] | None:
        return macos_calls.children(pid)

    def _sysctl(self, key: str) -> str:
        return self.run("/usr/sbin/sysctl", "-n", key).strip()

    def _vm_stat(self) -> dict[str, int]:
        """Each count, in bytes. Apple Silicon's pages are 16 KiB, not 4."""
        output = self.run("/usr/bin/vm_stat")
        page = re.search(r"page size of (\d+) bytes", output)
        rows = re.findall(r'^"?([^":\n]+)"?:\s+(\d+)\.', output, re.MULTILINE)
        return {label: int(pages) * int(page[1]) for label, pages in rows} if page else {}


@functools.cache
def _default_metal_limit(run: Callable[..., str]) -> int:
    return _whole(run(sys.executable, "-I", "-c", _ASK_METAL).strip().rpartition("\n")[2])


def _whole(text: str) -> int:
    return int(text) if text.isdigit() else 0
