"""The routes."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, closing
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

import dragoman
from dragoman.core.translator import Translator
from dragoman.documents.files import READERS
from dragoman.formats.languages import Direction
from dragoman.server import schemas
from dragoman.server.documents import Document, describe_omissions
from dragoman.server.errors import Refusal, too_large
from dragoman.server.guard import Guard, silenced_parsers
from dragoman.server.routing import AUTO
from dragoman.server.service import Service
from dragoman.server.settings import Limits
from dragoman.server.uploads import content_disposition

_SECONDS_A_SWEEP = 10
_PAGE = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    **{
        script.name: (script.name, "text/javascript")
        for script in (files(__package__) / "page").iterdir()
        if script.name.endswith(".js")
    },
}
_SAFETY = {"Content-Security-Policy": "default-src 'self'; img-src data:", "X-Content-Type-Options": "nosniff"}

routes = APIRouter()


def make_app(translators: Sequence[Translator], limits: Limits, keys: Collection[str] = ()) -> FastAPI:
    service = Service(translators, limits)

    async def sweep() -> None:
        while True:
            await asyncio.sleep(min(_SECONDS_A_SWEEP, limits.stored_seconds))
            service.downloads.sweep()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(sweep())
        with silenced_parsers(), closing(service):
            yield
        sweeping.cancel()

    # FastAPI's pages of documentation load scripts from elsewhere, and its traces could carry text there.
    unused: dict[str, Any] = {"docs_url": None, "redoc_url": None, "telemetry": {"exclude": lambda _: True}}
    app = FastAPI(title="dragoman", version=dragoman.__version__, lifespan=lifespan, **unused)
    app.state.service, app.state.keys = service, [key.encode() for key in keys]
    app.include_router(routes)
    for path, (name, kind) in _PAGE.items():
        app.add_route(f"/{path}", _Asset(name, kind).serve, include_in_schema=False)
    app.add_exception_handler(HTTPException, _as_error)  # type: ignore[arg-type]
    app.add_middleware(Guard, most_bytes=limits.body_bytes, metrics=service.metrics)
    app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
    return app


@routes.post("/translate", **schemas.describe(schemas.ToTranslate, schemas.Translated))
async def translate(request: Request) -> Response:
    """Translate a text, or a list of them."""
    service, asked = await _admit(request, schemas.ToTranslate)
    texts, target = _texts_of(asked, service.limits), service.router.language(asked.target)
    if (wanted := max(asked.alternatives or 0, 0)) > service.limits.alternatives:
        raise too_large("alternatives", service.limits.alternatives)
    answer: dict[str, list[Any]]
    if asked.format == "html":
        pages, source, confidence = await service.translate_documents(
            [Document("The HTML", ".html", text.encode(), "utf-8") for text in texts], Direction(asked.source, target)
        )
        answer = {"translatedText": [page.content.decode() for page in pages], "alternatives": [[] for _ in pages]}
    else:
        source, confidence = service.router.choose_source(asked.source, target, texts)
        found = await service.translate(texts, Direction(source, target), 1 + wanted, asked.alignment)
        others = [list(dict.fromkeys(one.text for one in own))[1:] for own in found]
        answer = {"translatedText": [own[0].text for own in found], "alternatives": others}
        answer |= {"alignment": [own[0].alignment for own in found]} if asked.alignment else {}
    if not wanted:
        del answer["alternatives"]
    if confidence is not None:
        answer["detectedLanguage"] = [{"confidence": confidence, "language": source}] * len(texts)
    return JSONResponse(answer if isinstance(asked.q, list) else {name: own[0] for name, own in answer.items()})


@routes.post("/detect", **schemas.describe(schemas.ToDetect, list[schemas.Detected]))
async def detect(request: Request) -> Response:
    """Which of the server's languages a text is in, the likeliest first."""
    service, asked = await _admit(request, schemas.ToDetect)
    found = service.router.detect(_texts_of(asked, service.limits))[:3]
    return JSONResponse([{"confidence": confidence, "language": language} for language, confidence in found])


