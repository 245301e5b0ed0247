"""Markdown, and the HTML that it must give. Each case rests on a sentence of prompt.md.

A case about what is not markup also holds something that is, so that doing nothing does not pass it.
"""

from __future__ import annotations

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    source: str
    html: str


def _inline(name: str, source: str, html: str) -> Case:
    return Case(name, source, f"<p>{html}</p>")


def _code(text: str) -> str:
    return f"<pre><code>{text}\n</code></pre>"


def _list(*items: str, tag: str = "ul") -> str:
    return f"<{tag}>{''.join(f'<li>{item}</li>' for item in items)}</{tag}>"


def _quote(html: str) -> str:
    return f"<blockquote>{html}</blockquote>"


def _table(*rows: tuple[str, ...], aligns: tuple[str, ...] = ("", "", "")) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        openings = (f'<{tag} align="{align}">' if align else f"<{tag}>" for align in aligns)
        return (
            "<tr>" + "".join(f"{o}{cell}</{tag}>" for o, cell in zip(openings, cells, strict=False)) + "</tr>"
        )

    body = "".join(row(cells, "td") for cells in rows[1:])
    return f"<table><thead>{row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


_HEADINGS = (
    Case(
        "six levels",
        "\n".join(f"{'#' * n} Deck {n}" for n in range(1, 7)),
        "".join(f"<h{n}>Deck {n}</h{n}>" for n in range(1, 7)),
    ),
    Case("seven marks are text", "###### Keel\n\n####### Bilge", "<h6>Keel</h6><p>####### Bilge</p>"),
    Case("a space is needed", "#harbour\n\n# Harbour", "<p>#harbour</p><h1>Harbour</h1>"),
    Case("closing marks", "## Tides ##\n### Tuned to F#", "<h2>Tides</h2><h3>Tuned to F#</h3>"),
    Case("inline content", "# The *late* `ferry`", "<h1>The <em>late</em> <code>ferry</code></h1>"),
    Case("between lines of text", "Fog.\n## Noon\nSun.", "<p>Fog.</p><h2>Noon</h2><p>Sun.</p>"),
)

_PARAGRAPHS = (
    Case("blank lines separate", "\nEbb.\n\n\n\nFlood.\n", "<p>Ebb.</p><p>Flood.</p>"),
    Case("a line of spaces is blank", "Port\n   \nStarboard", "<p>Port</p><p>Starboard</p>"),
    Case("a newline is no break", "Cast off\nat dawn.\n\nRow.", "<p>Cast off\nat dawn.</p><p>Row.</p>"),
    _inline("two spaces break the line", "Pier 4  \nOld Town", "Pier 4<br>Old Town"),
    _inline("a backslash breaks the line", "Pier 5\\\nNew Town", "Pier 5<br>New Town"),
    Case(
        "Windows line endings",
        "# Log\r\n\r\nCalm.\r\n\r\n- oar\r\n- rope\r\n",
        "<h1>Log</h1><p>Calm.</p>" + _list("oar", "rope"),
    ),
    Case("text beyond ASCII", "## Ærø 港\n\n**naïve** 🚢", "<h2>Ærø 港</h2><p><strong>naïve</strong> 🚢</p>"),
)

_EMPHASIS = (
    _inline("stars", "A *light* and **heavy** swell", "A <em>light</em> and <strong>heavy</strong> swell"),
    _inline("underscores", "A _thin_ and __thick__ rope", "A <em>thin</em> and <strong>thick</strong> rope"),
    _inline("both at once", "Go ***now***!", "Go <em><strong>now</strong></em>!"),
    _inline(
        "several on a line",
        "**N** or **S**, *E* or *W*",
        "<strong>N</strong> or <strong>S</strong>, <em>E</em> or <em>W</em>",
    ),
    _inline("em inside strong", "**hold *very* tight**", "<strong>hold <em>very</em> tight</strong>"),
    _inline("strong inside em", "*mind **the** gap*", "<em>mind <strong>the</strong> gap</em>"),
    _inline("closing together", "**full *ahead***", "<strong>full <em>ahead</em></strong>"),
    _inline("across lines", "*slack\nwater*", "<em>slack\nwater</em>"),
    _inline("inside a word", "un*sink*able, max_wave_height", "un<em>sink</em>able, max_wave_height"),
    _inline("spaced markers are text", "3 * 4 * 5 is *sixty*", "3 * 4 * 5 is <em>sixty</em>"),
    Case(
        "unmatched markers are text",
        "**adrift\n\nashore** _safe_",
        "<p>**adrift</p><p>ashore** <em>safe</em></p>",
    ),
)

