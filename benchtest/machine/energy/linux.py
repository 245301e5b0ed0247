"""The processor's RAPL counters, and NVIDIA's NVML."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from pathlib import Path

from benchtest.machine.energy.counter import Counter, NoCounterError


class Rapl:
    least_s = 1.0

    def __init__(self, powercap: str) -> None:
        names = {zone: (zone / "name").read_text().strip() for zone in Path(powercap).glob("intel-rapl:*")}
        # The cores and graphics lie inside a package, and psys holds everything. The memory is apart.
        zones = sorted(zone for zone, name in names.items() if name.startswith(("package", "dram")))
        if not zones:
            raise NoCounterError("this machine shows no RAPL counter")
        try:
            self._last_uj = {zone: _number(zone / "energy_uj") for zone in zones}
        except PermissionError:
            raise NoCounterError(f"only root may read RAPL (sudo chmod a+r {powercap}/*/energy_uj)") from None
        self._range_uj = {zone: _number(zone / "max_energy_range_uj") for zone in zones}
        self._joules = {f"RAPL {names[zone]} ({zone.name})": 0.0 for zone in zones}
        self.method = "RAPL CPU" + "+DRAM" * ("dram" in names.values())

    def joules(self) -> Mapping[str, float]:
        for rail, (zone, last_uj) in zip(self._joules, self._last_uj.items(), strict=True):
            self._last_uj[zone] = _number(zone / "energy_uj")
            self._joules[rail] += (self._last_uj[zone] - last_uj) % self._range_uj[zone] / 1e6
        return self._joules


def _number(path: Path) -> int:
    return int(path.read_text())


class Nvml:
    method, least_s = "NVML GPU", 5.0

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            raise NoCounterError("there is no NVIDIA driver") from None
        self._call("nvmlInit_v2")
        self._call("nvmlDeviceGetCount_v2", ctypes.byref(count := ctypes.c_uint()))
        self._devices = [ctypes.c_void_p() for _ in range(count.value)]
        for index, device in enumerate(self._devices):
            self._call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(device))
        if not self.joules():  # which also fails on a card from before Volta
            raise NoCounterError("NVML lists no GPU")

    def joules(self) -> Mapping[str, float]:
        found = {}
        for index, device in enumerate(self._devices):
            self._call(
                "nvmlDeviceGetTotalEnergyConsumption", device, ctypes.byref(total_mj := ctypes.c_uint64())
            )
            found[f"GPU {index}"] = total_mj.value / 1e3
        return found

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise NoCounterError(f"{name} gave error {status}")


class Linux:
    """The sum of whichever of the two can be read."""

    def __init__(self, powercap: str = "/sys/class/powercap") -> None:
        self._parts: list[Counter] = []
        reasons = []
        for opened in (lambda: Rapl(powercap), Nvml):
            try:
                self._parts.append(opened())
            except NoCounterError as error:
                reasons.append(str(error))
        if not self._parts:
            raise NoCounterError(", and ".join(reasons))
        self.method = ", ".join(part.method for part in self._parts)
        self.least_s = max(part.least_s for part in self._parts)

    def joules(self) -> Mapping[str, float]:
        return {rail: joules for part in self._parts for rail, joules in part.joules().items()}
