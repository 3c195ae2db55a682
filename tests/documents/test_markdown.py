"""Markdown. `Mirror` reverses words and writes them in capitals, so whatever is still in lower case was kept."""

import json
import random
import re
import tomllib
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.container import container_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from toy import Mirror, Rewriting

from dragoman import DragomanError
from dragoman.documents.files import translate_content
from dragoman.documents.passages import SourceFile
from dragoman.formats.languages import Direction


def renderer():
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.use(admon_plugin).use(deflist_plugin).use(dollarmath_plugin).use(footnote_plugin)
    return parser.use(container_plugin, "tip").use(anchors_plugin, max_level=6)


def omissions_of(text):
    source = SourceFile(Path("a.md"), text.encode(), Direction("en", "de"), None)
    return translate_content(source, lambda texts, _: list(map(Mirror().mirror, texts))).omissions


def with_prose(template, translated):
    """Fills each «a b» of a template with its words, or with what Mirror makes of them."""
    return re.sub("«(.*?)»", lambda prose: Mirror().mirror(prose[1]).text if translated else prose[1], template)


BLOCKS = {
    "alert": "> [!CAUTION]\n> «hot tea»\n\n> [!faq]- «a title»\n> «cold tea»\n",
    "container": ":::tip\n«warm coat»\n:::\n\n:::: info «a title»\n:::note[«inner title»]{.a}\n«a b»\n:::\n::::\n",
    "pandoc div": '::: {#x .callout title="«a title»"}\n«a b»\n:::\n\n::: warning :::::\n«c d»\n::::::\n',
    "myst": ":::{admonition} «a title»\n:class: tip\n«a b»\n:::\n\n:::{figure} a b.png\n:::\n",
    "mkdocs": '!!! note\n    «a b»\n\n\n    «c d»\n\n        some code\n\n???+ tip inline "«a title»"\n    - «e f»\n',
    "bare title": "??? question «Why so»\n    «a b»\n\n!!! tip inline end\n    «c d»\n",
    "bold caption": "> **«Take note»**\n> «It is hot»\n",
    "tabs": '- «a b»\n\n    === "«first tab»"\n\n        «c d»\n\n    === "«last tab»"\n        «e f»\n',
    "pymdown block": "/// note | «a title»\n    open: true\n\n«a b»\n///\n",
    "mkdocstrings": "::: shop.door\n  options:\n    show_source: false\n",
    "mathematics": "«a b»\n$$\nx y\n=\n- z w\n$$\n«c d»\n\n\\[\nx y\n\\]\n\n\\begin{align}\nx y\n\nz w\n\\end{align}\n",
    "footnotes": "«a b»[^n]\n\n[^n]: «short»\n[^m]: «c d»\n\n    «e f»\n",
    "tasks": "- [ ] «a b»\n- [X] «c d»\n",
    "definitions": "«a term»\n: «a b»\n: «c d»\n\n<!-- a term -->\n\n:   «e f»\n\n    «g h»\n",
    "references": '[name]: /a_b "«a title»"\n[other]: {{ site.url }}/a b\n\n*[CSS]: «style sheets»\n',
    "directives": '[TOC]\n\n[[_TOC_]]\n\n«a b»\n{: .lead }\n\n--8<-- "a b.md"\n\n\\newpage\n',
    "shortcodes": '{{< figure src="a b.png"\n  caption="«a cat»" >}}\n\n{{% notice tip %}}\n«a b»\n{{% /notice %}}\n',
    "code in templates": "{% highlight c %}\nint a;\n\nint b;\n{% endhighlight %}\n«a b»\n",
    "mdx": 'import A from "a b";\n\n<Tabs>\n  <Tab id="a b" label="«c d»" x={{y: 1}}>\n    «e f»\n  </Tab>\n</Tabs>\n',
    "markdown in html": '<figure markdown="span">\n  ![«a cat»](cat.png){ width=3 }\n</figure>\n',
    "html in a list": "1. > <div>\n   > <p>«a b»</p><pre>c d\n   >   e f</pre>\n   > </div>\n",
    "templates in html": "<div>\n{% if user and admin %}«a b»{% endif %}\n</div>\n",
    "excluded element": '<div translate="no">\n\n<div>\n\na b\n\n</div>\n\nc d\n\n</div>\n\n«e f»\n',
    "pandoc lines": "a. «b c»\nb. «d e»\n\n| «first verse»\n|   «last verse»\n",
    "titles of code": '```py title="«an example»"\na b\n```\n\n```py title="main.py"\n```\n',
    "mixed line endings": "«a b»\r\n\r\n«c d»\n\n> [!NOTE]\r> «e f»\r\n",
}


@pytest.mark.parametrize("name", BLOCKS)
def test_block_syntax_stays_on_its_lines_and_its_prose_is_translated(through, name):
    assert through("a.md", with_prose(BLOCKS[name], False)) == with_prose(BLOCKS[name], True)


