"""SubRip and WebVTT. Only the cues' text is replaced, so numbers, times, settings and notes stay as they are."""

import html
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import regex

from dragoman.core.errors import DragomanError
from dragoman.documents.cues import LINE_BREAK, Span, find_crowded_time_lines, find_cue_texts, has_time_line
from dragoman.documents.decoding import decode
from dragoman.documents.edits import Edit, apply_edits
from dragoman.documents.markup import with_tags
from dragoman.documents.passages import Mark, MarkKind, Omission, ParsedDocument, Part, Passage, SourceFile, SpelledText

MAX_SUBTITLES_SIZE = 2**24
MAX_SUBTITLE_ELEMENTS = 500_000
_MAX_CUES_PER_SENTENCE = 4

_ELEMENT = re.compile(rf"{LINE_BREAK.pattern}|[<{{\\]")
_OVERRIDE = r"\{(?:\\|[A-Za-z]:)[^{}]*\}"  # SubStation Alpha's {\an8} and MicroDVD's {y:i} are common in SubRip.
_TAG = rf"<[^<>]*>|{_OVERRIDE}"
_SPEAKER_DASH = re.compile(rf"((?:{_TAG})*+)([-–—] ?|>> ?|&gt;&gt; ?)")
_VOICE = re.compile(r"<v[ .]")
_CODE = re.compile(rf"({_OVERRIDE}|<\d[\d:.]*>|\\N|(?<!\S)(?:\\h)+)")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…♪\])][\s\p{Quotation_Mark}]*(?:<[^<>]*>\s*)*$")
# The end tag of the last annotation may be left out.
_RUBY = re.compile(r"(<ruby(?:\.[^<>]*)?>)((?:(?!</?ruby).)*+)(</ruby>|\Z)", re.DOTALL)
_ANNOTATION = re.compile(r"(<r[tp](?:\.[^<>]*)?>(?:(?!</?r[tp]).)*+(?:</r[tp]>)?)", re.DOTALL)


class _RubyEnd(NamedTuple):
    """The end of a ruby element. Its annotations are translated apart from the sentence, and follow their base."""

    annotations: Passage
    end_tag: str


def read_subtitles(source: SourceFile) -> ParsedDocument:
    """Parses a SubRip or WebVTT file into one passage for each group of cues that a sentence runs through."""
    if len(source.content) > MAX_SUBTITLES_SIZE:
        raise DragomanError(
            f"{source.path} is over the limit of {MAX_SUBTITLES_SIZE >> 20} MiB for subtitles. Split it."
        )
    byte_order_mark, text = decode(source)
    if any(islice(_ELEMENT.finditer(text), MAX_SUBTITLE_ELEMENTS, None)):
        raise DragomanError(f"{source.path} is over the limit of {MAX_SUBTITLE_ELEMENTS:,} lines and tags. Split it.")
    has_header = text.lstrip().startswith("WEBVTT")
    if text.strip() and not has_header and not has_time_line(text):
        raise DragomanError(
            f"{source.path} has no line of times, such as 00:00:01,000 --> 00:00:02,500. Is it subtitles?"
        )
    is_webvtt = has_header or source.path.suffix.lower() == ".vtt"
    groups = list(_group_by_sentence(find_cue_texts(text, is_webvtt), text))
    sentences = [Passage(_read_cues(text, group, is_webvtt)) for group in groups]

    def write() -> bytes:
        edits = [
            Edit(group[0].start, group[-1].end, _spell_cues(sentence, is_webvtt))
            for group, sentence in zip(groups, sentences, strict=True)
            if any(passage.is_changed for passage in _with_annotations(sentence))
        ]
        return (byte_order_mark + apply_edits(text, edits)).encode()

    passages = [passage for sentence in sentences for passage in _with_annotations(sentence)]
    omissions = [Omission(line, "text on a cue's line of times") for line in find_crowded_time_lines(text)]
    return ParsedDocument(passages, write, omissions)


def _group_by_sentence(cues: Iterable[Span], text: str) -> Iterator[list[Span]]:
    """Joins a cue that begins with a small letter to the one before it, unless that ends a sentence."""
    group: list[Span] = []
    for cue in cues:
        continues_sentence = (
            0 < len(group) < _MAX_CUES_PER_SENTENCE
            and re.sub(_TAG, "", text[cue.start : cue.end])[:1].islower()
            and not _ends_sentence(text[group[-1].start : group[-1].end])
        )
        if group and not continues_sentence:
            yield group
            group = []
        group.append(cue)
    if group:
        yield group


def _ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-200:]))


