"""Texts in XML, whose tags a request sorts into those that part sentences, those that do not, and those to keep."""

from functools import cache

from dragoman.core.errors import DragomanError
from dragoman.documents.office.mixed import MixedXml, Role
from dragoman.documents.passages import ParsedDocument, SourceFile
from dragoman.formats.xml_spans import Span
from dragoman.server.deepl.schemas import TranslateText


def read_xml(options: TranslateText, source: SourceFile) -> ParsedDocument:
    """Read a text in XML. With outline detection, elements that have no text beside them are translated apart."""
    text = source.content.decode()
    roles = dict.fromkeys(options.non_splitting_tags, Role.INLINE)
    roles |= dict.fromkeys(options.splitting_tags, Role.BLOCK)
    roles |= dict.fromkeys(options.ignore_tags, Role.WORD)

    @cache
    def is_outline(parent: Span) -> bool:
        starts = [parent.content_start, *(child.end for child in parent.children)]
        ends = [*(child.start for child in parent.children), parent.content_end]
        between = (text[start:end].strip() for start, end in zip(starts, ends, strict=True))
        return all(not stretch or (stretch[0], stretch[-1]) == ("<", ">") for stretch in between)

    def role_of(element: Span, parent: Span) -> Role:
        return roles.get(element.name, Role.BLOCK if options.outline_detection and is_outline(parent) else Role.INLINE)

    try:
        document = MixedXml(text, role_of)
    except ValueError as error:
        raise DragomanError(f"{source.path} cannot be read, since {error}.") from None
    for passage in document.passages:
        passage.key = options.context
    return ParsedDocument(document.passages, lambda: document.spell().encode())
