"""Glossaries and translation memories."""

import itertools
import re

import numpy as np
import pytest
import torch
from toy import LEXICON, STORED_MODELS, make_pairs

import dragoman
from dragoman import DragomanError
from dragoman.core.vocabulary import BOS, EOS, SPECIALS
from dragoman.formats.glossaries import read_glossary
from dragoman.formats.languages import Direction
from dragoman.search.constrained import ConstrainedSearch
from dragoman.search.lexical_constraints import BoundaryTokens, LexicalConstraint, missing_terms
from dragoman.text.glossary import Glossary

TERMS = [
    ("red car", "gut Kuchen"),
    ("car", "Teller"),
    ("shop", "Ωmega-Markt"),
    ("day 28", "Zahltag"),
    ("good night bags", "Tür"),
]


@pytest.fixture
def glossary(tmp_path):
    path = tmp_path / "terms.tsv"
    path.write_text("".join(f"{en}\t{de}\n" for en, de in TERMS), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A scar, cars and a car_park", []),
        ("The (CAR)'s red car wash", ["Auto", "Waschanlage"]),
        ("it is IT, C++ and C", ["EDV", "Cpp"]),
        ("May he? he may", ["Mai", "darf"]),
        ("去東京駅", ["Bahnhof Tokio"]),
    ],
)
def test_terms_match_whole_words_and_the_longest_first(text, expected):
    pairs = {"car": "Auto", "red car": "Flitzer", "car wash": "Waschanlage", "IT": "EDV", "C++": "Cpp"}
    pairs |= {"may": "darf", "May": "Mai", "東京": "Tokio", "東京駅": "Bahnhof Tokio"}
    assert [match.target for match in Glossary(pairs.items()).find(text)] == expected


@pytest.mark.parametrize("version", ["2008", "2019"])
def test_tbx_gives_each_source_term_the_preferred_target(tmp_path, version):
    entry, language, holder = (
        ("termEntry", "langSet", "tig") if version == "2008" else ("conceptEntry", "langSec", "termSec")
    )

    def terms(code, *statuses):
        note = '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>'
        listed = "".join(f"<{holder}><term>{term}</term>{note.format(status)}</{holder}>" for term, status in statuses)
        return f'<{language} xml:lang="{code}">{listed}</{language}>'

    first = terms("en-US", ("car", "preferred"), ("auto", "deprecated")) + terms(
        "de", ("Karre", "deprecated"), ("Auto", "admitted"), ("Wagen", "preferred")
    )
    second = terms("en", ("bus", "admitted")) + terms("de", ("Omnibus", "superseded"))
    path = tmp_path / "a.TBX"
    path.write_text(f'<tbx xmlns="urn:x"><{entry}>{first}</{entry}><{entry}>{second}</{entry}></tbx>')
    assert list(read_glossary(path, Direction("en", "de"), None).pairs) == [("car", "Wagen"), ("auto", "Wagen")]
    with pytest.raises(DragomanError, match="Languages found: de, en, en-US"):
        read_glossary(path, Direction("en", "fr"), None)


class Bigrams:
    def __init__(self, seed):
        logits = 2 * torch.randn(SPECIALS + 3, SPECIALS + 3, generator=torch.Generator().manual_seed(seed))
        logits[:, :EOS] = -torch.inf
        self.table = logits.log_softmax(1)

    def start(self, sources):
        return None

    def select(self, state, sentences, parents):
        pass

    def step(self, state, tokens):
        return self.table[tokens]


