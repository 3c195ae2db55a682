"""Keeping links to headings alive. A heading's address comes from its words, so a translated one gets an anchor."""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import regex

from dragoman.documents.edits import Edit
from dragoman.documents.markdown.regions import Region
from dragoman.documents.markdown.syntax import ATTRIBUTE_LIST
from dragoman.documents.passages import MarkKind, Part

HEADING_ATTRIBUTES = re.compile(rf"(?:{ATTRIBUTE_LIST}|\{{/\* ?#[\w-]+ ?\*/\}}|<!-- ?#[\w-]+ ?-->)\Z")

_ID_ATTRIBUTE = re.compile(r"""[{\s:*-](?:#|id=["']?)[^\s{}]""")
_EXISTING_ANCHOR = re.compile(r"""\s(?:id|name)=["']?([^\s"'<>]+)|\{:? ?#([^\s{}]+)""")
_LOCAL_LINK = re.compile(r"""(?:\]\(<?|\]: *+<?|href=["']?|ref ")#([^\s"'()<>]+)""")
_HUGO = re.compile(r"\+\+\+\n|---(?=\n).*?(?:\{\{[<%]|\n(?:weight: *\d|linkTitle:))", re.DOTALL)
_NOT_IN_SLUG = regex.compile(r"[^\p{L}\p{M}\p{N}_ -]")


class Heading(NamedTuple):
    """A heading's text, and the attribute list that follows it."""

    region: Region
    attributes: str
    is_page_title: bool


def anchor_edits(headings: Sequence[Heading], text: str) -> Iterator[Edit]:
    """Gives each heading the addresses that its translation has taken from it.

    Other files may link to any heading, so each gets the addresses that GitHub and MkDocs gave it. Links in this file
    also get the very address that they use. A page's title needs none, since a browser stays at the top of the page.
    """
    automatic = [heading for heading in headings if not _ID_ATTRIBUTE.search(heading.attributes)]
    # Hugo drops HTML by default, and GitHub shows an attribute list as text.
    reads_attributes = len(automatic) < len(headings) or bool(_HUGO.match(text))
    old_titles = [_plain_text(heading.region.passages[0].original) for heading in automatic]
    new_titles = [_plain_text(heading.region.passages[0].parts) for heading in automatic]
    github_slugs = _numbered(map(_github_slug, old_titles), "-")
    mkdocs_slugs = _numbered(map(_mkdocs_slug, old_titles), "_")
    new_slugs = _numbered(map(_github_slug, new_titles), "-")
    taken = {html_id or attribute_id for html_id, attribute_id in _EXISTING_ANCHOR.findall(text)}
    linked_fragments = defaultdict(list)
    for fragment in dict.fromkeys(map(unquote, _LOCAL_LINK.findall(text))):
        linked_fragments[_loose_form(fragment)].append(fragment)
    all_slugs = {*github_slugs, *mkdocs_slugs}

    for heading, title, github_slug, mkdocs_slug, new_slug in zip(
        automatic, old_titles, github_slugs, mkdocs_slugs, new_slugs, strict=True
    ):
        if new_slug == github_slug:
            continue
        slugs = [github_slug, mkdocs_slug] if title.isascii() and not reads_attributes else [github_slug]
        linked = [
            fragment
            for fragment in linked_fragments[_loose_form(github_slug)]
            if fragment in (github_slug, mkdocs_slug) or fragment not in all_slugs
        ]
        candidates = linked if heading.is_page_title else slugs + linked
        anchors = [anchor for anchor in dict.fromkeys(candidates) if anchor and anchor not in taken]
        taken.update(anchors)
        attribute_list = ""
        if anchors and anchors[0] == github_slug and reads_attributes and not heading.attributes:
            attribute_list = f" {{#{anchors.pop(0)}}}"
        elements = "".join(f'<a id="{html.escape(anchor)}"></a>' for anchor in anchors)
        yield Edit(heading.region.end, heading.region.end, elements + attribute_list)


def _plain_text(parts: Iterable[Part]) -> str:
    """Returns the text that a heading shows, with its code and without its tags and images."""
    pieces = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(part)
        elif part.kind is MarkKind.WORD and part.key != "![":
            spelling = part.data.text
            pieces.append(spelling.strip("` ") if spelling.startswith("`") else re.sub(r"<[^<>:]*>", "", spelling))
    return "".join(pieces)


def _github_slug(title: str) -> str:
    return _NOT_IN_SLUG.sub("", title.lower()).replace(" ", "-")


def _mkdocs_slug(title: str) -> str:
    ascii_title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", ascii_title).strip().lower())


def _numbered(slugs: Iterable[str], separator: str) -> list[str]:
    """Tells repeated slugs apart by a number, from 1 for the second."""
    counts = Counter[str]()
    unique_slugs = []
    for slug in slugs:
        unique_slugs.append(f"{slug}{separator}{counts[slug]}" if counts[slug] else slug)
        counts[slug] += 1
    return unique_slugs


def _loose_form(slug: str) -> str:
    """Returns what the slugs of all site generators share: letters and digits, without accents or a leading number."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", slug.lower()))).lstrip("0123456789")
