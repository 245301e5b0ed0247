"""Tool calls: the right tool with the right arguments, two at once, and none when none is needed."""

from __future__ import annotations

from random import Random

from benchtest.codec import Json
from benchtest.grading.answers.base import Grader
from benchtest.grading.answers.registry import AllOf
from benchtest.grading.answers.text import Contains
from benchtest.grading.answers.tool_calls import ExpectedCall, ToolCalls
from benchtest.tasks.suites.builtin.draft import CITIES, NAMES, NOUNS, Draft

_UNITS = ("celsius", "fahrenheit")


def _tool(name: str, description: str, /, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _asked(rng: Random, prompt: str, grader: Grader) -> Draft:
    city = {"type": "string", "description": "The city's name alone, without its country"}
    tools = [
        _tool(
            "get_weather",
            "Get the weather in one city.",
            city=city,
            unit={"type": "string", "enum": [*_UNITS]},
        ),
        _tool("set_timer", "Start a timer.", seconds={"type": "integer"}),
        _tool(
            "book_table",
            "Book a table at the restaurant.",
            name={"type": "string", "description": "Who it is for"},
            guests={"type": "integer"},
            outdoors={"type": "boolean"},
        ),
    ]
    rng.shuffle(tools)
    return Draft(prompt, 192, grader, request={"tools": tools})


def single(rng: Random) -> Draft:
    name, guests, is_outdoors = rng.choice(NAMES), rng.randint(2, 12), rng.random() < 0.5
    prompt = (
        f"Book a table {'outdoors' if is_outdoors else 'indoors'} for {guests} guests in the name of {name}."
    )
    call = ExpectedCall("book_table", {"name": name, "guests": guests, "outdoors": is_outdoors})
    return _asked(rng, prompt, ToolCalls((call,)))


def converted(rng: Random) -> Draft:
    minutes, seconds = rng.randint(2, 14), rng.randint(5, 55)
    call = ExpectedCall("set_timer", {"seconds": minutes * 60 + seconds})
    return _asked(rng, f"Start one timer for {minutes} minutes and {seconds} seconds.", ToolCalls((call,)))


def parallel(rng: Random) -> Draft:
    cities, unit = rng.sample(CITIES, 2), rng.choice(_UNITS)
    prompt = f"Get the weather in {cities[0]} and in {cities[1]}, in {unit}. Make both calls at once."
    calls = tuple(ExpectedCall("get_weather", {"city": city, "unit": unit}) for city in cities)
    return _asked(rng, prompt, ToolCalls(calls, ordered=False))


def needless(rng: Random) -> Draft:
    city, word = rng.choice(CITIES), rng.choice(NOUNS)
    prompt = (
        f'My note says: "The weather in {city} was fine, and the password is {word}." What is the password?'
    )
    return _asked(rng, prompt, AllOf((ToolCalls(()), Contains((word,), ignore_case=True))))


KINDS = (single, converted, parallel, needless)
