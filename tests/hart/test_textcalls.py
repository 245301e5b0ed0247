import json
import random

import pytest

from hart.calls import loose_arguments
from hart.textcalls import parse

CODE = 'if (a < b) say("é\\n");\n'
ARGS = {"path": "src/a.js", "content": CODE}
CALL = json.dumps({"name": "write", "arguments": ARGS})
WRITES = [
    f'<write path="src/a.js">\n{CODE}</write>',
    f"<WRITE file='src/a.js'>\n{CODE}</WRITE>",
    f"<write path=src/a.js>\n{CODE}",
    f'<write path="src/a.js">\n```js\n{CODE}```\n</write>',
    f'```xml\n<write path="src/a.js">\n{CODE}</write>\n```',
    f"<write_to_file>\n<path>src/a.js</path>\n<content>\n{CODE}</content>\n</write_to_file>",
    "<tool_call>\n<function=write>\n<parameter=path>\nsrc/a.js\n</parameter>\n"
    f"<parameter=content>\n{CODE}</parameter>\n</function>\n</tool_call>",
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL[:-1]}</tool_call>",
    f"```json\n{CALL}\n```",
    json.dumps({"name": "write_file", "parameters": json.dumps({"file_path": "src/a.js", "text": CODE})}),
]


@pytest.mark.parametrize("text", WRITES)
def test_each_way_of_writing_a_call_means_the_same(text):
    parsed = parse(f"I will use <write> now.\n{text}", cut=False)
    assert [(call.name, call.args, call.cut) for call in parsed.calls] == [("write", ARGS, False)]
    assert (parsed.prose, parsed.blocks) == ("I will use <write> now.", ())


def test_calls_keep_their_order():
    text = (
        '```\n<read path="a">\n```\n```\n<list/>\n```\n<append path="b">\nx\n'
        '<edit path="a">\n<old>\n  1\n</old>\n<new></new>\n</edit><run>ls > f</run>'
    )
    assert [(call.name, call.args) for call in parse(text, cut=False).calls] == [
        ("read", {"path": "a"}),
        ("list", {}),
        ("append", {"path": "b", "content": "x\n"}),
        ("edit", {"path": "a", "old": "  1", "new": ""}),
        ("run", {"command": "ls > f"}),
    ]


def test_calls_and_fences_inside_a_file_are_only_its_text():
    page = f"<html>\n<run>ls</run>\n{CALL}\n```\nsample\n```\n</html>\n"
    assert [call.args["content"] for call in parse(f'<write path="a">\n{page}</write>', False).calls] == [
        page
    ]
    fenced = parse(f"```html\n{page}```\nDone.", cut=False)
    assert (fenced.calls, [block.content for block in fenced.blocks]) == ((), [page])


def test_quotes_left_unescaped_do_not_shorten_a_file():
    text = '{"content": "<a href="x">\\d\n</a>", "path": "a.html"}'
    assert loose_arguments(text) == ({"content": '<a href="x">\\d\n</a>', "path": "a.html"}, False)


def test_arguments_cut_anywhere_give_the_whole_lines_so_far():
    content = 'a "b", {c}\n\\ \t😀\n' * 3
    text = json.dumps({"path": "p", "content": content})
    for end in range(text.index("a \\"), len(text) - 2):
        args, cut = loose_arguments(text[:end])
        assert cut
        assert args["content"].count("\n") == text[:end].count("\\n")
        assert content.startswith(args["content"].rpartition("\n")[0])


def test_no_mixture_of_fragments_raises():
    rng = random.Random(1)
    for _ in range(2000):
        pieces = [
            text[rng.choice((0, rng.randrange(30))) : rng.randrange(150)] for text in rng.sample(WRITES, 3)
        ]
        for call in parse("\n".join(pieces), cut=rng.random() < 0.5).calls:
            assert all(isinstance(value, str) for value in call.args.values())
