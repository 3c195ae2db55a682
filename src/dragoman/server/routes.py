"""The routes of LibreTranslate's API. Their docstrings are part of the OpenAPI description."""

from functools import partial
from typing import Any
from urllib.parse import quote

import prometheus_client
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from dragoman.core.corpus import Context, Unit
from dragoman.documents.files import READERS
from dragoman.formats.languages import Direction
from dragoman.server import schemas
from dragoman.server.documents import Document, describe_omissions, refusing_faults
from dragoman.server.downloads import as_attachment
from dragoman.server.errors import Refusal, too_large
from dragoman.server.keys import is_among
from dragoman.server.review import describe_document, describe_translation, review_document
from dragoman.server.routing import AUTO
from dragoman.server.service import Service

_MAX_DETECTIONS = 3

routes = APIRouter()


@routes.post("/translate", **schemas.describe_route(schemas.TranslateRequest, schemas.Translated))
async def translate(request: Request) -> Response:
    """Translate a text, or a list of them."""
    service = _service(request)
    body = await _read_authorized(request, schemas.TranslateRequest)
    texts = _checked_texts(body, service)
    alternatives = max(body.alternatives or 0, 0)
    if alternatives > service.limits.alternatives:
        raise too_large("alternatives", service.limits.alternatives)

    answer: dict[str, list[Any]] = {}
    if body.format == "html":
        documents = [Document("The HTML", ".html", text.encode(), "utf-8") for text in texts]
        pages, route = await service.translate_documents(documents, Direction(body.source, body.target))
        candidates = [[page.content.decode()] for page in pages]
        assessments = list(map(describe_document, pages))
    else:
        route = service.router.route(body.source, body.target, texts)
        nbest_lists, pieces = await service.translate(texts, route, 1 + alternatives, body.alignment, body.sentences)
        describe = partial(describe_translation, shows_matches=request.app.state.shows_matches)
        assessments = [describe(nbest[0]) for nbest in nbest_lists]
        candidates = [list(dict.fromkeys(translation.text for translation in nbest)) for nbest in nbest_lists]
        if body.alignment:
            answer["alignment"] = [nbest[0].alignment for nbest in nbest_lists]
        if body.sentences:
            answer["sentences"] = [
                [{"source": source, "translatedText": best.text, **describe(best)} for source, best in of_text]
                for of_text in pieces
            ]
    answer["translatedText"] = [ranked[0] for ranked in candidates]
    answer |= {name: [assessment[name] for assessment in assessments] for name in assessments[0]}
    if alternatives:
        answer["alternatives"] = [ranked[1:] for ranked in candidates]
    if route.confidence is not None:
        answer["detectedLanguage"] = [{"confidence": route.confidence, "language": route.source}] * len(texts)
    return JSONResponse(answer if isinstance(body.q, list) else {key: values[0] for key, values in answer.items()})


@routes.post("/detect", **schemas.describe_route(schemas.DetectRequest, list[schemas.Detected]))
async def detect(request: Request) -> Response:
    """Tell which of the server's languages a text is in, the likeliest first."""
    service = _service(request)
    body = await _read_authorized(request, schemas.DetectRequest)
    detections = service.router.detector.rank(_checked_texts(body, service))
    return JSONResponse([detection.model_dump() for detection in detections[:_MAX_DETECTIONS]])


@routes.post("/translate_file", **schemas.describe_route(schemas.FileRequest, schemas.TranslatedFile))
async def translate_file(request: Request) -> Response:
    """Translate a document. The answer says where to fetch it from."""
    service = _service(request)
    body, document = await _read_upload(request, schemas.FileRequest)
    (translated,), route = await service.translate_documents([document], Direction(body.source, body.target))
    stored_name = service.downloads.add(translated.content, document.name, route.target)
    return JSONResponse(
        {
            "translatedFileUrl": f"{request.base_url}download_file/{quote(stored_name)}",
            "translatedSegments": translated.segments,
            "omissions": describe_omissions(translated.omissions),
        }
    )


