"""SubRip and WebVTT. `Mirror` reverses words and writes them in capitals."""

import random
from pathlib import Path

import pytest
from toy import Mirror, Rewriting

from dragoman import DragomanError
from dragoman.documents.files import translate_content
from dragoman.documents.passages import SourceFile
from dragoman.formats.languages import Direction

SUBRIP_TIMES = "00:00:01,000 --> 00:00:02,000"
WEBVTT_TIMES = "00:01.000 --> 00:02.000"
DAMAGED_TIMES = [
    "00:00:03,000 -> 00:00:04,000",
    "00:00:03,000 - 00:00:04,000",
    "00:00:03,000 —> 00:00:04,000",
    "00:00:03,000 -- > 00:00:04,000 X1:2",
    "00:00:03,000 --&gt; 00:00:04,000",
    "00:00:03,000 00:00:04,000",
    "00:00:o3,ooo --> 00:00:04,000",
    "00: 00: 03,000 --> 00: 00: 04,000",
    "00.00.03,000 --> 00.00.04,000",
    "00:00:03,000 -->",
    "--> 00:00:04,000",
    "00:00:03,000",
    "xx:xx:xx,xxx --> xx:xx:xx,xxx",
]


@pytest.mark.parametrize("name", ["a.srt", "a.vtt"])
@pytest.mark.parametrize("times", DAMAGED_TIMES)
def test_a_cue_with_damaged_times_is_translated_and_keeps_them(through, name, times):
    template = "WEBVTT\n\n" * (name == "a.vtt") + f"1\n{SUBRIP_TIMES}\n{{}}.\n\n2\n{times}\n{{}}.\n"
    assert through(name, template.format("Go home", "Not yet")) == template.format("HOME GO", "YET NOT")


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        (" \nshut the gate", " \nGATE THE SHUT"),
        ("Go home.\n\t\nNot yet.", "HOME GO.\n\t\nYET NOT."),
        ("Go home.\n\nNot yet.", "HOME GO.\n\nYET NOT."),
        ("\nGo home.", "\nHOME GO."),
        ("10:30 - 11:30 is lunch", "LUNCH IS 11:30 - 10:30"),
        ("Next: Rome → Milan", "MILAN → ROME NEXT:"),
    ],
)
@pytest.mark.parametrize("name", ["a.srt", "a.vtt"])
def test_no_text_of_a_cue_is_left_out(through, name, cue, expected):
    template = "WEBVTT\n\n" * (name == "a.vtt") + f"{WEBVTT_TIMES}\n{{}}\n\n{WEBVTT_TIMES}\n12\n"
    assert through(name, template.format(cue)) == template.format(expected)


@pytest.mark.parametrize(
    ("cue", "asked", "expected"),
    [
        ("the <ruby>gate<rt>gayt</rt></ruby> shuts", "gayt", "SHUTS <ruby>GATE<rt>GAYT</rt></ruby> THE"),
        ("the <ruby.a>gate<rt.b>gayt</ruby> shuts", "gayt", "SHUTS <ruby.a>GATE<rt.b>GAYT</ruby> THE"),
        ("the <ruby>ga<rt>gay</rt>te<rt>t</rt></ruby> shuts", "gayt", "SHUTS <ruby>GATE<rt>GAYT</rt></ruby> THE"),
    ],
)
def test_ruby_is_translated_apart_and_stays_over_its_base(through, cue, asked, expected):
    translator = Mirror()
    assert through("a.vtt", f"WEBVTT\n\n{WEBVTT_TIMES}\n{cue}\n", translator).endswith(f"\n{expected}\n")
    assert sorted(translator.asked) == [asked, "the gate shuts"]


def test_a_tag_follows_its_word_into_another_cue_unless_it_styles_the_whole_cue(through):
    template = f"1\n{SUBRIP_TIMES}\n{{}}\n\n2\n{SUBRIP_TIMES}\n{{}}\n"
    assert through("a.srt", template.format("<b>One</b> two", "three four")) == template.format(
        "FOUR THREE", "TWO <b>ONE</b>"
    )
    assert through("a.srt", template.format("<i>One two</i>", "<i>three four</i>")) == template.format(
        "<i>FOUR THREE</i>", "<i>TWO ONE</i>"
    )


def test_text_on_a_line_of_times_is_reported():
    content = f"1\n{SUBRIP_TIMES} X1:2 align:start\n12\n\n2\n{SUBRIP_TIMES} Go home.\n".encode()
    document = translate_content(SourceFile(Path("a.srt"), content, Direction("en", "de"), None), lambda texts, _: [])
    assert document.content == content
    assert [omission.line for omission in document.omissions] == [6]


def test_webvtt_keeps_all_that_is_not_spoken(through):
    text = (
        "WEBVTT - a title\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:a\n\nNOTE a b\n \nc d\n\n"
        f'an id\n{WEBVTT_TIMES}\nsprite.jpg#xywh=0,0,1,1\n \nanother id\n{WEBVTT_TIMES}\n{{\n "a": "b c"\n}}\n'
    )
    assert through("a.vtt", text) == text


def test_only_the_text_changes_however_untidy_the_file(through):
    rng = random.Random(0)
    for _ in range(40):
        lines = []
        for number in range(1, rng.randint(2, 5)):
            times = rng.choice([SUBRIP_TIMES] * 9 + DAMAGED_TIMES[:9]) if number > 1 else SUBRIP_TIMES
            lines += rng.choice([[], [str(number)], [f" {number} "]])
            lines += [times, *rng.choice([[], [], [" "]]), *["Go home."] * rng.randint(1, 2)]
            lines += rng.choice([[], [""], [" "], ["", ""]])
        name, header = rng.choice([("a.srt", []), ("a.vtt", ["WEBVTT", ""])])
        text = rng.choice(["\n", "\r\n", "\r", "\r\r\n"]).join(header + lines)
        assert through(name, text) == text.replace("Go home.", "HOME GO.")
        assert through(name, text, Rewriting(str)) == text


@pytest.mark.parametrize(("limit", "value"), [("MAX_SUBTITLES_SIZE", 34), ("MAX_SUBTITLE_ELEMENTS", 2)])
def test_subtitles_over_a_limit_are_refused(through, monkeypatch, limit, value):
    monkeypatch.setattr(f"dragoman.documents.subtitles.{limit}", value)
    assert through("a.srt", f"{SUBRIP_TIMES}\na b\n").endswith("B A\n")
    with pytest.raises(DragomanError, match=r"a\.srt is over the limit"):
        through("a.srt", f"{SUBRIP_TIMES}\na b\n\n")
