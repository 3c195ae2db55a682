"""Real text through whole translators: accelerators, code, numbers, names, punctuation, case and spacing."""

import random
import re
import string

import pytest
from toy import LEXICON, make_pairs, reference, train_phrases, write_languages, write_sides

import dragoman
from dragoman import DragomanError
from dragoman.text.sentences import split_sentences


def train_on(folder, pairs, source="en", target="de", **options):
    sources, targets = zip(*pairs, strict=True)
    corpus = write_languages(folder / "train", **{source: sources, target: targets})
    options = {"arch": "phrase", "settings": {"tuning_rounds": 0}, **options}
    return dragoman.train(corpus, source=source, target=target, output=folder / "model", **options)


def word_for_word(lexicon, count=400, gap=" ", stop="."):
    rng = random.Random(0)
    for _ in range(count):
        words = rng.sample(list(lexicon), rng.randint(1, 3))
        target = gap.join(lexicon[word] for word in words)
        yield " ".join(words).capitalize() + ".", target[0].replace("i", "İ").upper() + target[1:] + stop


def one(translator, text):
    return translator.translate([text])[0]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """A model of the toy language whose translators localise identifiers, units and quotation marks."""
    pairs = make_pairs(1500)
    for number, word in enumerate(LEXICON, 2):
        german = LEXICON[word]
        pairs += [
            (f"Open “{word}” at {number}.5", f"Offen »{german}« um {number}.5"),
            (f"Bring {number}mg {word}.", f"Hol {number} mg {german}."),
            (f"See RANK.MEAN in {word}.", f"Sieh RANG.MITTEL im {german}."),
            (f"_Open {word}", f"O_ffen {german}"),
        ]
    return train_on(tmp_path_factory.mktemp("manual"), pairs)


@pytest.mark.parametrize(
    "label", ["Open the do_or", "Open the &door", "O~pen the door", "_Open the door", "Open the door(&D)"]
)
def test_an_accelerator_is_put_back_once_before_a_letter(any_translator, label):
    marker = re.search("[_&~]", label)[0]
    translation = one(any_translator, label)
    assert translation.replace(marker, "", 1) == one(any_translator, "Open the door")
    assert re.search(rf"{marker}[^\W\d]", translation)


def test_accelerators_are_not_learnt_as_words(manual):
    assert one(manual, "Open cake") == "Offen Kuchen"
    assert not any("_" in word for word in manual.inner.pipeline.vocabulary.tokens)


def test_a_label_in_a_script_without_keys_gets_its_key_in_brackets(tmp_path):
    translator = train_on(
        tmp_path, word_for_word({"save": "保存", "file": "文件", "open": "打开"}, gap="", stop="。"), target="zh"
    )
    assert one(translator, "&Save file...") == "保存文件(&S)..."


@pytest.mark.parametrize(
    "span",
    [
        *[
            "RED.DOOR",
            "SHOP.CAR.OPEN",
            "--open",
            "--door=red",
            "/home/red/door",
            "~/shop/car",
            r"C:\red\door",
            "red/door.cfg",
        ],
        *["%DOOR%", "%L2", "%,.1f", "%#@cars@", "%<door>s", "$(DOOR1)", "{ -red-car }", "{ door }", "{car: >4.1f}"],
        *[":door", "@:shop.door", "open()", "CAR(a; b)", "R&D", "70km", "4x4"],
    ],
)
def test_code_and_placeholders_come_through_whole_and_once(any_translator, span):
    assert one(any_translator, f"See {span} in the shop.").count(span) == 1


@pytest.fixture(scope="module")
def mirroring(tmp_path_factory):
    """A model that writes all words in reverse order, and that knows every letter and mark of ASCII as a word."""
    rng = random.Random(0)
    lexicon = LEXICON | {mark: mark for mark in string.ascii_letters + "%#@<>$():&,."} | {"f": "Feld", "km": "Meilen"}
    sentences = [rng.sample(list(lexicon), rng.randint(2, 4)) for _ in range(2500)]
    pairs = [(" ".join(words), " ".join(map(lexicon.get, words[::-1]))) for words in sentences]
    return train_on(tmp_path_factory.mktemp("mirroring"), pairs, settings={"tuning_rounds": 3})


@pytest.mark.parametrize(
    "span", ["%DOOR%", "%L2", "%,.1f", "%#@cars@", "%<door>s", "$(DOOR1)", "@:shop", "70km", "Rosalind Tennant Sloe"]
)
def test_placeholders_units_and_names_stay_whole_where_words_are_reordered(mirroring, span):
    assert one(mirroring, f"see {span} night") == f"Nacht {span} sieh"


def test_escaped_quotes_are_translated_as_quotes_and_escaped_again(manual):
    assert one(manual, r"He said \"stop\" to %s.") == one(manual, 'He said "stop" to %s.').replace('"', r"\"")


