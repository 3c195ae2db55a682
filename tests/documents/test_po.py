"""gettext catalogues as documents and as corpora. gettext's own programs are the oracles."""

import gettext
import io
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from babel import Locale
from toy import Mirror, Rewriting
from translate.storage import pypo

import dragoman
from dragoman import DragomanError
from dragoman.documents.catalogues import po as catalogues
from dragoman.documents.files import translate_content
from dragoman.documents.passages import SourceFile
from dragoman.formats.corpora import read_corpora
from dragoman.formats.languages import Direction

pytestmark = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")

UNFILLED = "nplurals=INTEGER; plural=EXPRESSION;"
GERMAN = "nplurals=2; plural=(n != 1);"
FILES = '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def catalogue(*entries, language="", plural_forms=UNFILLED, charset="UTF-8"):
    fields = [f"Language: {language}", f"Content-Type: text/plain; charset={charset}"]
    fields += ["Content-Transfer-Encoding: 8bit", f"Plural-Forms: {plural_forms}"]
    return "\n".join(['msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields), *entries])


def german(*entries):
    return catalogue(*entries, language="de", plural_forms=GERMAN)


NOTE = "#. dragoman: machine translation"


def entry(msgid, msgstr="", above=""):
    return (f"{above}\n" if above else "") + f'msgid "{msgid}"\nmsgstr "{msgstr}"\n'


def run_gettext(*command, text=""):
    result = subprocess.run(command, input=text.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def compiled(text):
    """Checks a catalogue with msgfmt, fuzzy entries included, and loads it as a program would."""
    content = run_gettext("msgfmt", "--check", "--use-fuzzy", "-o", "-", "-", text=text)
    return gettext.GNUTranslations(io.BytesIO(content)) if content else gettext.NullTranslations()


def units(text):
    return {unit.getid(): unit for unit in pypo.pofile.parsestring(text.encode()).units[1:]}


@pytest.fixture
def translate(tmp_path):
    """Gives a function that translates a template onto any existing catalogue, and has msgfmt check the result."""

    def run(template, existing=None, target="de", translator=None, name="new.pot"):
        translator = translator or Mirror()
        translator.target = target
        output = tmp_path / "out.po"
        output.unlink(missing_ok=True)
        if existing is not None:
            output.write_bytes(existing if isinstance(existing, bytes) else existing.encode())
        (tmp_path / name).write_bytes(template.encode())
        dragoman.translate_file(translator, tmp_path / name, output)
        written = output.read_bytes().decode()
        compiled(written)
        return written

    return run


def test_a_merge_keeps_reviewed_and_fuzzy_entries_and_the_header(translate):
    reviewed = entry("Open %s", "%s öffnen", "# Agreed with Ute\n#. A button\n#: a.c:1\n#, c-format, no-wrap")
    edited = entry("Shut it", "Mach zu", '#, fuzzy\n#| msgid "Shut"')
    existing = "# Copyright Ute\n" + german(reviewed, edited)
    template = catalogue(entry("Open %s", above="#: b.c:7\n#, c-format"), entry("Shut it"), entry("Red car"))
    translator = Mirror()
    written = translate(template, existing, translator=translator)
    assert written == existing.replace("a.c:1", "b.c:7") + "\n" + entry("Red car", "CAR RED", f"{NOTE}\n#, fuzzy")
    assert translator.asked == ["Red car"]


def test_entries_that_leave_become_obsolete_and_are_revived_on_return(translate):
    existing = german(entry("Yes", "Ja"), entry("Old\\ndoor", "Alte\\nTür", "# Checked\n#, no-wrap"))
    without = translate(catalogue(entry("Yes")), existing)
    assert '# Checked\n#, no-wrap\n#~ msgid "Old\\ndoor"\n#~ msgstr "Alte\\nTür"\n' in without
    assert translate(catalogue(entry("Yes"), entry("Old\\ndoor")), without) == existing


def test_a_changed_context_or_plural_loses_no_translation(translate):
    existing = german(
        entry("Open", "Öffnen", 'msgctxt "menu"'),
        entry("%d file", "%d Datei", "#, c-format"),
        'msgid "Box"\nmsgid_plural "Boxes"\nmsgstr[0] "Kiste"\nmsgstr[1] "Kisten"\n',
    )
    written = translate(catalogue(entry("Open", above='msgctxt "toolbar"'), FILES, entry("Box")), existing)
    messages = compiled(written)
    assert messages.pgettext("toolbar", "Open") == "Öffnen" and '#~ msgctxt "menu"' in written
    assert [messages.ngettext("%d file", "%d files", n) for n in (1, 2)] == ["%d Datei", "FILES %d"]
    assert messages.gettext("Box") == "Kiste" and "# Former translation: Kisten" in written
    assert all(unit.isfuzzy() for unit in units(written).values() if not unit.isobsolete())


def test_a_reviewed_input_beats_a_fuzzy_output_whose_text_is_kept_as_a_comment(translate):
    written = translate(german(entry("Yes", "Ja")), german(entry("Yes", "Jawohl", "#, fuzzy")), name="de.po")
    assert written == german(entry("Yes", "Ja", "# Former translation: Jawohl"))


def test_a_translation_that_breaks_a_new_format_flag_becomes_fuzzy(tmp_path):
    template = catalogue(entry("Open %s", above="#, c-format")).encode()
    source = SourceFile(Path("a.pot"), template, Direction("en", "de"), None, german(entry("Open %s", "Auf")).encode())
    written = translate_content(source, lambda texts, needs_links: []).content.decode()
    run_gettext("msgfmt", "--check", "-o", "-", "-", text=written)
    assert written.endswith(entry("Open %s", "Auf", "#, fuzzy, c-format"))


def random_catalogue(rng, is_translated):
    entries = []
    for number in rng.sample(range(30), 20):
        context = rng.choice(["", "", 'msgctxt "menu"\n'])
        texts = [f"Wort {number}-{form}." if is_translated and number % 7 else "" for form in range(2)]
        keywords = f'{context}msgid "word {number}"\n' + rng.choice(
            [f'msgstr "{texts[0]}"', f'msgid_plural "words"\nmsgstr[0] "{texts[0]}"\nmsgstr[1] "{texts[1]}"']
        )
        comments = f"# Note {number}.\n" + rng.choice(["", "", "#, fuzzy\n", "#, no-wrap\n"]) if is_translated else ""
        is_obsolete = is_translated and rng.random() < 0.2
        entries.append(comments + re.sub("(?m)^", "#~ " * is_obsolete, keywords) + "\n")
    return german(*entries) if is_translated else catalogue(*entries)


@pytest.mark.parametrize("seed", range(8))
def test_a_merge_agrees_with_msgmerge_loses_nothing_and_is_idempotent(translate, tmp_path, seed):
    rng = random.Random(seed)
    existing = random_catalogue(rng, is_translated=True)
    template = random_catalogue(rng, is_translated=False)
    written = translate(template, existing)
    assert all(text in written for text in re.findall(r"Wort \d+-\d\.|# Note \d+\.", existing))
    assert translate(template, written) == written
    oracle = run_gettext("msgmerge", "-qN", "-", tmp_path / "new.pot", text=existing).decode()
    reviewed = [
        {key: str(unit.target) for key, unit in units(text).items() if unit.istranslated()}
        for text in (written, oracle)
    ]
    assert reviewed[0] == reviewed[1] != {}


def test_a_merge_keeps_the_line_endings_and_converts_the_charset(translate):
    existing = catalogue(entry("Door", "Tür"), language="de", plural_forms=GERMAN, charset="ISO-8859-1")
    written = translate(catalogue(entry("Door"), entry("Yes")), existing.replace("\n", "\r\n").encode("latin-1"))
    assert compiled(written).gettext("Door") == "Tür" and written.count("\n") == written.count("\r\n")


@pytest.mark.parametrize(
    ("existing", "message"),
    [
        ("Dear Ute,\nthese are my notes.\n", "line 1 is not a catalogue"),
        (german(entry("Yes", "Ja"), "<<<<<<< HEAD\n"), "line 11 is not a catalogue"),
        (catalogue(entry("Yes", "Oui"), language="fr"), "Language: fr.*writes de"),
    ],
)
def test_an_output_that_is_no_catalogue_in_the_language_is_refused(translate, tmp_path, existing, message):
    with pytest.raises(DragomanError, match=message):
        translate(catalogue(entry("Yes")), existing)
    assert (tmp_path / "out.po").read_text() == existing


@pytest.mark.parametrize(
    ("language", "target"), [("fr", "de"), ("French", "de"), ("zh_TW", "zh"), ("pt_BR", "pt-PT"), ("sr@latin", "sr")]
)
def test_an_input_in_another_language_is_refused_naming_both(translate, language, target):
    with pytest.raises(DragomanError, match=f"new.pot has `Language: {language}`, and the model writes {target}"):
        translate(catalogue(entry("Yes"), language=language), target=target)


def test_a_catalogue_in_the_source_language_is_a_template(translate):
    english = catalogue(entry("Red car", "Red car"), FILES, language="en_US", plural_forms=GERMAN)
    messages = compiled(translate(english, target="ru", name="en.po"))
    assert (messages.info()["language"], messages.gettext("Red car"), messages.plural(5)) == ("ru", "CAR RED", 2)
    with pytest.raises(DragomanError, match=r"line 8: .* into en, and the model writes de"):
        translate(catalogue(entry("Color", "Colour"), language="en"), name="en.po")


@pytest.mark.parametrize("declared", [UNFILLED, GERMAN])
@pytest.mark.parametrize(
    ("target", "language"),
    [
        *{"zh": "zh", "cmn_Hans": "zh_Hans", "rus": "ru", "ara": "ar", "pt-BR": "pt_BR", "pt-PT": "pt_PT"}.items(),
        *{"sr@latin": "sr@latin", "sr-Latn": "sr@latin", "pol": "pl", "jpn": "ja"}.items(),
    ],
)
def test_a_template_gets_the_plural_rule_of_cldr(translate, target, language, declared):
    messages = compiled(translate(catalogue(FILES, plural_forms=declared), target=target))
    rule = Locale.parse(language.partition("@")[0]).plural_form
    pairs = {(messages.plural(count), rule(count)) for count in range(1000)}
    assert len(pairs) == len(dict(pairs)) == len({category for _, category in pairs})
    assert messages.info()["language"] == language


def test_each_plural_form_is_translated_with_a_number_of_its_own(translate):
    nouns = {"%d file": "%d файл", "21 files": "21 файл", "2 files": "2 файла", "5 files": "5 файлов"}
    template = catalogue(FILES, FILES.replace('"%d file"', '"One file"'))
    messages = compiled(translate(template, target="ru", translator=Rewriting(lambda text: nouns.get(text, text))))
    for msgid in ("%d file", "One file"):
        assert [messages.ngettext(msgid, "", n) % n for n in (31, 3, 11)] == ["31 файл", "3 файла", "11 файлов"]


FORMAT_STRINGS = {
    "c": ["%s has %d of %5.2Lf", "Read %<PRIu64> bytes or %Id", "%*d rows of %s", '<a href=\\"%s\\">%d new</a> in %c'],
    "python": ["%s has %d", "100%% of %(name)s in %(place)s"],
    "python-brace": ["Cost {price:>8.2f} for {name} in {{braces}}"],
    "java": ["{0} can''t open {1,number} doors"],
    "java-printf": ["%s has %,d"],
    "csharp": ["{0} has {1,5:N2}"],
    "php": ["%s has %d"],
    "ruby": ["Saw %<count>d doors in %{place}"],
    "qt": ["%1 has %L2"],
    "kde": ["%1 has %2"],
    "sh": ["$USER has ${COUNT} doors"],
    "perl-brace": ["{user} has {count}"],
}
REWRITES = [str.upper, lambda _: "nichts", lambda text: f"\n50% l'{text} {text} %s {{ }} {{z}}\n"]


@pytest.mark.parametrize("target", ["de", "ru", "ar", "zh"])
@pytest.mark.parametrize("rewrite", [None, *REWRITES])
def test_msgfmt_accepts_format_strings_whatever_the_translator_writes(translate, target, rewrite):
    entries = [
        entry(f"{edge}{text}{edge}", above=f'#, {name}-format\nmsgctxt "{name}"')
        for name, texts in FORMAT_STRINGS.items()
        for text in texts
        for edge in ("", "\\n")
    ]
    plurals = [("c", "One file\\n", "%d files\\n"), ("c", "A file in %s", "%d files in %s")]
    plurals += [("python", "A file", "%d files"), ("python", "A file in %(place)s", "%(n)d files in %(place)s")]
    entries += [
        f'#, {name}-format\nmsgid "{singular}"\nmsgid_plural "{plural}"\nmsgstr[0] ""\nmsgstr[1] ""\n'
        for name, singular, plural in plurals
    ]
    written = translate(catalogue(*entries), target=target, translator=rewrite and Rewriting(rewrite))
    assert all(
        unit.isfuzzy() and all(unit.target.strings if unit.hasplural() else [unit.target])
        for unit in units(written).values()
    )


def test_placeholders_that_move_still_print_their_own_arguments(translate):
    template = catalogue(entry("%s has %d", above="#, c-format"), entry("%s got %d", above="#, python-format"))
    messages = compiled(translate(template))
    assert (messages.gettext("%s has %d"), messages.gettext("%s got %d")) == ("%2$d HAS %1$s", "%s GOT %d")


def test_a_count_that_cannot_move_is_not_shown_as_a_number(translate):
    translator = Mirror()
    translate(catalogue(FILES.replace("c-format", "python-format").replace("%d", "%s has %d")), None, "ru", translator)
    assert translator.asked == ["%s has %d file", "%s has %d files"]


def test_icu_messages_in_a_catalogue_get_the_categories_of_the_target(translate):
    message = "{n, plural, one {# box} other {# boxes}}"
    assert (
        compiled(translate(catalogue(entry(message)), target="zh")).gettext(message) == "{n, plural, other {BOXES #}}"
    )


CREDITS = [("translator-credits", ""), ("Your names", 'msgctxt "NAME OF TRANSLATORS"'), ("default:LTR", "")]
CREDITS += [("Your emails", 'msgctxt "EMAIL OF TRANSLATORS"'), ("_: NAME OF TRANSLATORS\\nYour names", "")]


def test_credits_and_settings_are_left_for_people(translate):
    questions = [entry(msgid, above=context) for msgid, context in CREDITS]
    written = translate(catalogue(entry("Red car"), *questions))
    assert written.endswith("\n".join([entry("Red car", "CAR RED", "#, fuzzy"), *questions]))


def read_pairs(path, target="de"):
    (corpus,) = read_corpora([path], Direction("en", target))
    return list(corpus.pairs)


def test_a_corpus_has_only_finished_translations_by_people(translate, tmp_path):
    credits = [entry(msgid, "Ute Meier", context) for msgid, context in CREDITS]
    translate(german(entry("Yes", "Ja"), entry("Red car"), *credits), name="de.po")
    assert read_pairs(tmp_path / "out.po") == [("Yes", "Ja")]


@pytest.mark.parametrize("charset", ["UTF-8", "SHIFT_JIS"])
def test_po_and_mo_files_read_as_gettext_reads_them(tmp_path, charset):
    text = catalogue(
        'msgid\n"Tab\\t\\"x\\" \\\\n"\n  "\\101\\x41" msgstr "表示"\n',
        '#~| msgid "Older"\n#~ msgid ""\n#~ "Old"\n#~ msgstr "旧"\n',
        'msgctxt ""\nmsgid "#~ msgid"\nmsgstr "ソ" "\\n."\n# The end\n',
        language="ja",
        charset=charset,
    )
    (tmp_path / "a.po").write_bytes(text.encode(charset))
    run_gettext("msgfmt", "--endianness=big", "-o", tmp_path / "a.mo", tmp_path / "a.po")
    expected = [("#~ msgid", "ソ\n."), ('Tab\t"x" \\nAA', "表示")]
    assert sorted(read_pairs(tmp_path / "a.po", "ja")) == sorted(read_pairs(tmp_path / "a.mo", "ja")) == expected


@pytest.mark.parametrize("language", ["ar", "de", "hi", "ru"])
def test_real_catalogues_keep_every_reviewed_entry(shared, translate, language):
    existing = shared(f"data/formats/po/django-{language}.po").read_text()
    template = catalogue(entry("A new one"))
    emptied = re.sub(r'(?m)^(msgstr(?:\[\d\])?) ".*"(?:\n".*")*', r'\1 ""', existing.partition("\n\n")[2])
    written = translate(f"{template}\n{emptied}", existing, target=language)
    merged = units(written)
    assert all(str(unit) == str(merged[key]) for key, unit in units(existing).items() if unit.istranslated())
    assert written.startswith(existing.partition("\n\n")[0]) and merged["A new one"].isfuzzy()


def test_catalogues_beyond_the_limits_are_refused(translate, monkeypatch):
    monkeypatch.setattr(catalogues, "MAX_ENTRIES", 2, raising=False)
    assert len(units(translate(catalogue(entry("a"), entry("b"))))) == 2
    with pytest.raises(DragomanError, match="limit of 2 entries"):
        translate(catalogue(entry("a"), entry("b"), entry("c")))
    with pytest.raises(DragomanError, match="line 8: an entry is over the limit of 4 MiB"):
        translate(catalogue(entry("a" * 2**22)))
