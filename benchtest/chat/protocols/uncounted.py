"""Hides a chat stream's usage from a client that did not ask, and may trip on a chunk with no choices."""

import re
from collections.abc import Iterable

from benchtest.chat.protocols.lines import LineTranslator

_NO_CHOICES = re.compile(rb'data:.*(?<!\\)"choices":\s*\[\s*\]')


class Translator(LineTranslator):
    def _line(self, line: bytes) -> Iterable[bytes]:
        return [] if _NO_CHOICES.match(line) and b'"usage"' in line else [line + b"\n"]
