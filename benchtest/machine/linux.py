"""Linux's readings, from /proc and /sys."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchtest.machine.child import output_of
from benchtest.machine.facts import Memory
from benchtest.machine.system import Headroom, Power, ProcessUsage, Thermal

_LISTENING = "0A"  # TCP_LISTEN, in /proc/net/tcp


@dataclass(frozen=True)
class _CgroupFiles:
    mount: str
    limits: tuple[str, ...]
    used: str
    reclaimable: tuple[str, ...]
    """Lines of memory.stat."""


_CGROUP_V1 = _CgroupFiles(
    "/sys/fs/cgroup/memory",
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
# Past memory.high a process is not killed, but all but stopped.
_CGROUP_V2 = _CgroupFiles(
    "/sys/fs/cgroup",
    ("memory.max", "memory.high"),
    "memory.current",
    ("active_file", "inactive_file", "slab_reclaimable"),
)


@dataclass(frozen=True)
class Linux:
    root: str = ""
    """Stands before /proc, /sys and /etc."""

    def chip(self) -> str | None:
        return _match(r"^(?:model name|Model|Hardware)\s*: (.+)", self._read("/proc/cpuinfo"))

    def gpu(self) -> str | None:
        return " + ".join(sorted(self._of_nvidia_cards("name"))) or None

    def has_avx2(self) -> bool:
        return "avx2" in self._read("/proc/cpuinfo").split()

    def os_name(self) -> str | None:
        return _match(r'^PRETTY_NAME="?([^"\n]+)', self._read("/etc/os-release")) or "Linux"

    def memory(self) -> Memory:
        room = self.headroom(os.getpid())
        if room is None:
            return Memory()
        return Memory(room.total_bytes, room.available_bytes, gpu_available_bytes=self._gpu_bytes() or None)

    def headroom(self, pid: int) -> Headroom | None:
        info = self._read("/proc/meminfo")
        total_kib, available_kib = _number("MemTotal:", info), _number("MemAvailable:", info)
        if total_kib is None or available_kib is None:
            return None
        total, available = total_kib * 1024, available_kib * 1024
        # In a container, or under a service's cap, /proc/meminfo describes the host.
        for folder, files in self._cgroups(pid):
            limits = (_number("", self._read(f"{folder}/{name}")) for name in files.limits)
            limit = min((limit for limit in limits if limit is not None), default=None)
            if limit is None or limit >= total_kib * 1024:
                continue
            used, stat = (
                _number("", self._read(f"{folder}/{files.used}")),
                self._read(f"{folder}/memory.stat"),
            )
            if used is not None:
                reclaimable = sum(_number(f"{key} ", stat) or 0 for key in files.reclaimable)
                total, available = min(total, limit), max(0, min(available, limit - used + reclaimable))
        return Headroom(total, available)

    def private_bytes(self, pid: int) -> int | None:
        status = self._read(f"/proc/{pid}/status")
        return sum(_number(key, status) or 0 for key in ("RssAnon:", "RssShmem:", "VmSwap:")) * 1024 or None

    def oom_kills(self) -> int | None:
        return _number("oom_kill", self._read("/proc/vmstat"))

    def power(self) -> Power | None:
        states = [
            self._read(f"{supply}/status").strip()
            for supply in self._list("/sys/class/power_supply")
            # A wireless mouse's battery has the scope "Device".
            if self._read(f"{supply}/type").strip() == "Battery"
            and self._read(f"{supply}/scope").strip() != "Device"
        ]
        return None if not states else "battery" if "Discharging" in states else "ac"

    def low_power(self) -> bool | None:
        profile = self._read("/sys/firmware/acpi/platform_profile").strip()
        return profile == "low-power" if profile else None

    def swapped_out_bytes(self) -> int | None:
        pages = _number("pswpout", self._read("/proc/vmstat"))
        return None if pages is None else pages * os.sysconf("SC_PAGE_SIZE")

    def busy_s(self) -> float | None:
        ticks = re.match(r"cpu +(\d+) (\d+) (\d+)", self._read("/proc/stat"))  # user, nice, system
        return sum(map(int, ticks.groups())) / os.sysconf("SC_CLK_TCK") if ticks else None

    def command_lines(self) -> dict[int, tuple[str, ...]]:
        return {pid: tuple(self._read(f"/proc/{pid}/cmdline").split("\0")) for pid in self._pids()}

    def listener_pids(self, port: int) -> tuple[int, ...]:
        rows = map(str.split, (self._read("/proc/net/tcp") + self._read("/proc/net/tcp6")).splitlines())
        sockets = {
            f"socket:[{row[9]}]"
            for row in rows
            if len(row) > 9 and row[3] == _LISTENING and row[1].endswith(f":{port:04X}")
        }
        return tuple(pid for pid in self._pids() if sockets and not sockets.isdisjoint(self._open_files(pid)))

    def thermal(self) -> Thermal | None:
        """Moderate past a zone's passive trip point, where the kernel starts to cool it; heavy past "hot"."""
        passed: dict[str, bool] = {}
        for zone in self._list("/sys/class/thermal"):
            kinds = [path for path in self._list(zone) if path.endswith("_type") and "trip_point" in path]
            for path in kinds:
                kind = self._read(path).strip()
                trip = _number("", self._read(path.removesuffix("type") + "temp"))
                if kind in ("passive", "hot") and trip and (now := _number("", self._read(f"{zone}/temp"))):
                    passed[kind] = passed.get(kind, False) or now >= trip
        if not passed:
            return None
        return "heavy" if passed.get("hot") else "moderate" if passed.get("passive") else "nominal"

    def usage(self, pid: int) -> ProcessUsage | None:
        # Not smaps_rollup: reading it walks the server's page tables under a lock that the server needs.
        fields = self._read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        if len(fields) < 22:
            return None
        ticks = sum(map(int, fields[11:15]))  # utime, stime, cutime, cstime
        return ProcessUsage(
            int(fields[21]) * os.sysconf("SC_PAGE_SIZE"), None, ticks / os.sysconf("SC_CLK_TCK")
        )

    def children(self, pid: int) -> list[int] | None:
        if not os.access(f"{self.root}/proc/thread-self/children", os.R_OK):  # needs CONFIG_PROC_CHILDREN
            return None
        threads = self._list(f"/proc/{pid}/task")
        return [int(child) for thread in threads for child in self._read(f"{thread}/children").split()]

    def _cgroups(self, pid: int) -> Iterator[tuple[str, _CgroupFiles]]:
        """Its own and all above it, since a cap on any of them holds."""
        groups = self._read(f"/proc/{pid}/cgroup")
        old = _match(r"^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)", groups)
        files, steps = (
            _CGROUP_V1 if old else _CGROUP_V2,
            (old or _match(r"^0::(.*)", groups) or "").split("/"),
        )
        for depth in range(1, len(steps) + 1):
            yield files.mount + "/".join(steps[:depth]), files

    def _of_nvidia_cards(self, field: str) -> list[str]:
        query = (f"{self.root}/usr/bin/nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits")
        return (output_of(query) or "").splitlines()

    def _gpu_bytes(self) -> int:
        nvidia = sum(int(mib) << 20 for mib in self._of_nvidia_cards("memory.free") if mib.isdigit())
        cards = (card for card in self._list("/sys/class/drm") if re.search(r"/card\d+$", card))
        return nvidia + sum(
            sign * (_number("", self._read(f"{card}/device/mem_info_vram_{name}")) or 0)  # AMD's
            for card in cards
            for name, sign in (("total", 1), ("used", -1))
        )

    def _pids(self) -> list[int]:
        names = (path.rpartition("/")[2] for path in self._list("/proc"))
        return sorted(int(name) for name in names if name.isdigit())

    def _open_files(self, pid: int) -> Iterator[str]:
        for path in self._list(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield str(Path(self.root + path).readlink())

    # Plain strings and `open`: pathlib would triple the time for which a sample holds the GIL.

    def _list(self, folder: str) -> list[str]:
        try:
            return [f"{folder}/{name}" for name in os.listdir(self.root + folder)]  # noqa: PTH208
        except OSError:
            return []

    def _read(self, path: str) -> str:
        try:
            with open(self.root + path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.read().decode(errors="replace")
        except OSError:
            return ""


def _match(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.MULTILINE)
    return found[1].strip() if found else None


def _number(label: str, text: str) -> int | None:
    digits = _match(rf"^{label}\s*(\d+)", text)
    return None if digits is None else int(digits)
