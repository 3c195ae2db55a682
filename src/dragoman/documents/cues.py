"""Finding the spoken text in a SubRip or WebVTT file.

Parsers for these formats drop what they cannot read, and write the rest anew. Here each line is classified instead:
whatever is not a time, an identifier, a header or a note is text. So the text of a damaged cue is still found.
"""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

LINE_BREAK = re.compile(r"(\r{0,2}\n|\r)")

_LINE = re.compile(rf"([^\r\n]*+)(?:{LINE_BREAK.pattern}|\Z)")
_TIME = r"-?\d{1,9}[:.]\d{1,3}[:.,;]\d"
_ARROW = r"(?:[-–—]{1,3} ?(?:>|&gt;)|→)"
# An arrow with a time on either side of it, or two times with anything but words between them.
_TIME_LINE = re.compile(
    rf"\W{{0,9}}(?:\d{{1,9}} +)?(?:\d\w{{0,8}}: ?\d[\w:.,; ]{{0,20}}{_ARROW}|\S{{0,20}} *+{_ARROW} *+{_TIME}"
    rf"|{_TIME}[\d:.,;]{{0,9}}+\W{{1,9}}{_TIME}[\d:.,;]{{0,9}}+(?!\s*+[^\W\d]+(?:\W*$|\s)))"
)
_GARBLED_TIME_LINE = re.compile(rf".{{0,40}}(?:{_ARROW}|\w:\w{{1,3}}:\w)")
# A setting holds a colon, so a word of letters alone is text that has lost its line break.
_WORD = re.compile(r"(?<!\S)[^\W\d]{2,}+[.,!?]*+(?!\S)")
_NUMBER = re.compile(r"\ufeff?\s*+\d++\s*+")
_NOT_A_CUE = re.compile(r"\ufeff?(?:WEBVTT|NOTE)(?:[ \t]|$)|(?:STYLE|REGION)\s*+$")
_METADATA = re.compile(r'\S*#xywh=|\[?\{\s*+"')


class Span(NamedTuple):
    """The characters of consecutive lines of text, without the last line break."""

    start: int
    end: int


def has_time_line(text: str) -> bool:
    """Tells whether any line gives the times of a cue."""
    return any(_TIME_LINE.match(line[1]) for line in _LINE.finditer(text))


def find_crowded_time_lines(text: str) -> Iterator[int]:
    """Yields the number of each line that holds words after its times. Players do not show those."""
    for number, line in enumerate(_LINE.finditer(text), 1):
        if (times := _TIME_LINE.match(line[1])) and _WORD.search(line[1], times.end()):
            yield number


def find_cue_texts(text: str, is_webvtt: bool) -> Iterator[Span]:
    """Yields each run of text lines. A cue with a blank line inside it has several."""
    span: Span | None = None
    for line, is_text in _classify_lines(text, is_webvtt):
        if is_text:
            span = Span(span.start if span else line.start(), line.end(1))
        elif span:
            # WebVTT also carries thumbnails and JSON for scripts.
            if not (is_webvtt and _METADATA.match(text, *span)):
                yield span
            span = None


def _classify_lines(text: str, is_webvtt: bool) -> Iterator[tuple[re.Match[str], bool]]:
    """Yields each line, and whether it is text. The last line is always an empty one."""
    starts_block = True
    in_note = False
    awaits_text = False
    follows_number = False
    for line, next_line in pairwise(chain(_LINE.finditer(text), [None])):
        assert line
        content = line[1]
        if not content.strip():
            # In WebVTT only an empty line ends a block, but careless files leave spaces on the line between two cues.
            starts_block = not awaits_text or (is_webvtt and not content)
            in_note = in_note and bool(content)
            yield line, False
            continue
        is_time_line = bool(_TIME_LINE.match(content) or (follows_number and _GARBLED_TIME_LINE.match(content)))
        precedes_time_line = bool(next_line and _TIME_LINE.match(next_line[1]))
        is_number = bool(_NUMBER.fullmatch(content))
        is_identifier = (starts_block and (is_number or precedes_time_line)) or (is_number and precedes_time_line)
        in_note = not is_time_line and (in_note or (is_webvtt and starts_block and bool(_NOT_A_CUE.match(content))))
        yield line, not (is_time_line or is_identifier or in_note)
        follows_number = is_number and is_identifier
        awaits_text = is_time_line
        starts_block = False
