import random

import jsonschema
import pytest

from benchtest.codec import ShapeError
from benchtest.grading.answers.schema import problems
from benchtest.grading.answers.schema_rules import check_schema

KEYS = ("a", "b", "ab")
TYPES = ("object", "array", "string", "boolean", "null", "number", "integer")


def some_value(rng, depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind == 2:
        return [some_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: some_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}
    return rng.choice((None, True, False, 0, 1, 1.0, 2, 2.5, -3, "", "a", "ab", "é😀"))


def some_schema(rng, depth=2):
    if not depth or rng.random() < 0.1:
        return rng.choice((True, False, {"type": rng.choice(TYPES)}))

    def inner():
        return some_schema(rng, depth - 1)

    groups = {
        "type": lambda: rng.choice((rng.choice(TYPES), rng.sample(TYPES, 2))),
        "const": lambda: some_value(rng, 1),
        "enum": lambda: [some_value(rng, 1) for _ in range(3)],
        "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf": lambda: rng.choice((1, 2, 2.5)),
        "minLength maxLength minItems maxItems minProperties maxProperties": lambda: rng.randrange(3),
        "minContains maxContains": lambda: rng.randrange(3),
        "pattern": lambda: rng.choice(("^a", "b$")),
        "uniqueItems": lambda: rng.random() < 0.8,
        "required": lambda: rng.sample(KEYS, 1),
        "dependentRequired": lambda: {"a": ["b"]},
        "items contains additionalProperties propertyNames not if then else": inner,
        "allOf anyOf oneOf prefixItems": lambda: [inner(), inner()],
        "properties patternProperties dependentSchemas": lambda: {rng.choice(KEYS): inner()},
        "$ref": lambda: "#/$defs/a~1b",
    }
    makers = {keyword: make for keywords, make in groups.items() for keyword in keywords.split()}
    return {keyword: makers[keyword]() for keyword in rng.sample(list(makers), rng.randint(1, 6))}


def test_it_agrees_with_the_jsonschema_library():
    rng = random.Random(3)
    verdicts = []
    for _ in range(1500):
        shared = {"type": ["array", "integer", "object"], "items": {"$ref": "#"}}
        schema = {"$defs": {"a/b": shared}, "allOf": [some_schema(rng)]}
        check_schema(schema)
        theirs = jsonschema.Draft202012Validator(schema)
        for value in (some_value(rng) for _ in range(6)):
            verdicts.append(theirs.is_valid(value))
            assert (not list(problems(schema, value))) == verdicts[-1], (schema, value)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_a_problem_names_its_place():
    inner = {"anyOf": [{"type": "null"}, {"type": "object", "properties": {"tgs": {"type": "number"}}}]}
    schema = {"properties": {"cells": {"items": inner}}, "required": ["id"]}
    assert list(problems(schema, {"cells": [None, {"tgs": "x"}]})) == [
        'the top level: the key "id" is missing',
        'cells[1].tgs: expected number, found "x"',
    ]


def test_multiples_are_of_the_decimals_as_written():
    assert not list(problems({"multipleOf": 0.1}, 0.3))
    assert list(problems({"multipleOf": 0.1}, 0.35))


@pytest.mark.parametrize("keyword", ["format", "unevaluatedProperties", "$dynamicRef", "dependencies", "$id"])
def test_a_keyword_that_is_not_implemented_is_refused_by_name(keyword):
    with pytest.raises(ShapeError) as caught:
        check_schema({"properties": {"a": {"anyOf": [{keyword: "x"}]}}})
    assert f'properties.a.anyOf[0].{keyword}: the schema keyword "{keyword}" is not' in str(caught.value)


def test_keywords_are_not_looked_for_in_names_or_data():
    schema = {"properties": {"format": {"const": {"format": 1}, "default": {"nullable": True}}}}
    check_schema(schema)
    assert list(problems(schema, {"format": 2}))


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"requird": []}, 'Did you mean "required"'),
        ({"type": "text"}, "one of object"),
        ({"items": [{}]}, "prefixItems"),
        ({"exclusiveMinimum": True}, "a number"),
        ({"required": True}, "a list of keys"),
        ({"pattern": "("}, "not a regular expression"),
        ({"pattern": "a" * 2001}, "limit of 2000"),
        ({"properties": {"a": 3}}, "expected a schema"),
        ({"$ref": "other.json#/a"}, "names no schema"),
        ({"$ref": "#/const", "const": {"format": "x"}}, "names no schema"),
        ({"$ref": "#"}, "leads back to itself"),
        (
            {"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"$ref": "#/$defs/a"}}},
            "leads back to itself",
        ),
    ],
)
def test_a_broken_schema_is_refused(schema, said):
    with pytest.raises(ShapeError, match=said):
        check_schema(schema)