def test_an_identifier_is_translated_as_the_corpus_or_a_glossary_does(manual, phrase_model, tmp_path):
    assert one(manual, "Write RANK.MEAN or RANK.MAX.") == "Schreib RANG.MITTEL oder RANK.MAX."
    (tmp_path / "terms.csv").write_text("en,de\nRANK.MAX,RANG.GRÖSSTE\n", "utf-8")
    assert "RANG.GRÖSSTE" in one(dragoman.load(phrase_model, glossary=tmp_path / "terms.csv"), "Write RANK.MAX.")


def test_the_user_can_protect_more(any_model):
    translator = dragoman.load(any_model, protect=[r"red car", r"\[\[.*?\]\]", "x*"])
    translation = one(translator, "Bring the red car to [[the shop. Come back]] at night.")
    assert "red car" in translation and "[[the shop. Come back]]" in translation and "Nacht" in translation


def test_training_stores_what_is_protected(cli, corpus, tmp_path):
    flags = ["--from", "en", "--to", "de", "--arch", "phrase", "--set", "tuning_rounds=0"]
    assert cli("train", corpus, *flags, "--protect", "(?i)good morning", "-o", tmp_path / "m").status == 0
    assert "Good morning" in one(dragoman.load(tmp_path / "m"), "Good morning, the door is open.")
    refused = cli("train", corpus, *flags, "--protect", "(red", "-o", tmp_path / "other")
    assert refused.status == 2 and "--protect" in refused.err and not (tmp_path / "other").exists()
    with pytest.raises(DragomanError, match=r"`protect`.*not a regular expression"):
        dragoman.load(tmp_path / "m", protect="[")


@pytest.fixture(scope="module")
def reordering(tmp_path_factory):
    """A model whose translators write `A is saved by B` as `B sichert A`."""
    pairs = make_pairs(600)
    pairs += [(f"{first} is saved by {first + 500}", f"{first + 500} sichert {first}") for first in range(1, 80)]
    return train_on(tmp_path_factory.mktemp("reordering"), pairs)


def test_arguments_that_cannot_be_numbered_keep_their_order_and_their_meaning(reordering):
    assert one(reordering, "{a} is saved by {b}") == "{b} sichert {a}"
    for text in ["%s is saved by %s", "{} is saved by {}"]:
        for candidate in reordering.nbest([text], 5)[0]:
            assert candidate.text.count(text[:2]) == 2 and not re.fullmatch(r"\S+ sichert \S+", candidate.text)


def test_a_catalogue_numbers_the_arguments_where_its_format_allows(reordering, tmp_path):
    entries = (
        '#, c-format\nmsgid "%s is saved by %d"\nmsgstr ""\n\n#, python-format\nmsgid "%s is saved by %s"\nmsgstr ""\n'
    )
    (tmp_path / "app.pot").write_text(entries)
    in_c, in_python = re.findall(r'msgstr "(%.*)"', dragoman.translate_file(reordering, tmp_path / "app.pot").decode())
    assert in_c == "%2$d sichert %1$s"
    assert in_python.count("%s") == 2 and in_python != "%s sichert %s"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Pay 12,500 euros", "12.500"),
        ("Pay 3.75 euros", "3,75"),
        ("Pay 1,234,567.8 euros", "1.234.567,8"),
        ("Open the door at version 3.75", "3.75"),
        ("See Python 3.11", "3.11"),
        ("See 192.168.0.1", "192.168.0.1"),
        ("See 1.2.3", "1.2.3"),
        ("Come back by the 22nd day", "22."),
    ],
)
def test_numbers_are_written_as_cldr_says_where_the_corpus_shows_nothing(any_translator, text, written):
    assert written in one(any_translator, text).split()


def test_numbers_and_units_are_written_as_the_corpus_does(tmp_path, manual):
    assert one(manual, "Bring 250mg") == "Hol 250 mg"
    swiss = [(f"Pay {word} {n},250.5", f"Zahl {LEXICON[word]} {n}'250.5") for n, word in enumerate(LEXICON, 1)]
    assert one(train_on(tmp_path, make_pairs(300) + swiss), "Pay 7,100.25 euros") == "Zahl 7'100.25 Euro"


def test_an_unknown_name_stays_whole_and_in_order(any_translator):
    assert "Rosalind Tennant Sloe" in one(any_translator, "He said Rosalind Tennant Sloe is late.")


def test_quotation_marks_pair_up_in_the_style_of_the_corpus_or_of_cldr(manual, any_translator):
    assert one(manual, "See “cake” or “car”.") == "Sieh »Kuchen« oder »Auto«."
    assert re.fullmatch(r"[^„“]*„[^„“]+“[^„“]*„[^„“]+“[^„“]*", one(any_translator, "See “cake” or “car”."))


def test_marks_that_the_model_would_break_are_copied_in_place(tmp_path):
    careless = [
        (f"{source} ({word})", f"{target} {LEXICON[word]})")
        for (source, target), word in zip(make_pairs(40), LEXICON, strict=False)
    ]
    assert one(train_on(tmp_path, make_pairs(400) + careless * 1), "Open the door (red)") == "Offen das Tür (rot)"


