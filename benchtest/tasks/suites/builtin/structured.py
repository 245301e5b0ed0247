"""Replies that must be JSON: taken from text, worked out from other JSON, or made to fit a schema."""

from __future__ import annotations

import json
from random import Random

from benchtest.grading.answers.structured import JsonEquals, JsonSchema
from benchtest.tasks.suites.builtin.draft import CITIES, GOODS, NAMES, NOUNS, Draft

_ONLY = "Reply with the JSON and nothing else."


def extraction(rng: Random) -> Draft:
    name, age, (born, city) = rng.choice(NAMES), rng.randint(19, 79), rng.sample(CITIES, 2)
    prompt = (
        f"{name} was born in {born}, is {age} years old, and now lives in {city}.\nGive this as a JSON "
        f'object with exactly the keys "name" (text), "age" (a number) and "lives_in" (text). {_ONLY}'
    )
    return Draft(prompt, 128, JsonEquals({"name": name, "age": age, "lives_in": city}))


def nesting(rng: Random) -> Draft:
    name, goods, counts = rng.choice(NAMES), rng.sample(GOODS, 2), rng.sample(range(2, 40), 2)
    is_paid = rng.random() < 0.5
    prompt = (
        f"{name} ordered {counts[0]} {goods[0]} and {counts[1]} {goods[1]}, and has "
        f"{'already' if is_paid else 'not yet'} paid.\nGive this as a JSON object with exactly the keys "
        '"customer" (text), "paid" (true or false) and "items". That is a list, in the order above, of '
        f'objects with the keys "item" (the word exactly as above) and "count" (a number). {_ONLY}'
    )
    items = [{"item": item, "count": count} for item, count in zip(goods, counts, strict=True)]
    return Draft(prompt, 192, JsonEquals({"customer": name, "paid": is_paid, "items": items}))


def filtering(rng: Random) -> Draft:
    stock = dict(zip(rng.sample(GOODS, 6), rng.sample(range(3, 99), 6), strict=True))
    limit = sorted(stock.values())[rng.randint(1, 3)]
    prompt = (
        f"Stock: {json.dumps(stock)}\nGive a JSON array of the names whose count is greater than {limit}, "
        f"from the highest count to the lowest. {_ONLY}"
    )
    names = sorted((name for name in stock if stock[name] > limit), key=lambda name: -stock[name])
    return Draft(prompt, 128, JsonEquals(names))


def schema(rng: Random) -> Draft:
    least, count, prefix = rng.randint(100, 900), rng.randint(2, 4), rng.choice(CITIES)[:3].upper()
    properties = {
        "code": {"type": "string", "pattern": f"^{prefix}-[0-9]{{{rng.randint(3, 5)}}}$"},
        "size": {"type": "integer", "minimum": least, "maximum": least + 9},
        "kind": {"enum": rng.sample(NOUNS, 2)},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": count, "maxItems": count},
    }
    rules = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    prompt = f"Make up one JSON value that is valid under this JSON Schema:\n{json.dumps(rules)}\n{_ONLY}"
    return Draft(prompt, 192, JsonSchema(rules))


KINDS = (extraction, nesting, filtering, schema)