@pytest.mark.parametrize(
    "span",
    [
        *(":tada:", ":+1:", "++ctrl+c++", "@octocat", "[see @doe, p. 3]", "[[Wiki page]]", "{ref}`a b`"),
        *("$a * b$", "$$a b$$", r"\(a_1 b\)", "https://a.org/b_(c)?d=e&f", "first_last@example.org"),
        *("{{ page.a | b }}", '{{< ref "a b" >}}', "{% include a.html %}", "{{< math >}}a b{{< /math >}}"),
        *('![«a cat»](a.png "«a title»")', '[«a b»](<c d> "«e f»"){ .button }', "![«a cat»][elsewhere]"),
        *('[«a b»]({{< ref "c d" >}})', "[«a b»]({% link c.md %})", "[«a b»][else where]", "[«a b»](file:///c)"),
        *("[«a b»]{.smallcaps}", "[[Wiki page|«a b»]]", "==«a b»==", "{++«a b»++}", "{% if c %}«a b»{% endif %}"),
        *('<img alt="«a cat»" src="a b">', '<span translate="no">a <span>b</span> c</span>', "`a`{.py}", "[1]"),
    ],
)
def test_inline_syntax_moves_with_its_sentence_and_stays_whole(through, span):
    assert through("a.md", f"look at {with_prose(span, False)} now") == f"NOW {with_prose(span, True)} AT LOOK"


def test_prices_are_not_mathematics_and_notes_are_translated_apart(through):
    assert through("a.md", "pay $5 or $10 now^[a b]") == "NOW $10 OR $5 PAY^[B A]"
    assert through("a.md", "[a b][^1]\n\n[a b]: /c\n") == "[B A][a b][^1]\n\n[a b]: /c\n"


def test_a_footnote_is_not_taken_for_a_link(through):
    text = "A gate[^1].\n\n[^1]: https://example.org/gate\n"
    assert through("a.md", text) == text.replace("A gate", "GATE A")


@pytest.mark.parametrize("translation", ["Tür", "no", "a: b # c", '"a" \\ [b], {c}', "12", "- it's"])
def test_front_matter_keeps_its_data_and_gets_its_prose_translated(through, translation):
    data = {"title": "A door", "layout": "a b", "tags": ["c d"], "hero": {"description": "It opens"}}
    expected = data | {"title": translation, "hero": {"description": translation}}
    documents = [
        ("---\n\n# a comment\n", yaml.safe_dump(data), "---\n", yaml.safe_load),
        ("---\n", yaml.safe_dump(data, default_flow_style=True), "...\n", yaml.safe_load),
        ("---\n", yaml.safe_dump(data, default_style=">"), "---\n", yaml.safe_load),
        ("", json.dumps(data, indent="\t"), "\n", json.loads),
        (
            "+++\n",
            "title = 'A door'\nlayout = 'a b'\ntags = ['c d']\n[hero]\ndescription = \"\"\"It opens\"\"\"\n",
            "+++\n",
            tomllib.loads,
        ),
    ]
    for opening, body, closing, parse in documents:
        written = through("a.md", f"{opening}{body}{closing}\n1\n", Rewriting(lambda _: translation))
        assert parse(written.removeprefix(opening).removesuffix(f"{closing}\n1\n")) == expected


def test_prose_between_two_rules_is_not_front_matter(through):
    assert through("a.md", "---\n\nopen it\n\n---\n") == "---\n\nIT OPEN\n\n---\n"


def test_links_to_headings_still_reach_them(through):
    fragments = ["my-page", "set-up", "set-up-1", "use-fx--more", "use-fx-more", "caf%C3%A9-time", "v12-notes"]
    links = " ".join(f"[x](#{fragment})" for fragment in fragments[:-1])
    headings = "# My page\n## Set up\n## Set up ##\nUse `f(x)` & more\n---\n> ### Café time\n## v1.2 notes\n"
    page = renderer().render(through("a.md", f"{links}\n\n{headings}"))
    targets = re.findall(r'<h\d id="([^"]*)">(.*)</h\d>', page)
    ids = [{slug, *re.findall(r'<a id="([^"]*)"', content)} for slug, content in targets]
    reached = [[index for index, names in enumerate(ids) if unquote(name) in names] for name in fragments]
    assert reached == [[0], [1], [2], [3], [3], [4], [5]]


def test_a_document_with_explicit_ids_gets_its_anchors_in_that_syntax(through):
    assert through("a.md", "## a b {#mine}\n## c d\n## 12\n") == "## B A {#mine}\n## D C {#c-d}\n## 12\n"
    assert through("a.md", "---\nweight: 1\n---\n## a b\n").endswith("## B A {#a-b}\n")


def nested_list(depth):
    return "".join(f"{'  ' * level}- a b\n" for level in range(depth)) + "- c d\n\ne f\n"


