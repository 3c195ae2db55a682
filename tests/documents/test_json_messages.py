"""JSON bundles, and the ICU messages in them."""

import json
import random
import re

import pytest
from babel import Locale
from toy import Mirror, Rewriting

from dragoman import DragomanError
from dragoman.documents.catalogues import messages

FILES = "{n, plural, one {# file} other {# files}}"
RUSSIAN = {"1 file": "1 файл", "21 files": "21 файл", "2 files": "2 файла", "5 files": "5 файлов"}


@pytest.fixture
def translate(through):
    def run(bundle, target="de", rewrite=None, name="a.json"):
        translator = Rewriting(rewrite) if rewrite else Mirror()
        translator.target = target
        return json.loads(through(name, json.dumps(bundle, indent=1), translator))

    return run


def keys_of(message):
    return re.findall(r"(=\d+|zero|one|two|few|many|other) ?\{", message)


def unquote(message):
    """Reads the literal text of an ICU message by the rules of its specification. Syntax is put in ⟦brackets⟧."""
    text = ""
    is_quoted = False
    for match in re.finditer(r"''|.", message, re.DOTALL):
        if match[0] == "''":
            text += "'"
        elif match[0] == "'" and (is_quoted or message[match.end() : match.end() + 1] in tuple("{}#")):
            is_quoted = not is_quoted
        else:
            text += f"⟦{match[0]}⟧" if match[0] in "{}#" and not is_quoted else match[0]
    return text


@pytest.mark.parametrize(("target", "locale"), [("rus", "ru"), ("fr", "fr"), ("ar", "ar"), ("zh", "zh"), ("cy", "cy")])
def test_plurals_and_ordinals_get_the_categories_of_cldr(translate, target, locale):
    ordinal = "{n, selectordinal, one {#st try} two {#nd try} few {#rd try} other {#th try}}"
    written = translate([FILES, ordinal], target)
    rules = Locale(locale).plural_form, Locale(locale).ordinal_form
    for message, rule in zip(written, rules, strict=True):
        assert sorted(keys_of(message)) == sorted({*rule.tags, "other"})
        assert message.count("#") == len(keys_of(message)) and not re.search(r"\d", message)


def test_a_language_that_cldr_lacks_keeps_the_branches(translate):
    assert translate([FILES], "tlh") == ["{n, plural, one {FILE #} other {FILES #}}"]


def test_new_categories_are_translated_with_a_number_of_their_own(translate):
    (written,) = translate(["{n, plural, =0 {None} one {A file} other {# files}}"], "ru", lambda t: RUSSIAN.get(t, t))
    assert written == "{n, plural, =0 {None} one {# файл} few {# файла} many {# файлов} other {# files}}"


def test_a_sample_number_that_is_spelt_out_does_not_replace_the_count(translate):
    (written,) = translate([FILES], "ru", lambda text: text.replace("2", "two").replace("5", "5 or 5"))
    assert written == "{n, plural, one {# file} few {# files} many {# files} other {# files}}"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("{k, select, on-hold {Red car} other {Old door}}", "{k, select, on-hold {CAR RED} other {DOOR OLD}}"),
        (
            "{a.b,plural,offset:1 =0{No one}other{{x} and #}}",
            "{a.b,plural,offset:1 =0{ONE NO}one{# AND {x}}other{# AND {x}}}",
        ),
        ("Born {d, date, dd MMM yyyy} in { town }", "{ town } IN {d, date, dd MMM yyyy} BORN"),
        ("I see {n, plural, one {# car} other {# cars}}.", "{n, plural, one {CAR # SEE I.} other {CARS # SEE I.}}"),
        ("Room #1 has {n, plural, one {a bed} other {beds}}", "{n, plural, one {BED A} other {BEDS}} HAS #1 ROOM"),
        ("Use '{braces}' as {n, number} say", "SAY {n, number} AS '{braces}' USE"),
        ('See $t(door, {"count": {{n}} }) or @:nav.home', '@:nav.home OR $t(door, {"count": {{n}} }) SEE'),
    ],
)
def test_whole_sentences_are_translated_and_the_syntax_stays(translate, message, expected):
    assert translate([message]) == [expected]


def test_any_text_that_a_translator_writes_is_quoted(translate):
    rng = random.Random(0)
    pieces = ["'", "'", "{", "}", "#", "l", " "]
    texts = {f"case {number}": "a" + "".join(rng.choices(pieces, k=6)).strip() for number in range(300)}
    written = translate([f"{{n, plural, other {{{source}}}}}" for source in texts], "zh", texts.get)
    assert list(map(unquote, written)) == [f"⟦{{⟧n, plural, other ⟦{{⟧{text}⟦}}⟧⟦}}⟧" for text in texts.values()]