def _read_cues(text: str, cues: list[Span], is_webvtt: bool) -> Iterator[Part]:
    """Reads a group of cues. What stands between two of them is a break in their sentence, like a line break."""
    for index, cue in enumerate(cues):
        if index:
            yield Mark(MarkKind.WRAP, text[cues[index - 1].end : cue.start], "cue")
        parts = list(
            filter(None, with_tags(list(_read_lines(text[cue.start : cue.end], is_webvtt)), lone=MarkKind.POINT))
        )
        if len(cues) > 1 and _is_enclosed(parts):
            # Tags that style a whole cue must stay in it, and points keep their order.
            for part in parts:
                if isinstance(part, Mark) and part.kind in (MarkKind.OPEN, MarkKind.CLOSE):
                    part.kind = MarkKind.POINT
        yield from (_unescape(part, is_webvtt) if isinstance(part, str) else part for part in parts)


def _is_enclosed(parts: list[Part]) -> bool:
    """Tells whether all the text of a cue stands between tags."""
    depth = 0
    for part in parts:
        if isinstance(part, Mark):
            depth += (part.kind is MarkKind.OPEN) - (part.kind is MarkKind.CLOSE)
        elif depth <= 0 and part.strip():
            return False
    return True


def _read_lines(cue_text: str, is_webvtt: bool) -> Iterator[Part]:
    pieces = LINE_BREAK.split(cue_text)
    for index in range(0, len(pieces), 2):
        line = pieces[index]
        dash = _SPEAKER_DASH.match(line)
        if index:
            starts_sentence = dash or _VOICE.match(line) or _ends_sentence(pieces[index - 2])
            yield Mark(MarkKind.EDGE if starts_sentence else MarkKind.WRAP, pieces[index - 1], "line break")
        if dash:
            yield from _read_codes(dash[1])
            yield Mark(MarkKind.EDGE, dash[2])
        yield from _read_ruby(line[dash.end() :] if dash else line, is_webvtt)


def _read_ruby(line: str, is_webvtt: bool) -> Iterator[Part]:
    position = 0
    for ruby in _RUBY.finditer(line):
        start_tag, content, end_tag = ruby.groups()
        pieces = _ANNOTATION.split(content)
        annotations = [
            Mark(MarkKind.EDGE, piece) if index % 2 else _unescape(piece, is_webvtt)
            for index, piece in enumerate(re.split(f"({_TAG})", "".join(pieces[1::2]).replace("</rt><rt>", "")))
        ]
        yield from _read_codes(line[position : ruby.start()])
        yield Mark(MarkKind.OPEN, start_tag, "ruby")
        yield from _read_codes("".join(pieces[::2]))
        yield Mark(MarkKind.CLOSE, _RubyEnd(Passage(annotations), end_tag or "</ruby>"), "ruby")
        position = ruby.end()
    yield from _read_codes(line[position:])


def _read_codes(text: str) -> Iterator[Part]:
    for index, piece in enumerate(_CODE.split(text)):
        if index % 2:
            yield Mark(MarkKind.WRAP if piece == r"\N" else MarkKind.POINT, piece)
        else:
            yield piece


def _with_annotations(sentence: Passage) -> Iterator[Passage]:
    yield sentence
    for part in sentence.original:
        if isinstance(part, Mark) and isinstance(part.data, _RubyEnd):
            yield part.data.annotations


def _spell_cues(sentence: Passage, is_webvtt: bool) -> str:
    """Writes a group of cues. A short translation may leave a line empty, which is dropped lest it end its cue."""
    escape = partial(_escape, is_webvtt=is_webvtt)
    marks = (part for part in sentence.parts if isinstance(part, Mark))
    newline = next((mark.data for mark in marks if mark.key == "line break"), "\n")
    pieces: list[str] = []
    lines: list[str] = []
    line_parts: list[Part] = []
    for part in [*sentence.parts, Mark(MarkKind.WRAP, "", "cue")]:
        if isinstance(part, Mark) and isinstance(part.data, _RubyEnd):
            line_parts.append(Mark(part.kind, part.data.annotations.spell(escape) + part.data.end_tag))
        elif isinstance(part, str) or part.key not in ("line break", "cue"):
            line_parts.append(part)
        else:
            lines.append(Passage(line_parts).spell(escape))
            line_parts = []
            if part.key == "cue":
                pieces += [newline.join(filter(str.strip, lines)) or "…", part.data]
                lines = []
    return "".join(pieces)


def _unescape(text: str, is_webvtt: bool) -> str:
    return SpelledText(html.unescape(text), text) if is_webvtt else text


def _escape(text: str, is_webvtt: bool) -> str:
    """Keeps text from being read as markup. SubRip has no escapes, so there only a time line's arrow is changed."""
    return html.escape(text, quote=False) if is_webvtt else re.sub("(?<!-)-{2,}+>", "->", text)
