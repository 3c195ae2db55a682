"""Front matter in YAML, TOML or JSON. Only the values that readers see, such as the title, are translated."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import yaml

from dragoman.documents.markdown.regions import Region, value_region
from dragoman.documents.passages import Omission

MAX_FRONT_MATTER_LENGTH = 2**16

_PROSE_KEYS = {
    *("title", "subtitle", "linktitle", "shorttitle", "sidebarlabel", "paginationlabel", "tagline"),
    *("description", "summary", "excerpt", "abstract", "caption", "alt"),
}
# Between two rules, prose is not front matter. So the first line that is no comment must look like data.
_YAML = re.compile(
    r"""---[ \t]*\n(?P<body>(?=(?:[ \t]*+(?:#.*)?\n)*+(?:[ \t]*+[\w"'$][^:\n]*:|[{%<]|---))"""
    r"(?s:.*?))^(?:---|\.\.\.)[ \t]*$",
    re.MULTILINE,
)
_TOML = re.compile(r"\+\+\+[ \t]*\n(?P<body>.*?)^\+\+\+[ \t]*$", re.MULTILINE | re.DOTALL)
_JSON = re.compile(r'(?P<body>\{\s*+"[^"\n]*"\s*:(?:.*\}[ \t]*$(?=\n\n|\n?\Z)|(?s:.*?)^\}[ \t]*$))', re.MULTILINE)
_TOML_STRING = re.compile(
    r'''(?:(?<![\w-])([\w-]++) *+= *+)?("""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*')|#[^\n]*''',
    re.DOTALL,
)
_PLAIN_YAML_SCALAR = re.compile(r"[^\W\d_][^:#,\[\]{}\n\t]*(?<! )")


class FrontMatter(NamedTuple):
    """Where the front matter ends, which is 0 if there is none, and what it holds."""

    end: int
    regions: list[Region]
    omissions: list[Omission]


def read_front_matter(text: str) -> FrontMatter:
    """Finds the prose in the front matter of a document whose lines end in a line feed."""
    match = _YAML.match(text) or _TOML.match(text) or _JSON.match(text)
    if not match:
        return FrontMatter(0, [], [])
    if len(match["body"]) > MAX_FRONT_MATTER_LENGTH:
        reason = f"front matter of more than {MAX_FRONT_MATTER_LENGTH:,} characters"
        return FrontMatter(match.end(), [], [Omission(1, reason)])
    find_regions = _toml_regions if match.re is _TOML else _yaml_regions
    body = match["body"].replace("\t", " ") if match.re is _JSON else match["body"]
    try:
        return FrontMatter(match.end(), list(find_regions(body, match.start("body"))), [])
    except (yaml.YAMLError, ValueError):
        return FrontMatter(match.end(), [], [Omission(1, "front matter that cannot be parsed")])


def _yaml_regions(body: str, offset: int) -> Iterator[Region]:
    """Reads YAML, or JSON as a subset of it. The scanner gives positions, and never expands an alias."""
    tokens = [token for token in yaml.scan(body, yaml.SafeLoader) if not isinstance(token, yaml.AnchorToken)]
    for key, colon, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if not (isinstance(key, yaml.ScalarToken) and isinstance(colon, yaml.ValueToken) and _is_prose_key(key.value)):
            continue
        if isinstance(value, yaml.ScalarToken) and not (value.plain and _is_yaml_keyword(value.value)):
            start = value.start_mark.index
            end = start + len(body[start : value.end_mark.index].rstrip())
            string = value.value.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON escapes come in halves.
            yield value_region(offset + start, offset + end, string, partial(_quote_yaml, was_plain=value.plain))


def _toml_regions(body: str, offset: int) -> Iterator[Region]:
    for match in _TOML_STRING.finditer(body):
        if match[1] and _is_prose_key(match[1]):
            value = tomllib.loads(f"value = {match[2]}")["value"]
            yield value_region(offset + match.start(2), offset + match.end(2), value, _quote)


def _is_prose_key(key: str) -> bool:
    return re.sub("[_-]", "", key).lower() in _PROSE_KEYS


def _is_yaml_keyword(scalar: str) -> bool:
    """Tells whether YAML reads a plain scalar as something other than a string, as it does `no` and `null`."""
    return yaml.resolver.Resolver().resolve(yaml.ScalarNode, scalar, (True, False)) != "tag:yaml.org,2002:str"


def _quote_yaml(value: str, was_plain: bool) -> str:
    is_safe = _PLAIN_YAML_SCALAR.fullmatch(value) and value.isprintable() and not _is_yaml_keyword(value)
    return value if was_plain and is_safe else _quote(value)


def _quote(value: str) -> str:
    """Writes a JSON string, which is also a string of YAML and of TOML."""
    return json.dumps(value, ensure_ascii=False)
