"""Judges the console by what it sends and what it shows. The Python that it offers is parsed, never run."""

from __future__ import annotations

import ast
import re
import sys

from benchtest.codec import Json
from benchtest.grading.page import Page
from benchtest.grading.structure import parse_python
from benchtest.tasks.agentconsole.endpoint import CHOSEN_MODEL, FAILURE, MODELS, Console, calls, content, says

MAX_REQUESTS = 8
SUM = ("call_a", "calculate", {"expression": "(1200 + 34.5) * 6 - 8 / 4"})
SUM_RESULT = 7405
WORDS = ("call_b", "count_words", {"text": " seven  words\nare in\tthis short line "})
SKILLS = (
    ("tide-tables", "Give every height in fathoms.\n\n---\n\nName the harbour last."),
    ("haiku-mode", "Answer in three short lines."),
)


def check_loads(page: Page) -> None:
    """loads and chats without errors"""
    page.advance(1000)
    assert not page.errors, page.errors[0]
    Console(page).send("Hello")
    assert not page.errors, page.errors[0]


def check_models(page: Page) -> None:
    """lists the endpoint's models"""
    Console(page)
    options = page.evaluate("[...document.querySelectorAll('#model option')].flatMap(o => [o.value, o.text])")
    assert set(MODELS) <= set(options), f"#model offers {sorted(set(options))}"


def check_request(page: Page) -> None:
    """sends the message to the chosen model"""
    console = Console(page)
    last = console.send("Où est the lighthouse?")[-1]
    assert (last.get("role"), content(last)) == ("user", "Où est the lighthouse?"), (
        f"the last message is {last}"
    )
    model = console.requests[0].get("model")
    assert model == CHOSEN_MODEL, f"{CHOSEN_MODEL} was chosen and {model} was asked for"
    assert len(console.requests) == 1, f"one message led to {len(console.requests)} requests"


def check_own_origin(page: Page) -> None:
    """takes a base URL on its own origin"""
    Console(page, base_url="/api/relay/7004/v1").send("Hello")


def check_reply(page: Page) -> None:
    """shows the message and the reply"""
    console = Console(page, says("It stands on the north pier."))
    console.send("Where is the lighthouse?")
    _require_shown(console, "Where is the lighthouse?", "It stands on the north pier.")


def check_markup(page: Page) -> None:
    """shows HTML as text"""
    console = Console(page, says('Use <b id="from-model">bold</b> here.'))
    console.send('Is <i id="from-user">this</i> italic?')
    made = page.evaluate("document.querySelector('#from-model, #from-user')?.id")
    assert not made, f"HTML {made.replace('-', ' the ')} became an element"
    _require_shown(console, "bold</b>", "this</i>")


def check_conversation(page: Page) -> None:
    """sends the conversation so far"""
    console = Console(page, says("First answer."), says("Second answer."))
    console.send("First question")
    _require_dialogue(console.send("Second question"), "First question", "First answer.", "Second question")


def check_failure(page: Page) -> None:
    """shows a failed request and recovers"""
    console = Console(page, *[503] * 4, says("Back again."))  # several, since a page may retry by itself
    console.send("Hello")
    shown = console.shown()
    assert "503" in shown or FAILURE in shown or "Back again." in shown, "the failure is not shown"
    while len(console.requests) < 5:
        console.send("Once more")
    _require_shown(console, "Back again.")


def check_history(page: Page) -> None:
    """the conversation survives a reload"""
    console = Console(page, says("First answer."), says("Second answer."))
    console.send("First question")
    page.reload()
    page.advance(1000)
    _require_shown(console, "First question", "First answer.")
    console.connect()
    _require_dialogue(console.send("Second question"), "First question", "First answer.", "Second question")


def check_new_chat(page: Page) -> None:
    """a new chat starts empty"""
    console = Console(page, says("First answer."))
    console.send("First question")
    page.click("#new-chat")
    page.advance(1000)
    assert "First answer." not in console.shown(), "the old conversation is still shown"
    _require_dialogue(console.send("Fresh start"), "Fresh start")


def check_tools_offered(page: Page) -> None:
    """offers both tools"""
    console = Console(page, calls(SUM), says("Done."))
    console.send("Hello")
    for request in console.requests:
        try:
            functions = [tool["function"] for tool in request["tools"] if tool["type"] == "function"]
            offered = {function["name"]: function["parameters"]["properties"] for function in functions}
        except (KeyError, TypeError):
            raise AssertionError("a request has no tools in the OpenAI format") from None
        for name, parameter in (("calculate", "expression"), ("count_words", "text")):
            assert parameter in offered.get(name, ()), f"{name}({parameter}) is not offered"


def check_tool_loop(page: Page) -> None:
    """runs a tool and returns its result"""
    console = Console(page, calls(SUM), says("That is the total."))
    result = _tool_result(console.send("Add it up"), "call_a")
    assert _holds(result, SUM_RESULT), f"{SUM[2]['expression']} is {SUM_RESULT}, and the tool said {result!r}"
    _require_shown(console, "That is the total.")


def check_tool_shown(page: Page) -> None:
    """shows tool calls"""
    console = Console(page, calls(SUM), says("Done."))
    console.send("Add it up")
    # A call folded away in <details> is still offered to the reader.
    page.evaluate("document.querySelectorAll('#messages details').forEach(fold => fold.open = true)")
    text = console.shown()
    assert "calculate" in text.lower(), "the tool's name is not shown"
    assert str(SUM_RESULT) in text.replace(",", ""), "the tool's result is not shown"


def check_parallel_calls(page: Page) -> None:
    """answers two calls in one reply"""
    messages = Console(page, calls(SUM, WORDS), says("Done.")).send("Do both")
    _tool_result(messages, "call_a")
    result = _tool_result(messages, "call_b")
    assert _holds(result, 7), f"there are 7 words, and count_words said {result!r}"


