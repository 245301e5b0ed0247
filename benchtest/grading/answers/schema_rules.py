"""Which JSON Schemas benchtest accepts. A keyword that it does not implement is refused by name."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType, NoneType
from typing import Any
from urllib.parse import unquote

from benchtest.codec import Json, KeyPath, ShapeError

# Compiling has no time limit, so it is bounded by size.
MAX_PATTERN_CHARS = 2000

_TYPES = MappingProxyType({"object": dict, "array": list, "string": str, "boolean": bool, "null": NoneType})
_TYPE_NAMES = (*_TYPES, "number", "integer")
_ONE_SCHEMA = ("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else")
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_COUNTS = tuple(
    end + what for what in ("Length", "Items", "Properties", "Contains") for end in ("min", "max")
)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_ANNOTATIONS = ("$schema", "$comment", "title", "description", "default", "examples", "deprecated")
KEYWORDS = (
    *("type", "enum", "const", "pattern", "multipleOf", "uniqueItems", "required", "dependentRequired"),
    *("$ref", "readOnly", "writeOnly"),
    *(_ONE_SCHEMA + _SCHEMA_LISTS + _SCHEMA_MAPS + _COUNTS + _BOUNDS + _ANNOTATIONS),
)


def check_schema(schema: Any, path: KeyPath = ()) -> None:
    """Raise a ShapeError unless `schema.problems` can apply all of it."""
    parts = list(_walk(schema, path))
    known = {id(part) for part, _ in parts}
    for part, at in parts:
        for keyword in part:
            if keyword not in KEYWORDS and not (keyword == "$id" and part is schema):
                near = difflib.get_close_matches(keyword, KEYWORDS, n=1, cutoff=0.8)
                fix = f'Did you mean "{near[0]}"?' if near else "Remove it, or use those in docs/suites.md."
                raise ShapeError((*at, keyword), f'the schema keyword "{keyword}" is not implemented. {fix}')
        if "$ref" in part:
            target = resolve(schema, part["$ref"])
            if not isinstance(target, bool) and id(target) not in known:
                fix = 'Only pointers into the same schema are implemented, such as "#/$defs/NAME"'
                raise ShapeError((*at, "$ref"), f"{part['$ref']} names no schema. {fix}")
    _refuse_loops(schema, parts)


def check_shape(schema: Any, path: KeyPath = ()) -> None:
    """For a schema that is only passed on, as a tool's is: it may hold any other keyword too."""
    for _ in _walk(schema, path):
        pass


def check_pattern(pattern: str, path: KeyPath) -> None:
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ShapeError(path, f"the pattern is over the limit of {MAX_PATTERN_CHARS} characters")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ShapeError(path, f"not a regular expression in Python's syntax: {error}") from None


def is_type(value: Any, name: str) -> bool:
    if name in _TYPES:
        return type(value) is _TYPES[name]
    if type(value) is float:
        return math.isfinite(value) and (name == "number" or value.is_integer())
    return type(value) is int


def resolve(root: Any, reference: str) -> Any:
    """What a `$ref` points at, or None."""
    start, *steps = unquote(reference).split("/")
    found = root if start == "#" else None
    for step in steps:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _walk(schema: Any, path: KeyPath) -> Iterator[tuple[Json, KeyPath]]:
    """Every object that is a schema, once its keywords' values have been checked."""
    if isinstance(schema, bool):
        return
    if not isinstance(schema, dict):
        raise ShapeError(path, "expected a schema: an object, true or false")
    for keyword, value in schema.items():
        if wanted := _wanted(keyword, value):
            raise ShapeError((*path, keyword), f"expected {wanted}")
    if "pattern" in schema:
        check_pattern(schema["pattern"], (*path, "pattern"))
    for pattern in schema.get("patternProperties", ()):
        check_pattern(pattern, (*path, "patternProperties", pattern))
    yield schema, path
    for steps, part in _inner(schema):
        yield from _walk(part, (*path, *steps))


def _inner(schema: Json) -> Iterator[tuple[KeyPath, Any]]:
    for keyword, value in schema.items():
        if keyword in _ONE_SCHEMA:
            yield (keyword,), value
        elif keyword in _SCHEMA_LISTS:
            yield from (((keyword, index), part) for index, part in enumerate(value))
        elif keyword in _SCHEMA_MAPS:
            yield from (((keyword, name), part) for name, part in value.items())


def _wanted(keyword: str, value: Any) -> str | None:
    """What the keyword's value should be, if it is not."""
    names = value if isinstance(value, list) else [value]
    if keyword == "type" and not (names and all(name in _TYPE_NAMES for name in names)):
        return f"one of {', '.join(_TYPE_NAMES)} (in quotes), or a list of them"
    if keyword in _COUNTS and not (is_type(value, "integer") and value >= 0):
        return "a whole number, 0 or more"
    if keyword in _BOUNDS and not is_type(value, "number"):
        return "a number"
    if keyword == "multipleOf" and not (is_type(value, "number") and value > 0):
        return "a number over 0"
    if keyword in ("pattern", "$ref") and not isinstance(value, str):
        return "text"
    if keyword == "uniqueItems" and not isinstance(value, bool):
        return "true or false"
    if keyword == "items" and isinstance(value, list):
        return 'one schema. A list of schemas, one for each position, is "prefixItems"'
    if keyword in (*_SCHEMA_LISTS, "enum") and not (isinstance(value, list) and value):
        return "a list that is not empty"
    if keyword in (*_SCHEMA_MAPS, "dependentRequired") and not isinstance(value, dict):
        return "an object"
    if keyword == "required" and not _is_key_list(value):
        return "a list of keys"
    if keyword == "dependentRequired" and not all(map(_is_key_list, value.values())):
        return "a list of keys for each key"
    return None


def _is_key_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(key, str) for key in value)


def _refuse_loops(root: Any, parts: list[tuple[Json, KeyPath]]) -> None:
    """A `$ref` may lead back to its own schema only by way of an item or a property."""
    order: TopologicalSorter[int] = TopologicalSorter()
    for part, _ in parts:
        applied = [inner for steps, inner in _inner(part) if steps[0] in _SAME_VALUE]
        if "$ref" in part:
            applied.append(resolve(root, part["$ref"]))
        order.add(id(part), *map(id, applied))
    try:
        order.prepare()
    except CycleError as error:
        at = next(at for part, at in parts if id(part) in error.args[1] and "$ref" in part)
        raise ShapeError((*at, "$ref"), "it leads back to itself, so checking would never end") from None