@routes.get("/download_file/{name}", response_class=Response, responses={404: {"model": schemas.Error}})
async def download_file(request: Request, name: str) -> Response:
    """Fetch a translated file, until it expires."""
    content = _service(request).downloads.read(name)
    return as_attachment(name, content)


@routes.get("/languages", response_model=list[schemas.Language])
async def languages(request: Request) -> Response:
    """List each language, with those that it can be translated into."""
    router = _service(request).router
    return JSONResponse([{**router.describe(code), "targets": router.targets(code)} for code in router.languages])


@routes.get("/frontend/settings")
async def settings(request: Request) -> dict[str, Any]:
    """Give the limits, formats and default languages that a page needs to know."""
    service = _service(request)
    has_keys = bool(request.app.state.keys)
    default_target = service.router.targets(service.router.languages[0])[0]
    return {
        "charLimit": service.limits.characters,
        "frontendTimeout": 300,
        "apiKeys": has_keys,
        "keyRequired": has_keys,
        "suggestions": request.app.state.learns,
        "filesTranslation": True,
        "supportedFilesFormat": list(READERS),
        "language": {
            "source": {"code": AUTO, "name": "Auto Detect"},
            "target": service.router.describe(default_target),
        },
    }


@routes.post("/suggest", **schemas.describe_route(schemas.SuggestRequest, schemas.Success))
async def suggest(request: Request) -> Response:
    """Learn a corrected translation, if the server was started with --learn."""
    if not request.app.state.learns:
        raise Refusal(403, "Suggestions are disabled on this server.")
    service = _service(request)
    body = await _read_authorized(request, schemas.SuggestRequest)
    if max(len(body.q), len(body.s)) > service.limits.characters:
        raise too_large("characters", service.limits.characters)
    route = service.router.route(body.source, body.target, [body.q])
    if route.translator is None:
        raise Refusal(400, "The text is in the target language already. Name its language in `source`.")
    await service.learn(route.translator, Unit(body.q, body.s, Context(body.context)))
    return JSONResponse({"success": True})


@routes.post("/review", **schemas.describe_route(schemas.ReviewRequest, schemas.Review))
async def review(request: Request) -> Response:
    """List the segments of a PO or XLIFF file, the worst first, or correct one of them. Nothing is kept or learnt."""
    service = _service(request)
    body, document = await _read_upload(request, schemas.ReviewRequest)
    direction = Direction(AUTO, service.router.parse_target(body.target))
    work = partial(review_document, document, direction, body.index, body.s)
    return JSONResponse(await service.work_on([document], partial(refusing_faults, document, work)))


@routes.get("/health")
async def health(request: Request) -> dict[str, str]:
    """Tell whether the server still translates."""
    if not _service(request).scheduler.is_alive:
        raise Refusal(503, "The server has stopped translating.")
    return {"status": "ok"}


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Give the server's metrics in Prometheus' text format."""
    content = prometheus_client.generate_latest(_service(request).metrics.registry)
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@routes.get("/spec")
async def spec(request: Request) -> dict[str, Any]:
    """Give the OpenAPI description, which is also at /openapi.json."""
    return request.app.openapi()


def _service(request: Request) -> Service:
    return request.app.state.service


async def _read_authorized(request: Request, schema: type[schemas.Body]) -> schemas.Body:
    """Read a request's parameters, and check its key if the server has any."""
    body = await schemas.read_body(request, schema)
    if keys := request.app.state.keys:
        if not body.api_key:
            raise Refusal(400, "This server needs an API key.", "api_key")
        if not is_among(body.api_key, keys):
            raise Refusal(403, "Invalid API key.", "api_key")
    return body


async def _read_upload(request: Request, schema: type[schemas.Upload]) -> tuple[schemas.Upload, Document]:
    try:
        body = await _read_authorized(request, schema)
        content = await body.file.read()
    finally:
        await request.close()
    return body, Document.from_upload(body.file.filename or "", content, body.encoding)


def _checked_texts(body: schemas.DetectRequest, service: Service) -> list[str]:
    texts = body.q if isinstance(body.q, list) else [body.q]
    service.require_within_limits(texts)
    return texts
