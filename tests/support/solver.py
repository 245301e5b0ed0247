"""Answers each built-in kind of question from its prompt's text alone, sharing no code with the generators.

A solver returns a right answer and then near misses. An answer is text, or a list of tool calls.
"""

import calendar
import itertools
import json
import math
import re
from datetime import datetime
from fractions import Fraction

SOLVERS = {}


def solves(opening):
    return lambda solver: SOLVERS.setdefault(opening, solver)


def answers(prompt):
    (solver,) = (solver for opening, solver in SOLVERS.items() if re.search(opening, prompt))
    return solver(prompt)


def numbers(text):
    return [int(found) for found in re.findall(r"\d+", text)]


def find(pattern, text):
    return re.search(pattern, text).groups()


def counted(right):
    return f"First 3, then 4.\nAnswer: {right}", f"Answer: {right + 1}", f"Not {right}. Answer: {right - 10}"


@solves(r"^What is \d")
def arithmetic(prompt):
    return counted(eval(find(r"What is ([\d +*-]+)\?", prompt)[0]))


@solves("is the change")
def change(prompt):
    _, count_a, price_a, count_b, price_b, paid = numbers(prompt)
    assert paid > count_a * price_a + count_b * price_b
    return counted(paid - count_a * price_a - count_b * price_b)


@solves("^A price of")
def percentages(prompt):
    price, rise, fall = numbers(prompt)
    return counted(price * (1 + Fraction(rise, 100)) * (1 - Fraction(fall, 100)))


@solves("^Solve for x")
def equation(prompt):
    left, right = find(r": (.*) = (.*)", prompt)
    holds = compile(f"{left} == {right}", "equation", "eval")
    (x,) = (x for x in range(-99, 99) if eval(holds, {"x": x}))
    return counted(x)


