"""The published JSON Schemas, generated from the dataclasses that read and write the files."""

import ast
import dataclasses
import inspect
import itertools
from typing import Any, Literal, get_args, get_origin

from benchtest.codec import MAX_NUMBER, Json, field_types, options_of, required_fields
from benchtest.records.run import Run
from benchtest.sharing.manifest import Manifest

SCHEMAS = {"run": Run, "manifest": Manifest}
_PLAIN = {str: "string", bool: "boolean", type(None): "null"}
_NUMBERS = {int: "integer", float: "number"}


def json_schema(name: str) -> Json:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"benchtest {name}"}
    numbers = {n: {"type": n, "minimum": -MAX_NUMBER, "maximum": MAX_NUMBER} for n in _NUMBERS.values()}
    root = _record(SCHEMAS[name], definitions := numbers)
    return {**head, **root, "$defs": dict(sorted(definitions.items()))}


def schema_of(kind: type) -> Json:
    """Of a class that holds no other, with no references: not every model can follow them."""
    return _record(kind, {})


def _of(kind: Any, definitions: Json) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    if len(options := options_of(kind)) > 1:
        return {"anyOf": [_of(option, definitions) for option in options]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": _of(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1], definitions)}
    if kind is Any:
        return {}
    if kind in _PLAIN or (kind in _NUMBERS and _NUMBERS[kind] not in definitions):
        return {"type": (_PLAIN | _NUMBERS)[kind]}
    name = _NUMBERS.get(kind) or kind.__name__
    if name not in definitions:
        definitions[name] = _record(kind, definitions)
    return {"$ref": f"#/$defs/{name}"}


def _record(kind: type, definitions: Json) -> Json:
    fields = field_types(kind)
    (source,) = (node for node in ast.parse(inspect.getsource(kind)).body if isinstance(node, ast.ClassDef))
    meanings = _field_docstrings(source)
    return {
        **_described(ast.get_docstring(source)),
        "type": "object",
        # A detail is known by its `kind`, although the class has a default for it.
        "required": list(dict.fromkeys([*required_fields(kind), *["kind"] * ("kind" in fields)])),
        "additionalProperties": False,
        "properties": {
            field.name: {**_described(meanings.get(field.name)), **_of(fields[field.name], definitions)}
            for field in dataclasses.fields(kind)
        },
    }


def _field_docstrings(source: ast.ClassDef) -> dict[str, str]:
    return {
        ast.unparse(field.target): ast.literal_eval(below.value)
        for field, below in itertools.pairwise(source.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _described(text: str | None) -> Json:
    return {"description": " ".join(text.split())} if text else {}
