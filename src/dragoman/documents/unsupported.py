"""Structured formats that have no reader. Read as prose, their keys and markup would be translated too."""

from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import format_of, open_bytes

ARCHIVE_SUFFIXES = (".docx", ".xlsx", ".pptx", ".odt", ".epub")
DOCUMENT_SUFFIXES = (
    *(".po", ".pot", ".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".html", ".htm", ".md", ".markdown"),
    *(".srt", ".vtt", ".json", ".arb", ".xml", ".strings", ".stringsdict", ".xcstrings", ".ts"),
    *(".yml", ".yaml", ".properties", ".resx", ".resw", ".ftl"),
    *ARCHIVE_SUFFIXES,
)
"""Those of the formats that have a reader. Plain text is told from them without importing any."""

# No suffix here is also a usual language code, since corpora have names such as test.pl and test.cs.
_SUFFIXES = {
    "an XML file": ".dita .ditamap .svg .xhtml .xaml .storyboard .xib .plist .ui",
    "a Windows resource script": ".rc",
    "a configuration file": ".toml .ini .cfg .conf .desktop",
    "a variant of JSON": ".jsonl .ndjson .json5 .jsonc .ipynb",
    "a table": ".csv .tsv .xls .ods",
    "a slide deck other than PPTX": ".ppt .odp",
    "a word processor's file other than DOCX and ODT": ".doc .docm .rtf .pages",
    "a PDF file": ".pdf",
    "an e-book other than EPUB": ".mobi",
    "a layout file": ".idml .mif",
    "a translation memory or a term base": ".tmx .tbx",
    "a compiled catalogue": ".gmo .qm",
    "a file of subtitles other than SRT and WebVTT": ".ass .ssa .sbv .ttml .dfxp",
    "a file in a markup language other than HTML and Markdown": ".rst .adoc .asciidoc .tex .mdx .qmd .rmd",
    "source code": ".py .js .mjs .jsx .tsx .vue .php .java .css",
    "an archive": ".zip .tar .sdlppx .mqxlz",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    b"<?xml": "an XML file",
    b"<!doctype html": "an HTML page without its suffix",
    b"%pdf-": "a PDF file",
    b"{\\rtf": "an RTF file",
    b"pk\x03\x04": "an archive or an office document",
    b"\xde\x12\x04\x95": "a compiled catalogue",
}


def is_document(path: Path) -> bool:
    """Tell a document or a folder from plain text, and refuse a file that is neither."""
    if path.is_dir() or path.suffix.lower() in DOCUMENT_SUFFIXES:
        return True
    refuse_structured(path)
    return False


def refuse_structured(path: Path) -> None:
    """Refuse a file that is about to be read as prose, if its suffix or its first bytes show a structured format."""
    kind = _KINDS.get(format_of(path)) or _kind_by_content(path)
    if format_of(path) in DOCUMENT_SUFFIXES:
        kind = "a compressed document"
    if kind:
        raise DragomanError(
            f"{path} is {kind}, which dragoman cannot translate without damaging it. "
            f"The formats are: {' '.join(DOCUMENT_SUFFIXES)} .txt. If it is only lines of text, add --plain."
        )


def _kind_by_content(path: Path) -> str | None:
    if not path.is_file():  # a pipe can be read only once
        return None
    with open_bytes(path) as stream:
        opening = stream.read(64).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return next((kind for signature, kind in _SIGNATURES.items() if opening.startswith(signature)), None)