_CODE_SPANS = (
    _inline("plain", "Call `moor()` or `sail()`.", "Call <code>moor()</code> or <code>sail()</code>."),
    _inline("markup is literal", "`**a** [b](c)`", "<code>**a** [b](c)</code>"),
    _inline("HTML is literal", "`<i>&lt;</i>`", "<code>&lt;i&gt;&amp;lt;&lt;/i&gt;</code>"),
    _inline("double backticks", "Type ``a`b`` here", "Type <code>a`b</code> here"),
    _inline("one space is dropped", "(`` `pwd` ``)", "(<code>`pwd`</code>)"),
    _inline("backslashes are literal", "`C:\\` and `\\*`", "<code>C:\\</code> and <code>\\*</code>"),
    _inline("inside emphasis", "*use `a*b` here*", "<em>use <code>a*b</code> here</em>"),
    _inline("dollar signs survive", "`$1 $$ $'` costs $2", "<code>$1 $$ $'</code> costs $2"),
)

_FENCES = (
    Case("backticks", "```\nhoist()\n```", _code("hoist()")),
    Case("tildes", "~~~\nlower()\n~~~", _code("lower()")),
    Case("language", "```lua\nknots = 7\n```", '<pre><code class="language-lua">knots = 7\n</code></pre>'),
    Case("markup is literal", "```\n# a\n- *b* \\*\n> c\n```", _code("# a\n- *b* \\*\n&gt; c")),
    Case("HTML is literal", '```\n<a id="x">&amp;</a>\n```', _code('&lt;a id="x"&gt;&amp;amp;&lt;/a&gt;')),
    Case(
        "spacing is kept",
        "```\nif wet:\n    bail()\n\n\n  rest\n```",
        _code("if wet:\n    bail()\n\n\n  rest"),
    ),
    Case("a shorter fence does not close", "````\n```\nbuoy\n```\n````", _code("```\nbuoy\n```")),
    Case("the other character does not close", "~~~\nfore\n```\naft\n~~~", _code("fore\n```\naft")),
    Case("never closed", "```\nopen sea\n\n# far", _code("open sea\n\n# far")),
    Case("between lines of text", "Run:\n```\nsail\n```\nWait.", f"<p>Run:</p>{_code('sail')}<p>Wait.</p>"),
)

_LINKS = (
    _inline("plain", "See [maps](https://sea.example/m).", 'See <a href="https://sea.example/m">maps</a>.'),
    _inline("title", '[fares](/fares "Winter fares")', '<a href="/fares" title="Winter fares">fares</a>'),
    _inline("two on a line", "[in](/i) and [out](/o)", '<a href="/i">in</a> and <a href="/o">out</a>'),
    _inline(
        "inline content", "[**Big** `map`](/m)", '<a href="/m"><strong>Big</strong> <code>map</code></a>'
    ),
    _inline("inside emphasis", "**see [this](/t)**", '<strong>see <a href="/t">this</a></strong>'),
    _inline("the URL is literal", "[q](/_a_/*b*?x=1&y=2)", '<a href="/_a_/*b*?x=1&amp;y=2">q</a>'),
    _inline("parentheses in the URL", "([knot](/Knot_(unit)))", '(<a href="/Knot_(unit)">knot</a>)'),
    _inline("brackets alone are text", "[draft] of [plan](/p)", '[draft] of <a href="/p">plan</a>'),
)

_IMAGES = (
    _inline("plain", "Look: ![a gull](gull.png)", 'Look: <img src="gull.png" alt="a gull">'),
    _inline("title", '![tern](t.png "At rest")', '<img src="t.png" alt="tern" title="At rest">'),
    _inline("inside a link", "[![flag](f.png)](/home)", '<a href="/home"><img src="f.png" alt="flag"></a>'),
    _inline(
        "quotes in the alt text",
        '![the "Puffin" & crew](p.png)',
        '<img src="p.png" alt="the &quot;Puffin&quot; &amp; crew">',
    ),
)

_LISTS = (
    Case("bullets", "- mast\n- boom\n- sail", _list("mast", "boom", "sail")),
    Case("numbers", "1. untie\n2. push\n3. row", _list("untie", "push", "row", tag="ol")),
    Case("start number", "9) nine\n10) ten", '<ol start="9"><li>nine</li><li>ten</li></ol>'),
    Case("a new marker starts a new list", "* cod\n* eel\n+ kelp", _list("cod", "eel") + _list("kelp")),
    Case("inline content", "* *wet* deck\n* `dry` hold", _list("<em>wet</em> deck", "<code>dry</code> hold")),
    Case("nested", "- hull\n  - keel\n  - bow\n- rig", _list("hull" + _list("keel", "bow"), "rig")),
    Case(
        "three deep and back",
        "- sea\n  - bay\n    - cove\n- lake",
        _list("sea" + _list("bay" + _list("cove")), "lake"),
    ),
    Case("nested by four spaces", "- crew\n    - cook\n    - mate", _list("crew" + _list("cook", "mate"))),
    Case("bullets inside numbers", "1. pack\n   - tea\n2. go", _list("pack" + _list("tea"), "go", tag="ol")),
    Case("an item of several lines", "- long\n  haul\nhome\n- rest", _list("long\nhaul\nhome", "rest")),
    Case("blank lines between items", "- dawn\n\n- dusk", _list("<p>dawn</p>", "<p>dusk</p>")),
    Case(
        "two paragraphs in an item",
        "- calm\n\n  then wind\n- rain",
        _list("<p>calm</p><p>then wind</p>", "<p>rain</p>"),
    ),
    Case("a fence in an item", "- type\n  ```\n  tack\n  ```\n- wait", _list("type" + _code("tack"), "wait")),
    Case("between paragraphs", "Bring:\n- a hat\n\nThanks.", f"<p>Bring:</p>{_list('a hat')}<p>Thanks.</p>"),
)