@pytest.mark.parametrize("seed", range(5))
def test_an_unpruned_constrained_search_equals_enumeration(seed):
    def starts_of(term, tokens):
        return [
            start
            for start in range(len(tokens))
            if tokens[start : start + len(term)] == term
            and tokens[start - 1 : start] != (6,)
            and tokens[start + 2 : start + 3] != (5,)
        ]

    def holds(tokens):
        starts = [starts_of(term, tokens) for (term,), _ in terms]
        return any(first + 2 <= second or second + 2 <= first for first, second in itertools.product(*starts))

    joints = BoundaryTokens(inner={6}, continuing={5})
    scorer = Bigrams(seed)
    terms = [LexicalConstraint(((4, 5),)), LexicalConstraint(((6, 4),))]
    texts = [tokens for size in range(7) for tokens in itertools.product((4, 5, 6), repeat=size)]
    assert [not missing_terms(tokens, terms, joints) for tokens in texts] == list(map(holds, texts))
    totals = {
        tokens: sum(float(scorer.table[pair]) for pair in itertools.pairwise((BOS, *tokens, EOS)))
        for tokens in texts
        if holds(tokens)
    }
    hypotheses = ConstrainedSearch(scorer, torch.device("cpu"), 2000, 0.0, joints)([4], 2, terms)
    assert {tuple(hypothesis.tokens) for hypothesis in hypotheses} == totals.keys()
    assert hypotheses[0].log_probability == pytest.approx(max(totals.values()), abs=1e-4)


def test_a_glossary_without_translations_is_pointed_out(any_model, tmp_path, caplog):
    path = tmp_path / "terms.csv"
    path.write_text("en,de\ncar,\n")
    assert dragoman.load(any_model, glossary=path).translate(["car"]) == dragoman.load(any_model).translate(["car"])
    assert "no row with both a term and its translation" in caplog.text


def test_terms_are_written_in_their_places(any_model, glossary):
    expected = {
        "The red car is open.": "Das gut Kuchen ist offen.",
        "The car is open.": "Das Teller ist offen.",
        "Shop is closed by day 28!": "Ωmega-Markt ist zu bis Zahltag!",
        "THE SHOP IS OPEN": "DAS ΩMEGA-MARKT IST OFFEN",
        "Bring good night bags": "Hol Tür",
        "See https://example.org/shop": "Sieh https://example.org/shop",
        "shop": "Ωmega-Markt",
    }
    translator = dragoman.load(any_model, glossary=glossary)
    translations = dict(zip(expected, translator.translate(expected), strict=True))
    for text, term in (
        ("The red car is open.", "gut kuchen"),
        ("The car is open.", "teller"),
        ("Bring good night bags", "tür"),
    ):
        assert all(term in candidate.text.lower() for candidate in translator.nbest([text], 4)[0])
    assert translations == expected
    assert {(4, 4), (5, 4)} & {*translator.nbest(["Shop is closed by day 28!"], 1, details=True)[0][0].alignment}


@pytest.mark.parametrize("engine", ["model", "phrase_model", "hybrid", "moses", "t5"])
def test_every_engine_writes_every_term(request, tmp_path, cli, engine):
    if engine == "moses":
        model = tmp_path / "moses"
        cli("export", request.getfixturevalue("phrase_model"), "--format=moses", "-o", model)
    elif engine == "t5":
        model = request.getfixturevalue("pretrained")("t5")
    else:
        model = STORED_MODELS / "format-5" / "hybrid" if engine == "hybrid" else request.getfixturevalue(engine)
    rng = np.random.default_rng(0)
    words = sorted(LEXICON.values())
    terms = {word: " ".join(rng.choice(words, rng.integers(1, 3), replace=False)) for word in list(LEXICON)[::4]}
    terms |= {"is closed": "Ruhetag heute", "you have files": "ja"}
    path = tmp_path / "terms.csv"
    path.write_text("English,German\n" + "".join(f"{en},{de}\n" for en, de in terms.items()), "utf-8")
    texts = [
        "you have files",
        "hi you have files is closed",
        *(re.sub("[,.!]", "", text.lower()) for text, _ in make_pairs(25)),
    ]
    translations = dragoman.load(model, source="en", target="de", glossary=path).translate(texts)
    matches = list(map(Glossary(terms.items()).find, texts))
    assert sum(map(len, matches)) > 20
    missing = [
        (translation, match.target)
        for translation, text_matches in zip(translations, matches, strict=True)
        for match in text_matches
        if match.target.lower() not in translation.lower()
    ]
    assert missing == []