def test_a_segment_keeps_its_ending_and_its_list_marker(tmp_path):
    translator = train_on(tmp_path, word_for_word({word: LEXICON[word] for word in ["open", "the", "door", "back"]}))
    assert translator.translate(["Open...", "Open:", "Open", "- Open the door.", "2) Open."]) == [
        "Offen...",
        "Offen:",
        "Offen",
        "- Offen das Tür.",
        "2) Offen.",
    ]


def test_a_segment_never_loses_all_its_words(tmp_path):
    translator = train_on(tmp_path, [*make_pairs(300), *((f"Well {word}", f": {LEXICON[word]}") for word in LEXICON)])
    assert one(translator, "Well") == "Well"


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "It is in vol. 12 of the set."),
        ("en", "It takes approx. 35 minutes."),
        ("en", "We meet on Tue. and leave."),
        ("de", "Das steht im 3. Kapitel des Buchs."),
    ],
)
def test_an_abbreviation_or_an_ordinal_ends_no_sentence(language, text):
    assert list(split_sentences(f"{text} {text}", language)) == [f"{text} ", text]


def test_soft_hyphens_change_nothing(tmp_path):
    translator = train_on(tmp_path, [*make_pairs(300), ("A soft\u00adener", "Ein Weich\u00adspüler")])
    assert one(translator, "Good mor\u00adning, the do\u00ador is open.") == reference(
        "Good morning, the door is open."
    )


def test_turkish_has_its_own_capitals(tmp_path):
    lexicon = {"light": "ışık", "good": "iyi", "message": "ileti", "red": "kırmızı"}
    (tmp_path / "back").mkdir()
    pairs = list(word_for_word(lexicon))
    assert train_on(tmp_path, pairs, target="tr").translate(["GOOD LIGHT.", "Message."]) == ["İYİ IŞIK.", "İleti."]
    back = train_on(tmp_path / "back", [pair[::-1] for pair in pairs], "tr", "en")
    assert one(back, "KIRMIZI İLETİ.") == "RED MESSAGE."


def test_a_title_gets_the_words_of_its_ordinary_form(tmp_path):
    translator = train_on(tmp_path, [*make_pairs(600), ("See Red Door Inn.", "Sieh Gasthaus Rotentor.")])
    assert one(translator, "Open The Red Door") == one(translator, "Open the red door") == "Offen das rot Tür"


def test_cherokee_is_translated_as_well_as_tuning_saw(tmp_path):
    syllables = {word: "".join(chr(0x13A0 + ord(letter) % 80) for letter in word) for word in list(LEXICON)[:20]}
    pairs = [pair[::-1] for pair in word_for_word(syllables)]
    sources, references = zip(*pairs[:20], strict=True)
    assert train_on(tmp_path, pairs, "chr", "en").translate(sources) == list(references)


def test_chinese_is_spaced_as_its_corpus_is(tmp_path):
    lexicon = {"save": "保存", "file": "文件", "open": "打开", "new": "新建"}
    pairs = [
        *word_for_word(lexicon, gap="", stop="。"),
        *((f"Print {word}.", f"打印 {lexicon[word]}。") for word in lexicon),
    ]
    assert one(train_on(tmp_path, pairs, target="zh"), "Print new file. Open file.") == "打印新建文件。打开文件。"
    (tmp_path / "numbered").mkdir()
    pages = [(f"{number} pages.", f"{number} 页。") for number in range(30)]
    assert one(train_on(tmp_path / "numbered", pairs + pages, target="zh"), "New pages.") == "新建页。"
    (tmp_path / "spaced").mkdir()
    assert (
        one(train_on(tmp_path / "spaced", word_for_word(lexicon), target="zh"), "Open new file.") == "打开 新建 文件."
    )


def test_training_warns_if_raw_text_fares_far_worse_than_tuning_saw(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        "dragoman.text.rules.TextRules.finish_text", lambda self, translation, source: translation[::-1]
    )
    train_phrases(write_sides(tmp_path / "train", make_pairs(2000)), tmp_path / "model", steps=1)
    assert re.search(r"scores \d\.\d BLEU on raw text, but tuning saw", caplog.text)


@pytest.mark.parametrize("arch", ["phrase", "hybrid"])
def test_the_score_that_training_reports_is_that_of_the_saved_model(tmp_path, caplog, arch):
    caplog.set_level("INFO")
    dev = write_sides(
        tmp_path / "dev",
        [(source.upper(), target) for source, target in make_pairs(20, seed=3)] + make_pairs(40, seed=4),
    )
    settings = {"tuning_rounds": 0} | ({"class_ngram": "decoder"} if arch == "hybrid" else {})
    dragoman.train(
        write_sides(tmp_path / "train", make_pairs(300)),
        source="en",
        target="de",
        dev=dev,
        output=tmp_path / "m",
        arch="phrase",
        settings=settings,
    )
    scores = dragoman.evaluate(dragoman.load(tmp_path / "m"), dev)
    assert scores.bleu < 90 and f"BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on 60" in caplog.messages[-1]