def test_a_deep_list_and_all_after_it_are_translated(through):
    assert through("a.md", nested_list(50)) == nested_list(50).replace("a b", "B A").replace("c d", "D C").replace(
        "e f", "F E"
    )


def test_only_what_is_nested_too_deep_is_left(through):
    written = through("a.md", nested_list(53))
    assert written.count("a b") == 3
    assert written.endswith("- D C\n\nF E\n")
    assert [omission.line for omission in omissions_of(nested_list(53))] == [51]
    assert through("a.md", ">" * 5000 + " a b\n\nc d").endswith(" a b\n\nD C")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("1\n\n+-----+\n| a b |\n+-----+\n", 3),
        ("a b   c d\n----  ----\ne f   g h\n", 1),
        ("----------\na b   c d\n----  ----\ne f   g h\n\ni j   k l\n----------\n", 1),
        ('---\ntitle: "a b\n---\n', 1),
        ("1\n\n<div a b\n", 3),
    ],
)
def test_what_cannot_be_translated_is_kept_and_reported(through, text, line):
    assert through("a.md", text) == text
    assert [omission.line for omission in omissions_of(text)] == [line]


@pytest.mark.parametrize(
    "translation",
    ["!!! note", "::: tip", ": a", "$a$ and $$b$$", "[^1]", "[a]: b", "[a]", "#1", "===", "<!", "a ~~b~~"],
)
def test_a_translation_never_becomes_markup(through, translation):
    written = through("a.md", "word\n\n[a]: /b\n\n[^1]: 1\n", Rewriting(lambda _: translation))
    paragraph_open, inline, _ = renderer().parse(written)
    assert paragraph_open.type == "paragraph_open"
    assert [(child.type, child.content) for child in inline.children] == [("text", translation)]


def test_emphasis_that_delimiters_cannot_express_becomes_html(through):
    written = through("a.md", "press _the button_ now", Rewriting(lambda _: "今すぐボタンを押す"))
    assert re.fullmatch(r"<p>\w+<em>\w+</em>\w+</p>\n", renderer().render(written))


def test_random_documents_keep_their_structure_and_lose_all_their_english(through):
    rng = random.Random(0)
    spans = ["a", "b,", "*c d*", "**e**", "`1`", "[f g](/1)", "![h i](/2)", "[j]", "$1$", "k[^1]", "~~l~~", "<b>m</b>"]

    def sentence():
        return " ".join(["n", *rng.choices(spans, k=rng.randint(0, 4)), "o"])

    def indented(first, rest, depth):
        return first + blocks(depth - 1).replace("\n", "\n" + rest)

    def blocks(depth):
        leaves = [
            lambda: f"{sentence()}\n{sentence()}",
            lambda: f"{sentence()}\\\n{sentence()}",
            lambda: f"## {sentence()}",
            lambda: f"| {sentence()} | p |\n|-|-|\n| p | {sentence()} |",
            lambda: "<div>\n<b>\nq r\n</b>\n</div>",
            lambda: "$$\n1\n$$",
            lambda: f":::tip\n{sentence()}\n:::",
        ]
        containers = [
            lambda: indented("> ", "> ", depth),
            lambda: indented("- ", "  ", depth),
            lambda: indented('!!! note "s t"\n    ', "    ", depth),
            lambda: indented("u v\n: ", "  ", depth),
        ]
        return "\n\n".join(rng.choice(leaves + containers * bool(depth))() for _ in range(rng.randint(1, 3)))

    def structure(page):
        page = re.sub(r'<a id="[^"]*"></a>| (?:alt|id)="[^"]*"|(?<=#fnref1):\d+|<a href="#fn1".*?</a>', "", page)
        return Counter(re.findall(r"<[^<>]*>", page))

    render = renderer().render
    for _ in range(40):
        text = f"{blocks(3)}\n\n[j]: /3\n\n[^1]: w x\n"
        assert through("a.md", text, Rewriting(str)) == text
        page = render(through("a.md", text))
        assert structure(page) == structure(render(text))
        assert not re.search("[a-z]", re.sub(r'<(?!img)[^<>]*>|<img src="/2" alt', "", page))


@pytest.mark.parametrize(
    ("limit", "value", "under", "over"),
    [
        ("reader.MAX_MARKDOWN_SIZE", 5, "a b c", "a b cd"),
        ("reader.MAX_MARKDOWN_ELEMENTS", 3, "a *b*\n", "a *b*\n\n"),
        ("blocks.MAX_STEPS", 300, "> a\n\nb\n\n" * 20, "> # a\nb\n" * 20),
    ],
)
def test_a_document_over_a_limit_is_refused(through, monkeypatch, limit, value, under, over):
    monkeypatch.setattr(f"dragoman.documents.markdown.{limit}", value)
    assert through("a.md", under).isupper()
    with pytest.raises(DragomanError, match=r"a\.md.*limit.*Split"):
        through("a.md", over)