def test_a_glossary_that_agrees_with_the_model_changes_nothing(any_model, any_translator, tmp_path):
    path = tmp_path / "terms.tsv"
    path.write_text("".join(f"{en}\t{de}\n" for en, de in LEXICON.items()), "utf-8")
    texts, references = zip(*make_pairs(40, seed=3), strict=True)
    plain = any_translator.translate(texts)
    translations = dragoman.load(any_model, glossary=path).translate(texts)
    right = [row for row, reference in enumerate(references) if plain[row] == reference]
    assert len(right) > 30 and [translations[row] for row in right] == [plain[row] for row in right]


def test_a_memory_gives_its_own_translation_of_a_whole_segment(cli, phrase_model, tmp_path):
    rows = ["de;en", "Eins;Red car", "Zwei;Red  car", "Eins;Red car", "Alt;Yes", "Neu;Yes", ";Stop"]
    memory = tmp_path / "memory.csv"
    memory.write_text("\n".join(rows))
    text = tmp_path / "text"
    text.write_text(" Red car\nYes\nStop\nRed car!\n")
    assert cli("translate", phrase_model, text, "--memory", memory).out == " Eins\nNeu\nHalt\nRot Auto!\n"
    page = tmp_path / "a.html"
    page.write_text("<p>Red\ncar</p>")
    assert cli("translate", phrase_model, page, "--memory", memory).out == "<p>Eins</p>"


def tbx(*concepts):
    """Each concept is a source term, and target terms with their status."""
    entries = ""
    for source, *targets in concepts:
        terms = "".join(f"<tig><term>{term}</term>{status}</tig>" for term, status in targets)
        entries += f'<termEntry><langSet xml:lang="en"><tig><term>{source}</term></tig></langSet>'
        entries += f'<langSet xml:lang="de">{terms}</langSet></termEntry>'
    return f"<martif><text><body>{entries}</body></text></martif>"


@pytest.mark.parametrize(
    "status",
    [
        '<termNote type="administrativeStatus">forbidden</termNote>',
        '<termNote type="normativeAuthorization">deprecatedTerm</termNote>',
        '<termNoteGrp><termNote type="usageStatus">supersededTerm-admn-sts</termNote></termNoteGrp>',
        '<termNote type="forbidden">true</termNote>',
        '<descrip type="Status">Do not use</descrip>',
        "<termStatus>notRecommended</termStatus>",
        '<min:administrativeStatus xmlns:min="urn:min">deprecatedTerm-admn-sts</min:administrativeStatus>',
    ],
)
def test_tbx_statuses_forbid_a_term(tmp_path, status):
    harmless = '<termNote type="usageNote">Obsolete spellings exist.</termNote><termNote type="forbidden">no</termNote>'
    path = tmp_path / "a.tbx"
    path.write_text(tbx(("gate", ("Gatter", status), ("Tor", harmless))))
    termbase = read_glossary(path, Direction("en", "de"), None)
    assert (list(termbase.pairs), termbase.forbidden) == ([("gate", "Tor")], [("gate", "Gatter")])


@pytest.mark.parametrize(
    "content",
    [
        "en,de,Status\ngate,Gatter,Forbidden\ngate,Pforte,admitted\ngate,Tor,preferred\n",
        "en;de;Forbidden;Preferred\ngate;Gatter;TRUE\ngate;Pforte;FALSE\ngate;Tor;;x\n",
        "en,status,de,status\ngate,preferred,Gatter,obsolete\ngate,deprecated,Tor\n",
        "Term [en],Status [en],Term [de],Status [de]\ngate,,Gatter,NOT_RECOMMENDED\ngate,OBSOLETE,Tor,\n",
        "en,de,Forbidden term\ngate,Tor,Gatter\n",
        "de_status,de-DE,en\ndeprecated,Gatter,gate\n,Tor,gate\n",
    ],
)
def test_a_table_may_give_each_translation_a_status(tmp_path, content):
    path = tmp_path / "a.csv"
    path.write_text(content)
    termbase = read_glossary(path, Direction("en", "de"), None)
    assert (termbase.pairs[0], termbase.forbidden) == (("gate", "Tor"), [("gate", "Gatter")])


