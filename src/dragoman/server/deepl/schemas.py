"""The parameters of DeepL's requests. Those that are not named here, such as `formality`, are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from starlette.datastructures import UploadFile

from dragoman.server.schemas import KeyedRequest, Text, Words


def _split_at_commas(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


def _as_list(texts: Any) -> Any:
    return [texts] if isinstance(texts, str) else texts


_Names = Annotated[tuple[Text, ...], Field(max_length=1000, fail_fast=True), BeforeValidator(_split_at_commas)]
_GlossaryName = Annotated[Words, Field(max_length=1024)]


class Parameters(KeyedRequest):
    """Any request. Older clients send their key as a parameter."""

    api_key: Text | None = Field(default=None, validation_alias="auth_key")


class Directed(Parameters):
    """A request to translate."""

    source_lang: Text | None = None
    target_lang: Text
    glossary_id: Text | None = None
    glossary_ids: _Names = ()


class TranslateText(Directed):
    """A request to translate texts, which may be XML or HTML."""

    text: Annotated[list[Text], Field(min_length=1, fail_fast=True), BeforeValidator(_as_list)]
    context: Text | None = None
    tag_handling: Literal["xml", "html", ""] | None = None
    outline_detection: bool = True
    ignore_tags: _Names = ()
    splitting_tags: _Names = ()
    non_splitting_tags: _Names = ()


class TranslateDocument(Directed):
    """A request to translate a file."""

    file: UploadFile
    filename: Text | None = None
    output_format: Text | None = None


class DocumentHandle(Parameters):
    """A request about a file that was uploaded."""

    document_key: Text


class LanguageQuery(Parameters):
    """A request for languages, by `type` in version 2 and by `resource` in version 3."""

    type: Literal["source", "target"] = "source"
    resource: Text = "translate_text"


class LanguagePair(Parameters):
    """A request about one direction of a glossary."""

    source_lang: Text
    target_lang: Text


class Entries(LanguagePair):
    """The terms of one direction."""

    entries: Text
    entries_format: Literal["tsv", "csv"] = "tsv"


class BilingualGlossary(Entries):
    """A new glossary of version 2, which has one direction."""

    name: _GlossaryName


class GlossaryChange(Parameters):
    """A glossary's new name, or further terms for it."""

    name: _GlossaryName | None = None
    dictionaries: list[Entries] = Field(default=[], max_length=1000, fail_fast=True)


class MultilingualGlossary(GlossaryChange):
    """A new glossary of version 3."""

    name: _GlossaryName
    dictionaries: list[Entries] = Field(min_length=1, max_length=1000, fail_fast=True)