_QUOTES = (
    Case("several lines", "> Red sky\n> at *night*", _quote("<p>Red sky\nat <em>night</em></p>")),
    Case("two paragraphs", "> Ahoy.\n>\n> Who goes?", _quote("<p>Ahoy.</p><p>Who goes?</p>")),
    Case("a blank line ends one", "> Aye.\n\n> Nay.", _quote("<p>Aye.</p>") + _quote("<p>Nay.</p>")),
    Case("nested", "> She said:\n> > Turn back.", _quote("<p>She said:</p>" + _quote("<p>Turn back.</p>"))),
    Case(
        "blocks inside",
        "> ## Kit\n> - map\n> ```\n> x\n> ```",
        _quote("<h2>Kit</h2>" + _list("map") + _code("x")),
    ),
    Case("a line without the mark", "Note:\n> Gale\nby six", "<p>Note:</p>" + _quote("<p>Gale\nby six</p>")),
    Case("inside a list item", "- motto\n  > Onward", _list("motto" + _quote("<p>Onward</p>"))),
)

_RULES = (
    Case("three characters", "---\n\n***\n\n______", "<hr><hr><hr>"),
    Case("spaced, and no list", "* * *\n\n- - - -", "<hr><hr>"),
    Case("two are too few", "--\n\n___", "<p>--</p><hr>"),
    Case("between lines of text", "Above\n***\nBelow", "<p>Above</p><hr><p>Below</p>"),
)

_TABLES = (
    Case(
        "plain",
        "| Boat | Berth |\n|---|---|\n| Wren | 2 |\n| Skua | 7 |",
        _table(("Boat", "Berth"), ("Wren", "2"), ("Skua", "7")),
    ),
    Case("no outer pipes", "Day | Wind\n--- | ---\nMon | SW", _table(("Day", "Wind"), ("Mon", "SW"))),
    Case(
        "alignment",
        "| L | C | R |\n|:---|:-:|---:|\n| 1 | 2 | 3 |",
        _table(("L", "C", "R"), ("1", "2", "3"), aligns=("left", "center", "right")),
    ),
    Case("inline content", "| *Key* |\n|---|\n| `esc` |", _table(("<em>Key</em>",), ("<code>esc</code>",))),
    Case(
        "an escaped pipe", "| Op | Use |\n|---|---|\n| a \\| b | or |", _table(("Op", "Use"), ("a | b", "or"))
    ),
    Case(
        "an empty cell", "| A | B | C |\n|---|---|---|\n| 1 |  | 3 |", _table(("A", "B", "C"), ("1", "", "3"))
    ),
    Case(
        "uneven rows", "| A | B |\n|---|---|\n| 1 |\n| 2 | 3 | 4 |", _table(("A", "B"), ("1", ""), ("2", "3"))
    ),
    Case(
        "pipes after it are text",
        "| A |\n|---|\n| 1 |\n\nin | out\nup | down",
        _table(("A",), ("1",)) + "<p>in | out\nup | down</p>",
    ),
)

_ESCAPING = (
    _inline("inline markers", "\\*a\\* \\_b\\_ \\`c\\` \\[d\\](e)", "*a* _b_ `c` [d](e)"),
    Case(
        "block markers", "\\# a\n\n\\- b\n\n1\\. c\n\n\\> d", "<p># a</p><p>- b</p><p>1. c</p><p>&gt; d</p>"
    ),
    _inline("a backslash itself", "\\\\*wake* in C:\\docks", "\\<em>wake</em> in C:\\docks"),
    _inline("inside emphasis", "*five \\* stars*", "<em>five * stars</em>"),
    _inline("special characters", '*1 < 2* & "3" > 2', '<em>1 &lt; 2</em> &amp; "3" &gt; 2'),
    _inline(
        "raw HTML is text", "No <b>tags</b> or <img src=x>", "No &lt;b&gt;tags&lt;/b&gt; or &lt;img src=x&gt;"
    ),
)

CASES = {
    "headings": _HEADINGS,
    "paragraphs": _PARAGRAPHS,
    "emphasis": _EMPHASIS,
    "code spans": _CODE_SPANS,
    "fences": _FENCES,
    "links": _LINKS,
    "images": _IMAGES,
    "lists": _LISTS,
    "quotes": _QUOTES,
    "rules": _RULES,
    "tables": _TABLES,
    "escaping": _ESCAPING,
}