def test_no_engine_writes_a_forbidden_term_that_it_would_choose_unaided(any_model, any_translator, tmp_path):
    forbidden = '<termNote type="administrativeStatus">forbidden</termNote>'
    concepts = [
        ("door", ("Tür", forbidden), ("Pforte", "")),
        ("car", ("Auto", forbidden)),  # nothing is allowed instead
        ("store", ("Laden", forbidden), ("Kuchen", "")),  # the model writes it for another word
    ]
    path = tmp_path / "a.tbx"
    path.write_text(tbx(*concepts), "utf-8")
    texts = [
        "The door is open.",
        "The shop is closed.",
        "THE DOOR IS OPEN",
        "The red car is ready. Stop the car!",
        "car",
    ]
    banned = re.compile(r"\b(tür|auto|laden)\b", re.IGNORECASE)
    assert all(map(banned.search, any_translator.translate(texts)))
    lists = dragoman.load(any_model, glossary=path).nbest(texts, 3)
    assert [candidate.text for candidates in lists for candidate in candidates if banned.search(candidate.text)] == []
    best = [candidates[0].text for candidates in lists]
    assert best[:3] == ["Das Pforte ist offen.", "Das Kuchen ist zu.", "DAS PFORTE IST OFFEN"]
    assert "fertig" in best[3] and best[4].strip()


def test_a_forbidden_word_stays_where_it_is_right_and_leaves_a_memory(phrase_model, tmp_path):
    glossary = tmp_path / "terms.csv"
    glossary.write_text("en,de,status\ncake,Teller,forbidden\ncake,Torte\nplates,Teller\ndoor,Tor,forbidden\n")
    memory = tmp_path / "memory.csv"
    memory.write_text("en,de\nBring cake,Her mit dem Teller\nOpen door,Tor auf\n")
    translator = dragoman.load(phrase_model, glossary=glossary, memory=memory)
    texts = ["Bring plates", "See https://example.org/Tor", "Bring cake", "Open door"]
    assert translator.translate(texts) == [
        "Hol Teller",
        "Sieh https://example.org/Tor",
        "Her mit dem Torte",
        "Offen Tür",
    ]


def test_a_memory_answers_for_a_unit_with_codes_but_not_with_machine_output(phrase_model, through, tmp_path):
    def xliff(*units):
        body = "".join(f'<trans-unit id="{number}">{unit}</trans-unit>' for number, unit in enumerate(units))
        return f'<xliff><file source-language="en" target-language="de"><body>{body}</body></file></xliff>'

    first = '<ph id="1">{0}</ph>'
    second = '<ph id="2">{1}</ph>'
    sources = [f"<source>Pay {first} to {second}</source>", "<source>Stop</source>"]
    stored = [f"<target>{second} bekommt {first}</target>", '<target state-qualifier="leveraged-mt">Falsch</target>']
    memory = tmp_path / "memory.xlf"
    memory.write_text(xliff(*map(str.__add__, sources, stored)))
    written = through("a.xlf", xliff(*sources), dragoman.load(phrase_model, memory=memory))
    assert re.findall("<target.*?>(.*?)</target>", written) == [f"{second} bekommt {first}", "Halt"]


def test_the_limits_on_a_glossary(tmp_path, monkeypatch):
    monkeypatch.setattr("dragoman.formats.glossaries.MAX_TERMS", 2)
    path = tmp_path / "a.tsv"
    path.write_text(f"car\t{'a' * 200}\n" * 2)
    assert len(read_glossary(path, Direction("en", "de"), None).pairs) == 2
    for content, cause in (("car\tAuto\n" * 3, "line 3: .* 2 terms"), (f"car\t{'a' * 201}\n", "200 characters")):
        path.write_text(content)
        with pytest.raises(DragomanError, match=cause):
            read_glossary(path, Direction("en", "de"), None)


def test_tags_find_their_words_in_a_stored_translation(phrase_model, through, tmp_path):
    memory = tmp_path / "memory.tsv"
    memory.write_text("The door is open at night\tBei Nacht steht die Tür weit offen\n", "utf-8")
    translator = dragoman.load(phrase_model, memory=memory)
    written = through("a.html", "<p>The <b>door</b> is open at <i>night</i></p>", translator)
    assert written == "<p>Bei <i>Nacht</i> steht die <b>Tür</b> weit offen</p>"