@solves("^A train leaves")
def duration(prompt):
    start, end = (datetime.strptime(time, "%H:%M") for time in re.findall(r"\d\d:\d\d", prompt))
    return counted(int((end - start).total_seconds()) // 60 - numbers(prompt)[-1])


@solves("coins")
def transfers(prompt):
    (who,) = find(r"does (\w+) have", prompt)
    gained = re.findall(rf"{who} has (\d+)", prompt) + re.findall(rf"(\d+) coins to {who}", prompt)
    return counted(sum(map(int, gained)) - sum(map(int, re.findall(rf"{who} gives (\d+)", prompt))))


@solves("^How many whole numbers")
def multiples(prompt):
    _, last, a, b = numbers(prompt)
    return counted(last // a + last // b - last // math.lcm(a, b))


def options(prompt):
    return dict(re.findall(r"^([A-D])\) (.*)$", prompt, re.MULTILINE))


def chosen(prompt, is_right):
    (right,) = (letter for letter, option in options(prompt).items() if is_right(option))
    assert len(set(options(prompt).values())) == 4
    wrong = [letter for letter in "ABCD" if letter != right]
    return right, *wrong, f"{right} or {wrong[0]}"


@solves("^Today is")
def weekday(prompt):
    today, ahead = find(r"Today is (\w+).* in (\d+) days", prompt)
    days = list(calendar.day_name) * 20
    return chosen(prompt, days[days.index(today) + int(ahead)].__eq__)


@solves("ran a race")
def ranking(prompt):
    facts = re.findall(r"(\w+) finished (before|after) (\w+)", prompt)
    (order,) = (
        order
        for order in itertools.permutations({name for a, _, b in facts for name in (a, b)})
        if all((order.index(a) < order.index(b)) == (how == "before") for a, how, b in facts)
    )
    return chosen(prompt, order[numbers(prompt)[0] - 1].__eq__)


@solves("is prime")
def prime(prompt):
    return chosen(prompt, lambda option: all(int(option) % d for d in range(2, int(option))))


@solves("fractions")
def fraction(prompt):
    return chosen(prompt, lambda option: Fraction(option) == max(map(Fraction, options(prompt).values())))


@solves("are there in")
def conversion(prompt):
    small, count, large = find(r"How many (\w+) are there in (\d+) (\w+)", prompt)
    size = {"seconds": 1, "hours": 60 * 60, "weeks": 7 * 24 * 60 * 60, "centimetres": 1, "kilometres": 10**5}
    return chosen(prompt, lambda option: int(option) * size[small] == int(count) * size[large])


@solves("in capital letters")
def capitals(prompt):
    (words,) = find('"(.*)"', prompt)
    return words.upper(), words.title(), f"{words.upper()}."


@solves("alphabetical order")
def sorting(prompt):
    words, mark = find(r'order: (.*)\.\n.* by "(.)"', prompt)
    first, second, *rest = ordered = sorted(words.split(", "))
    return mark.join(ordered), mark.join([second, first, *rest]), f"{mark} ".join(ordered)


@solves("reverse order")
def numbering(prompt):
    words = find(r"list: (.*)\.", prompt)[0].split(", ")
    right, forward = ("\n".join(f"({n}) {w}" for n, w in enumerate(ws, 1)) for ws in (words[::-1], words))
    return right, forward, right.replace("(", ""), f"Sure!\n{right}"


@solves("sentence of exactly")
def length(prompt):
    count, word = find(r'exactly (\d+) words .* "(\w+)"', prompt)
    right = f"What a {'very ' * (int(count) - 4)}fine {word}."
    return right, f"Oh {right}", right.replace(" a ", " "), right.replace(word, "thing")


@solves("^Describe")
def avoiding(prompt):
    city, banned, ending = find(r'Describe (\w+) .* word "(\w+)".* must be (\w+),', prompt)
    right = f"{city} has busy streets with good food for every visitor. {ending}"
    return right, f"{banned.title()} {right}", f"Yes, {right}", f"{right} indeed", f"{city} {ending}"


def as_json(right, *wrong):
    return json.dumps(right), f"Here it is: {json.dumps(right)}", *map(json.dumps, wrong)


@solves("was born in")
def extraction(prompt):
    name, born, age, city = find(r"(\w+) was born in (\w+), is (\d+) .* lives in (\w+)\.", prompt)
    right = {"lives_in": city, "age": int(age), "name": name}
    return as_json(right, {**right, "age": age}, {**right, "lives_in": born}, {**right, "born": born})


@solves(r"^\w+ ordered \d")
def nesting(prompt):
    items = [{"count": int(count), "item": item} for count, item in re.findall(r"(\d+) (\w+)", prompt)]
    right = {"customer": prompt.split()[0], "paid": "already paid" in prompt, "items": items}
    return as_json(right, {**right, "paid": int(right["paid"])}, {**right, "items": items[::-1]})


@solves("^Stock")
def filtering(prompt):
    stock, limit = json.loads(find("({.*})", prompt)[0]), numbers(prompt)[-1]
    ranked = sorted(stock, key=stock.get, reverse=True)
    right = [name for name in ranked if stock[name] > limit]
    return as_json(right, ranked[: len(right) + 1], right[::-1])


@solves("JSON Schema")
def schema(prompt):
    rules = json.loads(prompt.split("\n")[1])["properties"]
    prefix, digits = find(r"\^(\w+-).*{(\d)}", rules["code"]["pattern"])
    right = {
        "code": prefix + "7" * int(digits),
        "size": rules["size"]["maximum"],
        "kind": rules["kind"]["enum"][1],
        "tags": ["x"] * rules["tags"]["minItems"],
    }
    return as_json(right, *({**right, key: value + value} for key, value in right.items()), {**right, "x": 1})


@solves("^Book a table")
def single(prompt):
    where, guests, name = find(r"table (\w+) for (\d+) guests in the name of (\w+)", prompt)
    right = {"name": name, "guests": int(guests), "outdoors": where == "outdoors"}
    return [("book_table", right)], [("book_table", {**right, "guests": guests})], json.dumps(right)


@solves("^Start one timer")
def converted(prompt):
    minutes, seconds = numbers(prompt)
    right = ("set_timer", {"seconds": 60 * minutes + seconds})
    return [right], [("set_timer", {"seconds": seconds})], [right, right]


@solves("^Get the weather")
def parallel(prompt):
    *cities, unit = re.findall(r" in (\w+)", prompt)
    first, second = (("get_weather", {"city": city, "unit": unit}) for city in cities)
    return [second, first], [first], [first, first]


@solves("^My note says")
def needless(prompt):
    city, word = find(r"in (\w+) was .* password is (\w+)", prompt)
    return f"It is {word}.", [("get_weather", {"city": city, "unit": "celsius"})], city


def coded(prompt, body, right_part, wrong_part):
    code = f"```python\ndef {find('`(.*?)`', prompt)[0]}:\n{body}\n```"
    assert right_part in code
    return code, code.replace(right_part, wrong_part)


@solves("`scale")
def scaling(prompt):
    factor, offset = numbers(prompt)
    return coded(prompt, f"    return [{offset} + n * {factor} for n in numbers]", "+ n", "+ abs(n)")


@solves("`total")
def summing(prompt):
    divisor, limit = numbers(prompt)
    return coded(
        prompt, f"    return sum(n for n in numbers if n > {limit} and not n % {divisor})", ">", ">="
    )


@solves("`ranked")
def ranked(prompt):
    rank = numbers(prompt)[0]
    body = f"    s = sorted(set(numbers))\n    return s[-{rank}] if len(s) >= {rank} else None"
    return coded(prompt, body, "set(", "list(")


@solves("`shift")
def shifting(prompt):
    moved = f"chr(97 + (ord(c) - 97 + {numbers(prompt)[0]}) % 26)"
    return coded(prompt, f"    return ''.join({moved} if 'a' <= c <= 'z' else c for c in text)", " % 26", "")


@solves("`squeeze")
def runs(prompt):
    more = numbers(prompt)[0] - 1
    body = f"    import re\n    return re.sub(r'(.)\\1{{{more},}}', lambda m: str(len(m[0])) + m[1], text)"
    return coded(prompt, body, f"{more},", f"{more + 1},")


@solves("`merge")
def merging(prompt):
    gap = numbers(prompt)[0]
    body = (
        f"    starts = {{s for s, _ in spans if not any(a < s <= b + {gap} for a, b in spans)}}\n"
        f"    ends = {{e for _, e in spans if not any(a - {gap} <= e < b for a, b in spans)}}\n"
        "    return list(zip(sorted(starts), sorted(ends)))"
    )
    return coded(prompt, body, "<=", "<")


def summarised(right, fact, outdated):
    return right, right.replace(fact, outdated), f"{right} Not {outdated}.", f"{right}{' Really.' * 30}"


@solves("^The warehouse")
def shipment(prompt):
    first, goods, city, count = find(r"down (\d+) (\w+) .* sent to (\w+) .* was (\d+)", prompt)
    return summarised(f"A lorry took {count} {goods} to {city}.", count, first)


@solves("opened the meeting")
def meeting(prompt):
    first, lead, budget, day = find(
        r"set for (\w+),.* so (\w+) takes .* to \$(\d+).* launch to (\w+)", prompt
    )
    return summarised(f"{lead} leads the launch on {day} with ${budget}.", day, first)


@solves("In the text above")
def needle(prompt):
    codes = dict(re.findall(r"The code for the (\w+) safe is (\d+)", prompt))
    right = codes.pop(find(r"what is the code for the (\w+)", prompt)[0])
    return right, *codes.values(), f"{right}0", " ".join([right, *codes.values()])
