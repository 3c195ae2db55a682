"""SubRip and WebVTT. Only the cues' text is replaced, so numbers, times, settings and notes stay as they are."""

import html
import re
from collections.abc import Iterator
from itertools import pairwise

import regex

from dragoman.core.errors import DragomanError
from dragoman.documents.messages import with_tags
from dragoman.documents.passages import Draft, Kind, Mark, Part, Passage, Source, Written
from dragoman.documents.texts import decode

_TIME = r"-?(?:\d+:)?\d+:\d+(?:[,.:]\d+)?"
_TIMING = re.compile(rf"^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}[^\r\n]*", re.MULTILINE)
_END_OF_CUE = re.compile(r"\r?\n[ \t]*(?:\r?\n|\Z)|\r?\n[ \t]*\d+[ \t]*\r?\n\Z|\r?\n\Z")
_SPEAKER = re.compile(r"(?:<[^<>]*>|\{\\[^{}]*\})*+(?:[-–—]\s?|>>)|<v[ .]")
_DASH = re.compile(r"^((?:<[^<>]*>|\{\\[^{}]*\})*+)([-–—] ?|>> ?)")
_CODE = re.compile(r"(\{\\[^{}]*\}|<\d[\d:.]*>)")
_ENDS_A_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}…♪\])][\s\p{Quotation_Mark}]*(?:<[^<>]*>\s*)*$")
_MARKUP = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_MOST_CUES_A_SENTENCE = 4


def read_subtitles(source: Source) -> Draft:
    mark, text = decode(source)
    newline = "\r" if "\r" in text and "\n" not in text else "\n"  # WebVTT allows a lone return
    text = text.replace(newline, "\n")
    is_webvtt, timings = text.startswith("WEBVTT"), list(_TIMING.finditer(text))
    if not timings and text.strip() and not is_webvtt:
        raise DragomanError(
            f"{source.path} has no line of times, such as 00:00:01,000 --> 00:00:02,500. Is it subtitles?"
        )
    spans = [
        _find_cue(text, one.end(), following.start() if following else len(text))
        for one, following in pairwise([*timings, None])
        if one
    ]
    groups = list(_group([span for span in spans if span[0] < span[1]], text))
    passages = [Passage(_read_cues(text, group, is_webvtt)) for group in groups]

    def write() -> bytes:
        pieces, done = [], 0
        for group, passage in zip(groups, passages, strict=True):
            if passage.is_changed:
                pieces += [text[done : group[0][0]], _spell(passage, is_webvtt)]
                done = group[-1][1]
        return "".join([mark, *pieces, text[done:]]).replace("\n", newline).encode()

    return Draft(passages, write)


def _find_cue(text: str, start: int, limit: int) -> tuple[int, int]:
    """The text after a line of times."""
    end = found.start() if (found := _END_OF_CUE.search(text, start, limit)) else limit
    return end - len(text[start:end].lstrip("\r\n")), end


def _group(spans: list[tuple[int, int]], text: str) -> Iterator[list[tuple[int, int]]]:
    """The cues that one sentence runs through."""
    group: list[tuple[int, int]] = []
    for span in spans:
        goes_on = _MARKUP.sub("", text[slice(*span)])[:1].islower() and 0 < len(group) < _MOST_CUES_A_SENTENCE
        if group and not (goes_on and not _ENDS_A_SENTENCE.search(text[slice(*group[-1])][-200:])):
            yield group
            group = []
        group.append(span)
    yield from filter(None, [group])


def _read_cues(text: str, spans: list[tuple[int, int]], is_webvtt: bool) -> Iterator[Part]:
    """What stands between two cues is a break in their sentence, like that between two lines."""
    for number, (start, end) in enumerate(spans):
        parts: list[Part] = [Mark(Kind.WRAP, text[spans[number - 1][1] : start], "cue")] if number else []
        pieces = re.split(r"(\r?\n)", text[start:end])
        for at in range(0, len(pieces), 2):
            if at:
                is_apart = _SPEAKER.match(pieces[at]) or _ENDS_A_SENTENCE.search(pieces[at - 2][-200:])
                parts.append(Mark(Kind.EDGE if is_apart else Kind.WRAP, pieces[at - 1], "line"))
            dash = _DASH.match(pieces[at])
            parts += [dash[1], Mark(Kind.EDGE, dash[2])] if dash else []
            coded = _CODE.split(pieces[at][dash.end() if dash else 0 :])
            parts += (Mark(Kind.POINT, own) if place % 2 else own for place, own in enumerate(coded))
        for part in with_tags(parts, lone=Kind.POINT):
            if isinstance(part, Mark) and len(spans) > 1 and part.kind in (Kind.OPEN, Kind.CLOSE):
                part.kind = Kind.POINT  # which keep their order, and so their cue
            yield Written(html.unescape(part), part) if is_webvtt and isinstance(part, str) else part


def _spell(passage: Passage, is_webvtt: bool) -> str:
    """A short translation may leave a line empty, which would end its cue."""
    escape = (lambda text: html.escape(text, quote=False)) if is_webvtt else (lambda text: text.replace("-->", "->"))
    cues, lines, line = list[str](), list[str](), list[Part]()
    newline = next((part.data for part in passage.parts if isinstance(part, Mark) and part.key == "line"), "\n")
    for part in [*passage.parts, Mark(Kind.WRAP, "", "cue")]:
        if not isinstance(part, Mark) or part.key not in ("line", "cue"):
            line.append(part)
            continue
        lines.append(Passage(line).spell(escape))
        line.clear()
        if part.key == "cue":
            cues += [newline.join(filter(str.strip, lines)) or "…", part.data]
            lines.clear()
    return "".join(cues)
