"""An agent for `harnesses.ID.cmd` whose prompt can be made to change, and a server with a prompt cache.

Run as a program, it imports nothing but the standard library, as it is confined.
"""

import json
import os
import sys
import urllib.request

TURNS = 4
# What would break out of a shell script, a terminal or a page.
HOSTILE = "'\"; touch pwned; $(touch pwned) `touch pwned` \\ %s \x1b[2J\nEOF\n<b id=planted>\ud83d"
MARKER = "zebra7marker"
TOOL = {"name": f"read_{MARKER}", "parameters": {"type": "object", "required": ["path"]}}


def agent(*habits):
    """A harness's entry in config.json."""
    return {"cmd": [sys.executable, __file__, "{base_url}", "{model}", *habits]}


def caching(s_per_token=0.0002, keeps=True, reply=None):
    """A ScriptedServer's reply. It takes its time over what it has not just read."""
    from tests.support.scripted import says

    held = ""

    def answer(request):
        nonlocal held
        prompt = json.dumps([request.get("tools"), request["messages"]])
        cached = len(os.path.commonprefix([held, prompt])) // 4  # noqa: RUF071 (of text)
        held, tokens = prompt * keeps, len(prompt) // 4
        steps = (reply or says)("Noted, and on we go.", prompt=tokens, cached=cached)(request)
        return [(tokens - cached) * s_per_token, *steps]

    return answer


def main(base_url, model, *habits):
    rules = " ".join(
        f"Rule {n}: keep the {n * 37}th file tidy." for n in range(40 if "short" in habits else 150)
    )
    messages = [{"role": "user", "content": f"Tidy /work/{MARKER}.py"}]
    for turn in range(3 if "short" in habits else TURNS):
        second = turn if "stamps" in habits else 0
        system = {
            "role": "system",
            "content": f"{MARKER} It is 12:00:0{second} {HOSTILE * ('hostile' in habits)}\n{rules}",
        }
        request = {"model": model, "messages": [system, *messages], "stream": True, "max_tokens": 8}
        request |= {"tools": [{"type": "function", "function": TOOL}]} if "tools" in habits else {}
        path = "messages" if "messages" in habits else "chat/completions"
        request |= {"system": system["content"], "messages": messages} if "messages" in habits else {}
        sent = urllib.request.Request(f"{base_url}/{path}", json.dumps(request).encode())
        with urllib.request.urlopen(sent) as response:
            response.read()
        messages += [{"role": "assistant", "content": f"Done {turn}."}, {"role": "user", "content": "Go on."}]
    with open("note.md", "w") as note:  # noqa: PTH123
        note.write("A note.")


if __name__ == "__main__":
    main(*sys.argv[1:])