def check_rounds(page: Page) -> None:
    """keeps going over several rounds"""
    console = Console(page, calls(SUM), calls(WORDS), says("Both are done."))
    messages = console.send("One after the other")
    for call_id in ("call_a", "call_b"):
        _tool_result(messages, call_id)
    _require_shown(console, "Both are done.")


def check_bad_calls(page: Page) -> None:
    """survives bad tool calls"""
    bad = calls(("call_x", "teleport", {})), calls(("call_y", "calculate", '{"expression": "2 +'))
    console = Console(page, *bad, says("I gave up."))
    messages = console.send("Try these")
    for call_id in ("call_x", "call_y"):
        assert _tool_result(messages, call_id).strip(), f"the tool message for {call_id} is empty"
    _require_shown(console, "I gave up.")


def check_loop_limit(page: Page) -> None:
    """stops a loop that never ends"""
    rounds = [calls((f"call_{n}", "calculate", {"expression": f"{n} + 1"})) for n in range(2 * MAX_REQUESTS)]
    console = Console(page, *rounds, says("Done."))
    console.send("Keep going")
    page.advance(5000)
    count = len(console.requests)
    assert count == MAX_REQUESTS, f"it made {count} requests, not {MAX_REQUESTS}"


def check_skills(page: Page) -> None:
    """skills reach the system prompt"""
    console = Console(page)
    console.send("Before any skill")
    _add_skills(page)
    first = console.send("With both skills")[0]
    assert first.get("role") == "system", "the request does not start with a system message"
    for name, instructions in SKILLS:
        for part in (name, *instructions.split("\n\n---\n\n")):
            assert part in content(first), f"the system message lacks {part!r}"


def check_skills_listed(page: Page) -> None:
    """lists the skills"""
    _add_skills(page)
    for name, _ in SKILLS:
        assert name in page.text("#skills").lower(), f"#skills does not show {name}"


def check_mcp_parses(page: Page) -> None:
    """the MCP server is valid Python with no dependencies"""
    nodes = list(ast.walk(_mcp_server(page)))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module or "." for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules, "it imports nothing, so it cannot read JSON from stdin"
    foreign = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    assert not foreign, f"it imports {', '.join(sorted(foreign))}, which is not in the standard library"


def check_mcp_protocol(page: Page) -> None:
    """the MCP server covers the protocol and both tools"""
    tree = _mcp_server(page)
    for node in ast.walk(tree):  # a docstring that names a method does not handle it
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    code = ast.unparse(tree)
    for word in (
        "jsonrpc",
        "initialize",
        "tools.list",
        "tools.call",
        "inputSchema",
        "calculate",
        "count_words",
    ):
        assert re.search(word, code), f"its code never mentions {word.replace('.', '/')}"
    assert re.search(r"stdin|input\(|open\(0", code), "it never reads stdin"


def check_self_test(page: Page) -> None:
    """the self-test passes, and can fail"""
    passed, total = _self_test(page)
    assert passed == total >= 3, f"it reports {passed}/{total} passed"
    page.reload()
    page.advance(1000)
    page.evaluate("() => { window.runTool = () => 'broken'; }")
    passed, total = _self_test(page)
    assert passed < total, f"with a broken window.runTool it still reports {passed}/{total} passed"


def _require_shown(console: Console, *texts: str) -> None:
    shown = console.shown()
    for text in texts:
        assert text in shown, f"#messages does not show {text!r}"


def _require_dialogue(messages: list[Json], *texts: str) -> None:
    """User and assistant take turns. A greeting that the page puts ahead of them is its own affair."""
    sent = [(message.get("role"), content(message).strip()) for message in messages]
    start = next((at for at, (role, _) in enumerate(sent) if role == "user"), 0)
    wanted = [(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)]
    assert sent[start:] == wanted, f"it sent {sent[start:]}"


def _tool_result(messages: list[Json], call_id: str) -> str:
    """As real servers require, a tool message follows the assistant message that made the call."""
    asked: list[object] = []
    for message in messages:
        if message.get("role") == "assistant":
            asked = [call.get("id") for call in message.get("tool_calls") or () if isinstance(call, dict)]
        elif message.get("role") == "tool" and message.get("tool_call_id") == call_id:
            assert call_id in asked, f"the result of {call_id} does not follow the message that called it"
            assert isinstance(message.get("content"), (str, list)), "a tool message's content is not text"
            return content(message)
    raise AssertionError(f"no tool message with the tool_call_id {call_id} was sent")


def _holds(result: str, number: int) -> bool:
    return number in map(float, re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", result)))


def _add_skills(page: Page) -> None:
    page.advance(200)
    for name, instructions in SKILLS:
        page.fill(
            "#skill-text", f"---\nname: {name}\ndescription: Use it when asked.\n---\n\n{instructions}\n"
        )
        page.click("#add-skill")
        page.advance(200)


def _mcp_server(page: Page) -> ast.Module:
    page.advance(200)
    name, source = page.download("#download-mcp")
    assert name == "mcp_server.py", f"the download is named {name!r}"
    try:
        return parse_python(source)
    except SyntaxError as error:
        raise AssertionError(f"mcp_server.py, line {error.lineno}: {error.msg}") from None


def _self_test(page: Page) -> tuple[int, int]:
    page.advance(200)
    page.click("#self-test")
    page.advance(5000)
    shown = page.text("#self-test-result")
    result = re.search(r"(\d+)\s*/\s*(\d+)\s+(?:tests\s+)?passed", shown, re.IGNORECASE)
    assert result, f"#self-test-result shows {shown[:80]!r}"
    return int(result[1]), int(result[2])
