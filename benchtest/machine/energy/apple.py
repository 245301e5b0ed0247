"""Apple Silicon, without sudo: the whole machine's watts from the SMC, and the chip's rails from IOReport."""

from __future__ import annotations

import ctypes
import re
import struct
import time
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_int32, c_int64, c_long, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from benchtest.machine.energy.counter import NoCounterError

# The SMC updates about once a second, and some chips publish their rails two seconds apart.
_LEAST_S = 20.0
_SMC_BYTES, _SMC_SELECTOR, _SMC_DESCRIBE, _SMC_READ = 80, 2, 9, 5
_SMC_SIZE_AND_TYPE, _SMC_RESULT, _SMC_COMMAND, _SMC_DATA = slice(28, 36), 40, 42, 48
_UTF8 = 0x08000100
_JOULES_BY_UNIT = {"mJ": 1e-3, "uJ": 1e-6, "nJ": 1e-9}
# Whole names, as the cores and clusters are in the totals already. The neural engine is mostly off, so it
# goes with the GPU: a rail that stands still is taken to be broken.
_RAILS = {"CPU": r"(DIE_\d+_)?CPU Energy", "GPU": r"GPU Energy|ANE[\d_]*", "DRAM": r"(DRAM|DCS|AMCC)[\d_]*"}
_OLD_GPU = r"GPU[\d_]*"


def _declared(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    """Without its types, a pointer would be cut to 32 bits."""
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments
    return function


class Smc:
    method, least_s = "SMC whole machine", _LEAST_S

    def __init__(self, iokit: str = "/System/Library/Frameworks/IOKit.framework/IOKit") -> None:
        self._kit = ctypes.CDLL(iokit)
        self._connection = self._open()
        self._request = bytearray(_SMC_BYTES)
        self._request[:4] = b"PSTR"[::-1]
        self._request[_SMC_SIZE_AND_TYPE] = self._ask(_SMC_DESCRIBE)[_SMC_SIZE_AND_TYPE]
        if self._request[_SMC_SIZE_AND_TYPE] != struct.pack("<I", 4) + b"flt "[::-1]:
            raise NoCounterError("the SMC's PSTR is not a float")
        self._joules, self._at_s, self._watts = 0.0, time.monotonic(), self._read_watts()

    def joules(self) -> Mapping[str, float]:
        at_s, watts = time.monotonic(), self._read_watts()
        self._joules += (at_s - self._at_s) * (watts + self._watts) / 2
        self._at_s, self._watts = at_s, watts
        return {"PSTR": self._joules}

    def _open(self) -> c_uint32:
        kit, services, name, connection = self._kit, c_uint32(), ctypes.create_string_buffer(128), c_uint32()
        matching = _declared(kit, "IOServiceMatching", c_void_p, c_char_p)(b"AppleSMC")
        kit.IOServiceGetMatchingServices(0, c_void_p(matching), byref(services))
        while service := kit.IOIteratorNext(services):
            kit.IORegistryEntryGetName(service, name)
            is_wanted = name.value == b"AppleSMCKeysEndpoint"
            if is_wanted and not kit.IOServiceOpen(service, kit.mach_task_self(), 0, byref(connection)):
                return connection
        raise NoCounterError("the SMC cannot be opened")

    def _read_watts(self) -> float:
        watts: float = struct.unpack_from("<f", self._ask(_SMC_READ), _SMC_DATA)[0]
        if not 0 <= watts < 10_000:
            raise NoCounterError(f"the SMC's PSTR read {watts:g} W")
        return watts

    def _ask(self, command: int) -> bytes:
        self._request[_SMC_COMMAND] = command
        reply, size = ctypes.create_string_buffer(_SMC_BYTES), c_size_t(_SMC_BYTES)
        asked = (bytes(self._request), c_size_t(_SMC_BYTES), reply, byref(size))
        if (
            self._kit.IOConnectCallStructMethod(self._connection, _SMC_SELECTOR, *asked)
            or reply.raw[_SMC_RESULT]
        ):
            raise NoCounterError("the SMC does not give PSTR")
        return reply.raw


class IoReport:
    least_s = _LEAST_S

    def __init__(
        self,
        ioreport: str = "/usr/lib/libIOReport.dylib",
        foundation: str = "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation",
    ) -> None:
        report, core, p = ctypes.CDLL(ioreport), ctypes.CDLL(foundation), c_void_p
        string = _declared(core, "CFStringCreateWithCString", p, p, c_char_p, c_uint32)
        self._get_text = _declared(core, "CFStringGetCString", ctypes.c_bool, p, c_char_p, c_long, c_uint32)
        self._get_value = _declared(core, "CFDictionaryGetValue", p, p, p)
        self._count = _declared(core, "CFArrayGetCount", c_long, p)
        self._item = _declared(core, "CFArrayGetValueAtIndex", p, p, c_long)
        self._release = _declared(core, "CFRelease", None, p)
        self._create_sample = _declared(report, "IOReportCreateSamples", p, p, p, p)
        self._name = _declared(report, "IOReportChannelGetChannelName", p, p)
        self._unit = _declared(report, "IOReportChannelGetUnitLabel", p, p)
        self._integer = _declared(report, "IOReportSimpleGetIntegerValue", c_int64, p, c_int32)
        in_group = _declared(report, "IOReportCopyChannelsInGroup", p, p, p, c_uint64, c_uint64, c_uint64)
        subscribe = _declared(report, "IOReportCreateSubscription", p, p, p, p, c_uint64, p)

        self._key, self._channels = string(None, b"IOReportChannels", _UTF8), p()
        group = in_group(string(None, b"Energy Model", _UTF8), None, 0, 0, 0)
        self._subscription = group and subscribe(None, group, byref(self._channels), 0, None)
        if not (self._subscription and {"CPU", "GPU"} <= (rails := self.joules()).keys()):
            raise NoCounterError("IOReport has no energy channels for the CPU and the GPU")
        self.method = f"IOReport {'+'.join(rails)}"

    def joules(self) -> Mapping[str, float]:
        channels = self._sample()
        rails = _RAILS if "GPU Energy" in dict(channels) else {**_RAILS, "GPU": f"{_RAILS['GPU']}|{_OLD_GPU}"}
        found = {
            rail: [j for name, j in channels if re.fullmatch(names, name)] for rail, names in rails.items()
        }
        return {rail: sum(joules) for rail, joules in found.items() if joules}

    def _sample(self) -> list[tuple[str, float]]:
        """Each channel has a unit of its own."""
        if not (sample := self._create_sample(self._subscription, self._channels, None)):
            raise NoCounterError("IOReport gave no sample")
        array = self._get_value(sample, self._key)
        items = (self._item(array, index) for index in range(self._count(array) if array else 0))
        channels = [
            (self._text(self._name(item)), self._integer(item, 0) * scale)
            for item in items
            if (scale := _JOULES_BY_UNIT.get(self._text(self._unit(item))))
        ]
        self._release(sample)
        return channels

    def _text(self, string: int | None) -> str:
        buffer = ctypes.create_string_buffer(128)
        is_read = string and self._get_text(string, buffer, len(buffer), _UTF8)
        return buffer.value.decode(errors="replace").strip() if is_read else ""