@routes.post("/translate_file", **schemas.describe(schemas.Upload, schemas.TranslatedFile))
async def translate_file(request: Request) -> Response:
    """Translate a document. The answer says where to fetch it from."""
    try:
        service, asked = await _admit(request, schemas.Upload)
        name, content = asked.file.filename or "", await asked.file.read()
    finally:
        await request.close()
    document = Document.from_upload(name, content, asked.encoding)
    target = service.router.language(asked.target)
    (translated,), *_ = await service.translate_documents([document], Direction(asked.source, target))
    stored = quote(service.downloads.add(translated.content, document.name, target))
    return JSONResponse(
        {
            "translatedFileUrl": f"{request.base_url}download_file/{stored}",
            "translatedSegments": translated.segments,
            "omissions": describe_omissions(translated.omissions),
        }
    )


@routes.get("/download_file/{name}", response_class=Response, responses={404: {"model": schemas.Error}})
async def download_file(request: Request, name: str) -> Response:
    """A translated file, until it expires."""
    content = _service(request).downloads.read(name)
    headers = {"Content-Disposition": content_disposition(name), "Cache-Control": "no-store"}
    return Response(content, headers=headers | _SAFETY, media_type="application/octet-stream")


@routes.get("/languages", response_model=list[schemas.Language])
async def languages(request: Request) -> Response:
    """Each language, with those that it can be translated into."""
    router = _service(request).router
    return JSONResponse([{**router.describe(own), "targets": router.targets(own)} for own in router.languages])


@routes.get("/frontend/settings")
async def settings(request: Request) -> dict[str, Any]:
    """What a page needs to know."""
    service, has_keys = _service(request), bool(request.app.state.keys)
    target = service.router.describe(service.router.targets(service.router.languages[0])[0])
    return {
        "charLimit": service.limits.characters,
        "frontendTimeout": 300,
        "apiKeys": has_keys,
        "keyRequired": has_keys,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": list(READERS),
        "language": {"source": {"code": AUTO, "name": "Auto Detect"}, "target": target},
    }


@routes.post("/suggest", status_code=403, response_model=schemas.Error)
async def suggest() -> Response:
    """Always refused, as the server keeps no text."""
    raise Refusal(403, "Suggestions are disabled on this server.")


@routes.get("/health")
async def health(request: Request) -> dict[str, str]:
    if not _service(request).scheduler.is_alive:
        raise Refusal(503, "The server has stopped translating.")
    return {"status": "ok"}


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """In Prometheus' text format."""
    content = prometheus_client.generate_latest(_service(request).metrics.registry)
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@routes.get("/spec")
async def spec(request: Request) -> dict[str, Any]:
    """This description, which is also at /openapi.json."""
    return request.app.openapi()


class _Asset:
    def __init__(self, name: str, kind: str) -> None:
        self._content, self._kind = (files(__package__) / "page" / name).read_bytes(), kind

    async def serve(self, _: Request) -> Response:
        return Response(self._content, headers=_SAFETY, media_type=self._kind)


def _service(request: Request) -> Service:
    return request.app.state.service


async def _admit(request: Request, kind: type[schemas.Body]) -> tuple[Service, schemas.Body]:
    asked = await schemas.read_body(request, kind)
    if keys := request.app.state.keys:
        if not asked.api_key:
            raise Refusal(400, "This server needs an API key.", "api_key")
        if not sum(hmac.compare_digest(asked.api_key.encode(), key) for key in keys):
            raise Refusal(403, "Invalid API key.", "api_key")
    return _service(request), asked


def _texts_of(asked: schemas.ToDetect, limits: Limits) -> list[str]:
    texts = asked.q if isinstance(asked.q, list) else [asked.q]
    if len(texts) > limits.texts:
        raise too_large("texts", limits.texts)
    if sum(map(len, texts)) > limits.characters:
        raise too_large("characters", limits.characters)
    return texts


async def _as_error(_: Request, error: HTTPException) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)