@pytest.mark.parametrize(
    ("name", "bundle", "expected"),
    [
        ("a.json", {"a": "the {item}", "b": FILES}, "l''{item} d'ici"),
        ("a.json", {"a": "the {item}"}, "l’{item} d'ici"),
        ("a.arb", {"a": "the {item}"}, "l’{item} d'ici"),
        ("a.json", {"a": "the {{item}}"}, "l'{{item}} d'ici"),
    ],
)
def test_an_apostrophe_never_swallows_an_argument(translate, name, bundle, expected):
    assert translate(bundle, "fr", lambda text: text.replace("the ", "l'") + " d'ici", name)["a"] == expected


def test_a_broken_icu_message_is_left_and_reported(translate, caplog):
    broken = "{n, plural, one {# file} other {# files}"
    assert translate(["Red car", broken]) == ["CAR RED", broken]
    assert "line 3" in caplog.text and "ICU" in caplog.text


def test_i18next_keys_get_the_categories_of_the_target(through):
    text = '{\n  "file_one": "A file",\n  "n": 1,\n  "file_other": "{{count}} files"\n}'
    translator = Rewriting(lambda text: RUSSIAN.get(text, text))
    translator.target = "ru"
    forms = {"one": "файл", "few": "файла", "many": "файлов", "other": "files"}
    lines = [f'  "file_{category}": "{{{{count}}}} {noun}",\n' for category, noun in forms.items()]
    assert through("a.json", text, translator) == "{\n" + "".join(lines) + '  "n": 1\n}'


def test_i18next_ordinals_contexts_and_zero_are_told_from_keys_that_only_end_alike(translate):
    lookalikes = dict.fromkeys(["step_one", "step_two", "step_other", "sex_male", "sex_other", "one", "other"], "a")
    plurals = dict.fromkeys(["cat_zero", "cat_one", "cat_other", "cat_male_one", "cat_male_other"], "{{count}} cats")
    ordinals = {f"place_ordinal_{category}": "No. {{count}}" for category in ("one", "two", "few", "other")}
    written = translate({"deep": lookalikes | plurals | ordinals}, "ja")["deep"]
    assert list(written) == [*lookalikes, "cat_zero", "cat_other", "cat_male_other", "place_ordinal_other"]


def test_the_declared_locale_becomes_the_target_and_metadata_stays(translate):
    notes = {"@@last_modified": "last week", "@a": {"description": "A car", "placeholders": {"n": {"type": "int"}}}}
    written = translate({"@@locale": "en_US", "a": "Red car", **notes}, "pt-BR", name="a.arb")
    assert written == {"@@locale": "pt_BR", "a": "CAR RED", **notes}
    assert translate({"locale": "en", "language": "Language"}, "rus") == {"locale": "ru", "language": "LANGUAGE"}
    with pytest.raises(DragomanError, match=r"a\.arb, line 2: its @@locale is fr, and the model reads en"):
        translate({"@@locale": "fr", "a": "Oui"}, name="a.arb")


@pytest.mark.parametrize("text", ["x \ud83d", "\ude00\ud83d y", "{n, plural, other {\udc00 a}}"])
def test_half_a_surrogate_pair_is_refused_with_its_line(translate, text):
    with pytest.raises(DragomanError, match=r"a\.json, line 3: .*surrogate"):
        translate({"whole": "😀 a", "half": text})


def test_bundles_beyond_the_limits_are_refused(translate, through, monkeypatch):
    assert through("a.json", "[" * 100 + '"a"' + "]" * 100).strip("[]") == '"A"'
    with pytest.raises(DragomanError, match="limit of 100 levels"):
        through("a.json", "[" * 101 + "]" * 101)
    with pytest.raises(DragomanError, match="line 2: a message is over the limit"):
        translate(["a" * 1_000_001])
    monkeypatch.setattr(messages, "MAX_PARTS", 1000)
    with pytest.raises(DragomanError, match="limit of 1,000 texts"):
        translate(["{n, plural, other {" * 19 + "a" + "}}" * 19], "ar")
    monkeypatch.setattr("dragoman.documents.catalogues.json_tree.MAX_VALUES", 3)
    assert translate([0, 0, 0]) == [0, 0, 0]
    with pytest.raises(DragomanError, match="limit of 3 values"):
        translate([0, 0, 0, 0])
