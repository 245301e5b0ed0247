"""What is wrong with one reply's tool calls. Sessions, suites and the diagnosis of a build all ask here."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from benchtest.chat import thinking
from benchtest.chat.reply import Reply, ToolCall
from benchtest.codec import Json, ShapeError
from benchtest.findings.faults import Fault
from benchtest.findings.prompts import CONTEXT_CHARS, QUOTED_CHARS, tools_of
from benchtest.grading.answers.schema import problems
from benchtest.grading.answers.schema_rules import check_shape
from benchtest.records.findings import Cause, Excerpt
from benchtest.text import clipped

AS_TEXT, LOST, INVALID = "tool-call-as-text", "tool-call-lost", "tool-arguments-invalid"
MAX_REPEATS = 200
# How the families' templates open a tool call. In backticks, it is being talked about.
_CALL_MARKUP = re.compile(
    r"(?<!`)(?:<(?:\w+:|longcat_)?tool_calls?>|<\|tool_call(?:>|\|>|_start\|>|s_section_begin\|>)|\[TOOL_CALLS\]"
    r"|<function=|<\|(?:python_tag|START_ACTION|tools_prefix)\|>"
    r"|<\uff5c(?:tool\u2581calls\u2581begin|DSML)\uff5c|to=functions\.)(?!`)"
)
_BARE_CALL = re.compile(
    r'(?:```\w*\s*)?(?:\[\s*)?\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:'
)
_CHECKED_KEYWORDS = ("type", "enum", "const", "required", "minimum", "maximum", "minItems", "minLength")


def tool_fault(reply: Reply, request: Json) -> Fault | None:
    """None also for a reply that was cut off, which may end anywhere."""
    if reply.error or reply.finish_reason == "length":
        return None
    schemas = {str(tool.get("name")): tool.get("parameters") for tool in tools_of(request)}
    for call in reply.tool_calls:
        if not call.name or _is_repeated(call.arguments):
            return Fault(INVALID, "server", "the server garbled a tool call", excerpt=quoted(call))
    if reply.tool_calls:
        return next(filter(None, (_argument_fault(call, schemas) for call in reply.tool_calls)), None)
    if reply.finish_reason == "tool_calls":
        return Fault(LOST, "server", "the server said that a tool was called, and sent no call")
    if not schemas or request.get("tool_choice") == "none":
        return None
    unsent = "the server counted tokens that it never sent, most likely a tool call that it could not parse"
    return _text_fault(reply, schemas) or (Fault(LOST, "unknown", unsent) if reply.lost_its_call else None)


def quoted(call: ToolCall, outcome: str = "") -> Excerpt:
    return Excerpt(
        added=clipped(f"{call.name}({call.arguments})", QUOTED_CHARS),
        after=clipped(outcome and f"\n{outcome}", QUOTED_CHARS),
    )


def _text_fault(reply: Reply, schemas: Json) -> Fault | None:
    reasoning, answer = thinking.split(reply)
    text = answer if answer.strip() else reasoning

    def fault(cause: Cause, what: str, at: int = 0) -> Fault:
        return Fault(
            AS_TEXT,
            cause,
            what,
            excerpt=Excerpt(text[:at][-CONTEXT_CHARS:], "", clipped(text[at:], QUOTED_CHARS)),
        )

    markup = _CALL_MARKUP.search(text)
    call = text[markup.end() :].lstrip() if markup else ""
    if not (markup and any(name in call for name in schemas)):
        # The server may have stripped the markup, or the model left it out.
        is_bare = (bare := _BARE_CALL.match(text.lstrip())) and bare[1] in schemas
        return fault("unknown", "a tool call came back as bare JSON in the text") if is_bare else None
    if not answer.strip():
        return fault("unknown", "a tool call came back inside the reasoning", markup.start())
    try:
        if call.startswith("{"):
            json.JSONDecoder().raw_decode(call)
    except (ValueError, RecursionError):
        return fault(
            "model", "the model wrote a tool call as broken JSON, and it came back as text", markup.start()
        )
    return fault("server", "the model called a tool, and the server passed it on as text", markup.start())


def _argument_fault(call: ToolCall, schemas: Json) -> Fault | None:
    if call.name not in schemas:
        return Fault(INVALID, "model", "the model called a tool that was not offered", excerpt=quoted(call))
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):  # the model may have written it so, or a parser cut it
        return Fault(INVALID, "unknown", "a tool call's arguments were not JSON", excerpt=quoted(call))
    if isinstance(arguments, dict):  # agents take a null for a key that was left out
        arguments = {
            key: value
            for key, value in arguments.items()
            if value is not None or _is_required(key, schemas[call.name])
        }
    with contextlib.suppress(ShapeError, RecursionError):
        check_shape(schema := _loosened(schemas[call.name]))
        if problem := next(problems(schema, arguments), "").removeprefix("the top level: "):
            # Where a template writes arguments as XML, it is the server's parser that gives them their types.
            if not any(problems(schema, _unquoted(arguments, schema))):
                what = "a tool call's arguments came as text where their schema asks for another type"
                return Fault(INVALID, "unknown", what, excerpt=quoted(call, problem))
            what = "the model's arguments broke their tool's schema"
            return Fault(INVALID, "model", what, excerpt=quoted(call, problem))
    return None


def _is_required(key: str, schema: Any) -> bool:
    return isinstance(schema, dict) and isinstance(keys := schema.get("required"), list) and key in keys


def _loosened(schema: Any) -> Json:
    """Without what could run long, such as a pattern or a `$ref`. It accepts all that `schema` does."""
    if not isinstance(schema, dict) or schema.get("nullable"):  # OpenAPI's way to allow a null
        return {}
    kept = {keyword: schema[keyword] for keyword in _CHECKED_KEYWORDS if keyword in schema}
    if isinstance(properties := schema.get("properties"), dict):
        kept["properties"] = {key: _loosened(part) for key, part in properties.items()}
        if schema.get("additionalProperties") is False and "patternProperties" not in schema:
            kept["additionalProperties"] = False
    if "items" in schema and "prefixItems" not in schema:
        kept["items"] = _loosened(schema["items"])
    if isinstance(forms := schema.get("anyOf") or schema.get("oneOf"), list):
        kept["anyOf"] = [{"type": form["type"]} if "type" in form else {} for form in map(_loosened, forms)]
    return kept


def _unquoted(value: Any, schema: Json) -> Any:
    if isinstance(value, dict):
        return {
            key: _unquoted(item, schema.get("properties", {}).get(key, {})) for key, item in value.items()
        }
    if isinstance(value, str) and any(problems(schema, value)):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def _is_repeated(arguments: str) -> bool:
    """Whether sound arguments follow `{}` or starts of their own, as when a server sends them again."""
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(arguments)
        return False
    squeezed = "".join(arguments.split())
    for start in [found.start() for found in re.finditer(r"\{", squeezed)][1:MAX_REPEATS]:
        before, whole = squeezed[:start], squeezed[start:]
        with contextlib.suppress(ValueError, RecursionError):
            if json.loads(whole):
                return before == "{}" or all(f"{{{part}" in whole for part in before.split("{"))
    return False
