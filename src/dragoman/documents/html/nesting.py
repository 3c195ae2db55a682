"""Which elements are open at each point of a page, given the end tags that HTML lets an author leave out.

The rules are those of the HTML standard's tree construction (https://html.spec.whatwg.org/multipage/parsing.html).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar

State = TypeVar("State")

HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
CLOSES_PARAGRAPH = {
    *("address", "article", "aside", "blockquote", "center", "dd", "details", "dialog", "dir", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup", "hr", "li", "listing", "main", "menu"),
    *("nav", "ol", "p", "plaintext", "pre", "search", "section", "summary", "table", "ul", "xmp", *HEADINGS),
}
TABLE_PARTS = {"caption", "col", "colgroup", "tbody", "td", "tfoot", "th", "thead", "tr"}
FORMATTING = {"a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"}
FORMATTING_BARRIERS = {"applet", "caption", "marquee", "object", "td", "template", "th"}
"""A formatting element that is left unclosed is carried neither into nor out of one of these."""

_FOREIGN = {"math", "svg"}
_HTML_IN_FOREIGN = {"annotation-xml", "desc", "foreignobject", "mi", "mn", "mo", "ms", "mtext", "title"}
_ENDS_FOREIGN = {
    *("blockquote", "body", "br", "center", "dd", "div", "dl", "dt", "embed", "head", "hr", "img", "li", "listing"),
    *("menu", "meta", "ol", "p", "pre", "ruby", "span", "sub", "sup", "table", "ul", "var", *HEADINGS),
    *(FORMATTING - {"a", "font"}),
}
_IN_HEAD = {"base", "basefont", "link", "meta", "noframes", "noscript", "script", "style", "template", "title"}
_SCOPE = {"html", "table", *FORMATTING_BARRIERS, *_HTML_IN_FOREIGN}
_SPECIAL = (
    {"body", "button", "head", "iframe", "noscript", "select", "textarea"} | CLOSES_PARAGRAPH | TABLE_PARTS | _SCOPE
)
# A group is looked up like an element's name, and the space keeps the two apart.
_GROUPS = {
    "any scope": _SCOPE,
    "button scope": _SCOPE | {"button"},
    "list scope": _SCOPE | {"ol", "ul"},
    "table scope": {"html", "table", "template"},
    "item scope": _SPECIAL - {"address", "div", "p"},
    "special element": _SPECIAL,
    "any heading": HEADINGS,
    "any definition": {"dd", "dt"},
    "any cell": {"td", "th", "caption"},
    "table section": {"tbody", "tfoot", "thead"},
    "any foreign": _FOREIGN,
    "html again": _HTML_IN_FOREIGN,
}


class OpenElements(Generic[State]):
    """The stack of open elements, each with a state of the caller's. Every step takes amortised constant time."""

    def __init__(self, root: State, on_close: Callable[[State], None]) -> None:
        self._names = [""]
        self._states = [root]
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        self._on_close = on_close

    @property
    def current(self) -> State:
        """This is the state of the innermost open element."""
        return self._states[-1]

    @property
    def is_in_foreign_content(self) -> bool:
        """This is true inside SVG or MathML, where a tag may close itself."""
        return self._depth_of("any foreign") > self._depth_of("html again")

    def push(self, name: str, state: State) -> None:
        """Open an element."""
        for key in _keys_of(name):
            self._depths[key].append(len(self._names))
        self._names.append(name)
        self._states.append(state)

    def close_from(self, depth: int) -> None:
        """Close the element at `depth` and all within it. The outermost element has depth 1, and 0 closes nothing."""
        while depth and len(self._names) > depth:
            for key in _keys_of(self._names.pop()):
                self._depths[key].pop()
            self._on_close(self._states.pop())

    def states_from(self, depth: int) -> list[State]:
        """Return the states of the element at `depth` and of those within it."""
        return self._states[depth:]

    def close_implied_by(self, name: str) -> None:
        """Close the elements whose end a start tag implies."""
        while name in _ENDS_FOREIGN and self.is_in_foreign_content:
            self.close_from(self._depth_of("any foreign"))
        if self.is_in_foreign_content:
            return
        if name not in _IN_HEAD:
            self._close_current({"head"})
        if name == "li":
            self.close_from(self._find("li", "item scope"))
        elif name in ("dd", "dt"):
            self.close_from(self._find("any definition", "item scope"))
        elif name in ("a", "button", "nobr"):
            self.close_from(self._find(name, "any scope"))
        elif name in ("input", "select", "textarea"):
            self.close_from(self._find("select", "any scope"))
        elif name in ("option", "optgroup"):
            self._close_current({"option"})
            self._close_current({name})
        elif name in ("rb", "rp", "rt", "rtc"):
            self._close_current({"rb", "rp", "rt"})
            self._close_current({"rtc"} if name in ("rb", "rtc") else ())
        elif name in TABLE_PARTS:
            self._close_table_parts(name)
        if name in CLOSES_PARAGRAPH:
            self.close_from(self._find("p", "button scope"))
        if name in HEADINGS:
            self._close_current(HEADINGS)

    def depth_ended_by(self, name: str) -> int:
        """Return the depth of the element that an end tag ends, or 0 if browsers ignore the tag."""
        if name in ("body", "html"):
            return 0
        if name in HEADINGS:
            return self._find("any heading", "any scope")
        if name == "template" or name in _FOREIGN:
            return self._depth_of(name)
        if name == "table" or name in TABLE_PARTS:
            return self._find(name, "table scope")
        if name in _SPECIAL or name in FORMATTING:
            return self._find(name, {"p": "button scope", "li": "list scope"}.get(name, "any scope"))
        return self._find(name, "special element")

    def _close_table_parts(self, name: str) -> None:
        """Close all that lies within the parent of a part of a table. In a fragment, the parent may be missing."""
        self.close_from(self._find("any cell", "table scope"))
        parents = ["table"]
        if name in ("td", "th"):
            parents += ["table section", "tr"]
        elif name == "tr":
            parents.append("table section")
            self.close_from(self._find("tr", "table scope"))
        elif name == "col":
            parents.append("colgroup")
        if parent_depth := max(self._find(parent, "table scope") for parent in parents):
            self.close_from(parent_depth + 1)

    def _close_current(self, names: Iterable[str]) -> None:
        if self._names[-1] in names:
            self.close_from(len(self._names) - 1)

    def _find(self, key: str, scope: str) -> int:
        """Return the depth of the innermost `key`, or 0 if there is none or an element of `scope` hides it."""
        depth = self._depth_of(key)
        return depth if depth >= self._depth_of(scope) else 0

    def _depth_of(self, key: str) -> int:
        depths = self._depths.get(key)
        return depths[-1] if depths else 0


@lru_cache(1024)
def _keys_of(name: str) -> tuple[str, ...]:
    return name, *(group for group, members in _GROUPS.items() if name in members)
