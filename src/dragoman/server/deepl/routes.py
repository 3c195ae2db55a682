"""The routes of DeepL's API for texts, documents, languages and usage. DeepL's own description documents them."""

from asyncio import to_thread
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from dragoman.core.corpus import Context
from dragoman.core.translator import Query, Translator
from dragoman.formats.languages import Direction, base_language, english_name
from dragoman.server.deepl import schemas
from dragoman.server.deepl.access import read_owned
from dragoman.server.deepl.markup import read_xml
from dragoman.server.deepl.state import State, state_of
from dragoman.server.documents import Adaptation, Document
from dragoman.server.downloads import as_attachment
from dragoman.server.errors import Refusal
from dragoman.server.routing import AUTO, Route

_NO_LIMIT = 10**12  # as DeepL reports it
# DeepL's clients refuse these languages as targets unless a variant is named.
_VARIANTS = {"en": ["en-GB", "en-US"], "pt": ["pt-BR", "pt-PT"]}

routes = APIRouter(include_in_schema=False)


@routes.api_route("/v2/translate", methods=["GET", "POST"])
async def translate(request: Request) -> Response:
    """Translate texts, as plain text, XML or HTML."""
    body, owner = await read_owned(request, schemas.TranslateText)
    state = state_of(request)
    state.service.require_within_limits(body.text)
    translate_texts = _translate_markup if body.tag_handling else _translate_plain
    texts, route = await translate_texts(state, body, state.adaptation(body, owner))
    state.count_usage(owner, sum(map(len, body.text)))
    language = base_language(route.source).upper()
    translations = [
        {"detected_source_language": language, "text": text, "billed_characters": len(source)}
        for source, text in zip(body.text, texts, strict=True)
    ]
    return JSONResponse({"translations": translations})


@routes.post("/v2/document")
async def upload_document(request: Request) -> Response:
    """Begin to translate a file."""
    try:
        body, owner = await read_owned(request, schemas.TranslateDocument)
        document = Document.from_upload(body.filename or body.file.filename or "", await body.file.read(), None)
    finally:
        await request.close()
    if body.output_format and body.output_format.lower() != document.suffix[1:]:
        raise Refusal(400, "A document keeps its format. Leave out `output_format`.")
    state = state_of(request)
    adapt = state.adaptation(body, owner)

    async def work() -> tuple[str, int]:
        (translated,), route = await state.service.translate_documents([document], _direction(body), adapt)
        parts = (part for passage in translated.passages for part in passage.original)
        characters = sum(len(part) for part in parts if isinstance(part, str))
        state.count_usage(owner, characters)
        return state.service.downloads.add(translated.content, document.name, route.target), characters

    upload = await state.uploads.start(owner, work())
    return JSONResponse({"document_id": upload.id, "document_key": upload.key})


@routes.api_route("/v2/document/{document_id}", methods=["GET", "POST"])
async def document_status(request: Request, document_id: str) -> Response:
    """Tell whether a file is translated."""
    body, owner = await read_owned(request, schemas.DocumentHandle)
    upload = state_of(request).uploads.find(owner, document_id, body.document_key)
    status: dict[str, Any] = {"status": "translating"}
    if upload.refusal:
        status = {"status": "error", "error_message": upload.refusal[1]}
    elif upload.stored_name:
        status = {"status": "done", "billed_characters": upload.characters}
    return JSONResponse({"document_id": upload.id} | status)


@routes.api_route("/v2/document/{document_id}/result", methods=["GET", "POST"])
async def download_document(request: Request, document_id: str) -> Response:
    """Give a translated file, once."""
    body, owner = await read_owned(request, schemas.DocumentHandle)
    uploads = state_of(request).uploads
    name, content = uploads.take(uploads.find(owner, document_id, body.document_key))
    return as_attachment(name, content)


@routes.api_route("/v2/usage", methods=["GET", "POST"])
async def usage(request: Request) -> Response:
    """Give the characters that the key has had translated since the server started."""
    _, owner = await read_owned(request, schemas.Parameters)
    return JSONResponse({"character_count": state_of(request).count_usage(owner), "character_limit": _NO_LIMIT})


@routes.api_route("/v2/languages", methods=["GET", "POST"])
async def languages_by_type(request: Request) -> Response:
    """List the languages that are read, or those that are written."""
    body, _ = await read_owned(request, schemas.LanguageQuery)
    sources, targets = _name_languages(state_of(request).service.router.pairs)
    if body.type == "source":
        return JSONResponse([{"language": code.upper(), "name": name} for code, name in sources.items()])
    return JSONResponse(
        [{"language": code.upper(), "name": name, "supports_formality": False} for code, name in targets.items()]
    )


@routes.get("/v3/languages")
async def languages_by_resource(request: Request) -> Response:
    """List the languages of translating or of glossaries. DeepL's other services have none."""
    body, _ = await read_owned(request, schemas.LanguageQuery)
    state = state_of(request)
    pairs_by_resource = dict.fromkeys(["translate_text", "translate_document"], state.service.router.pairs)
    pairs_by_resource["glossary"] = [(direction.source, direction.target) for direction in state.glossary_directions]
    sources, targets = _name_languages(pairs_by_resource.get(body.resource, []))
    return JSONResponse(
        [
            {
                "lang": code,
                "name": name,
                "usable_as_source": code in sources,
                "usable_as_target": code in targets,
                "status": "stable",
                "features": {},
            }
            for code, name in (sources | targets).items()
        ]
    )


async def _translate_plain(
    state: State, body: schemas.TranslateText, adapt: Adaptation | None
) -> tuple[list[str], Route]:
    route = state.service.router.route(body.source_lang or AUTO, body.target_lang, body.text)
    route = await to_thread(adapt, route) if adapt else route
    stored = {}
    if body.context and route.translator:
        stored = await to_thread(_recall_in_context, route.translator, body.text, body.context)
    others = [text for text in body.text if text not in stored]
    nbest_lists, _ = await state.service.translate(others, route, 1, details=False)
    translations = stored | {text: nbest[0].text for text, nbest in zip(others, nbest_lists, strict=True)}
    return [translations[text] for text in body.text], route


async def _translate_markup(
    state: State, body: schemas.TranslateText, adapt: Adaptation | None
) -> tuple[list[str], Route]:
    reader = partial(read_xml, body) if body.tag_handling == "xml" else None
    documents = [Document("The text", f".{body.tag_handling}", text.encode(), "utf-8", reader) for text in body.text]
    translated, route = await state.service.translate_documents(documents, _direction(body), adapt)
    return [document.content.decode() for document in translated], route


def _recall_in_context(translator: Translator, texts: Sequence[str], key: str) -> dict[str, str]:
    """Return the translations that the memory holds under this key, such as a message's `msgctxt`."""
    recall = translator.open_memory()
    found = {text: recall(Query(text, Context(key))) for text in texts} if recall else {}
    return {text: stored.translation.text for text, stored in found.items() if stored and stored.fits_context}


def _direction(body: schemas.Directed) -> Direction:
    return Direction(body.source_lang or AUTO, body.target_lang)


def _name_languages(pairs: Sequence[tuple[str, str]]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the name of each source language and of each target, by DeepL's codes."""
    sources = {base_language(source): english_name(source) for source, _ in pairs}
    targets = {code: english_name(code) for _, target in pairs for code in [target, *_VARIANTS.get(target, [])]}
    return sources, targets
