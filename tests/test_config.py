import codecs
import json

import pytest

from benchtest.config import Config, choose_model, fill, load_config
from benchtest.errors import InputError
from benchtest.files import MAX_FILE_BYTES


def test_with_no_file_everything_is_the_default(home):
    assert load_config(home) == Config()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{\n "port": 7090,\n}', "line [23].*trailing commas"),
        ('{\n "host": "port",\n "port": "x"\n}', 'line 3: port: expected a whole number, found "x"'),
        (
            '{"port": 1, "frameworks": {\n "a": {"port": 2},\n "b": {\n  "port": 0}}}',
            "line 4: frameworks.b.port",
        ),
        ('{\n\n "cell_timeout": 5}', 'line 3: cell_timeout: unknown key. Did you mean "cell_timeout_s"'),
        ('{"frameworks": {"a": {"start_cmd": "serve --port 1"}}}', "start_cmd: expected a list"),
        ('{"frameworks": {"a": {"start_cmd": ["x",\n 1]}}}', r"line 2: frameworks.a.start_cmd\[1\]"),
        ('{"harnesses": {"a": {"cmd": ["x", "--url={baseurl}"]}}}', 'Did you mean "base_url"'),
        ('{"harnesses": {"../a": {"cmd": ["x"]}}}', "an id is"),
        *(
            (json.dumps({"harnesses": {"a": {"files": {path: ""}}}}), "a path in the agent's own home")
            for path in ("../x", "{home}/a/../../x", "/etc/x", "~//x", "./x", "", "a/", "{prompt}", "a\0")
        ),
        ('{"harnesses": {"a": {"files": {"~/a": "", "a/b": ""}}}}', "another of the files"),
        ('{"harnesses": {"a": {"files": {"a.json": {}}}}}', "expected text"),
        ('{"harnesses": {"pi": {"stdin": "prompt"}}}', 'it goes with a "cmd"'),
        ('{"port": 1, "port": 2}', '"port" appears twice'),
        ('{"cell_timeout_s": NaN}', "expected a number"),
        ("[]", "the top level: expected an object"),
        ("[" * 100 + "]" * 100, "64 levels"),
        ("[" * 100_000, "64 levels"),
        (" " * (MAX_FILE_BYTES + 1), "16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_reported_and_never_overwritten(home, text, problem):
    home.config.write_text(text)
    with pytest.raises(InputError, match=problem):
        load_config(home)
    with pytest.raises(InputError):
        choose_model(home, "mlxlm", "m", None)
    assert home.config.read_text() == text


@pytest.mark.parametrize(("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "utf-16")])
def test_a_file_as_editors_save_it_reads_the_same(home, mark, encoding):
    home.config.write_bytes(mark + '{\r\n "model_dirs": ["/modèles/日本"]\r\n}\r\n'.encode(encoding))
    assert load_config(home) == Config(model_dirs=("/modèles/日本",))


def test_choosing_a_model_changes_nothing_else(home):
    home.config.write_text('{"port": 7100, "frameworks": {"mlxlm": {"port": 9, "draft_model": "old"}}}')
    choose_model(home, "mlxlm", "org/new", None)
    assert json.loads(home.config.read_text()) == {
        "port": 7100,
        "frameworks": {"mlxlm": {"port": 9, "model": "org/new"}},
    }


def test_a_value_is_never_read_as_a_placeholder():
    command = ("{model}", "--port={port}", "${port}", '{"a": 1}')
    assert fill(command, model="a {port}; b", port=1) == ["a {port}; b", "--port=1", "${port}", '{"a": 1}']
