"""The fenced blocks of a Markdown answer."""

from __future__ import annotations

import re
import textwrap

# A fence closes at the start or the end of a line, so backticks inside a string are left alone.
_FENCE = re.compile(
    r"(?<!`)(`{3,})(?!`)[ \t]*([\w+#.-]*)[^`\n]{0,80}\n(.*?)(?:^[ \t]*\1|\1[ \t\r]*$|\Z)",
    re.DOTALL | re.MULTILINE,
)


def fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Each block's (language, body). A block that the reply never closes runs to its end."""
    return [(match[2].lower(), textwrap.dedent(match[3])) for match in _FENCE.finditer(text)]
