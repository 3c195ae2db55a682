"""Which stored translation a text gets, and how it is repaired."""

import pytest
from toy import remembering

from dragoman.core.corpus import Context, Unit
from dragoman.core.translator import Query


def best(translator, text):
    ((translation,),) = translator.nbest([text], 1)
    return translation


@pytest.mark.parametrize(
    ("stored", "target", "text", "expected", "language"),
    [
        ("Page 3 of 12", "Seite 3 von 12", "Page 12 of 7", "Seite 12 von 7", "de"),
        ("It is 1,200.5 m", "Es sind 1.200,5 m", "It is 34,700.25 m", "Es sind 34.700,25 m", "de"),
        ("Delete 2 files", "Удалить 2 файла", "Delete 23 files", "Удалить 23 файла", "ru"),
        ("Delete 2 files", "Удалить 2 файла", "Delete 5 files", None, "ru"),
        ("Add 2 to 2", "Addiere 2 zu 2", "Add 3 to 2", None, "de"),
        ("Take 2 steps", "Mach zwei Schritte", "Take 3 steps", None, "de"),
        ("Move {a} to {b}", "Nach {b} kommt {a}", "Move %(x)s to {a}", "Nach {a} kommt %(x)s", "de"),
        ("Move %s to %s", "Nach %2$s kommt %1$s", "Move {a} to {b}", "Nach {b} kommt {a}", "de"),
        ("Open %s", "Öffne %s", "Open 7", None, "de"),
        ("Close the street %s", "Straße %s sperren", "CLOSE THE STREET %s", "STRASSE %s SPERREN", "de"),
        ("Save As", "Enregistrer sous", "save as", "enregistrer sous", "fr"),
        ("File name", "Dateiname", "file name", "Dateiname", "de"),
        ("file name", "nom du fichier", "File name", "Nom du fichier", "fr"),
        ("FILE NAME", "NAME DER DATEI", "File name", None, "de"),
        ("Apply to all", "Für alle übernehmen", "Apply to all.", "Für alle übernehmen.", "de"),
        ("Apply to all", "すべてに適用", "Apply to all.", None, "ja"),
        ("<b>Row 4</b> is full", "Voll ist <b>Zeile 4</b>", "<b>Row 17</b> is full", "Voll ist <b>Zeile 17</b>", "de"),
    ],
)
def test_a_match_is_repaired_only_where_that_is_safe(stored, target, text, expected, language):
    translation = best(remembering((stored, target), target=language), text)
    if expected is None:
        assert translation.origin == "machine"
    else:
        assert (translation.text, translation.origin) == (expected, "memory")
        assert translation.match.similarity < 100 and translation.confidence < 100 and translation.warnings


def test_spacing_and_tags_come_back_as_they_were_set_but_a_line_stays_a_line():
    translator = remembering(
        ("Name: ", "Nom\u00a0:  "), ("Two\nlines", "Deux\nlignes"), ("Go <a x=1>on</a>", "<a x=2>En</a>  avant")
    )
    texts = ["Name: ", " Name:", "Two\nlines", "Two lines", "Go <a x=1>on</a>", "Go <i>on</i>", "Go on"]
    expected = ["Nom\u00a0:  ", " Nom\u00a0:", "Deux\nlignes", "Deux lignes", "<a x=2>En</a>  avant"]
    assert translator.translate(texts) == [*expected, "<i>En</i>  avant", "En  avant"]


def test_the_key_decides_and_then_the_neighbours_and_then_the_commonest_target():
    units = [Unit("Open", "Offen", Context("state")), Unit("Open", "Eröffnung", Context.between("High", "Low"))]
    units += [Unit("Open", "Öffnen", Context(f"menu {number}")) for number in range(50)]
    recall = remembering(*units, ("Open", "Auf")).open_memory()
    contexts = [Context("state"), Context("menu 3"), Context.between("High", "Other"), Context()]
    assert [recall(Query("Open", context)).translation.text for context in contexts] == [
        "Offen",
        "Öffnen",
        "Eröffnung",
        "Öffnen",
    ]
    assert recall(Query("Open", Context("state"))).is_final and not recall(Query("Open", Context("new"))).is_final


def test_the_stored_sentences_of_a_changed_paragraph_stay_word_for_word():
    translator = remembering(
        ("It is late. Go home. Sleep well.", "Spät ist es. Geh heim. Schlaf gut."), ("Wait. Look.", "Warte und schau.")
    )
    translation = best(translator, "It is late. Go to work. Wait. Look. Sleep well.")
    assert translation.text == "Spät ist es. WORK TO GO. Warte und schau. Schlaf gut."
    assert translation.origin == "machine" and translator.inner.asked == ["Go to work."]
    assert best(translator, "Sleep well.\n\nGo home.").origin == "memory"
