"""The ASGI application: the routes, the page, and the middleware around them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, closing
from importlib.resources import files
from pathlib import Path, PurePath

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from platformdirs import user_data_path
from starlette.exceptions import HTTPException
from starlette.routing import Route

from dragoman.core.translator import Translator
from dragoman.core.version import __version__
from dragoman.server.deepl.glossary_routes import glossary_routes
from dragoman.server.deepl.routes import routes as deepl_routes
from dragoman.server.deepl.state import State
from dragoman.server.errors import message_field
from dragoman.server.guard import Guard, silenced_parsers
from dragoman.server.limits import Limits
from dragoman.server.origins import OriginPolicy
from dragoman.server.routes import routes
from dragoman.server.service import Service

_SECONDS_BETWEEN_SWEEPS = 10
_PAGE_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(
    translators: Sequence[Translator],
    limits: Limits,
    keys: Collection[str] = (),
    policy: OriginPolicy | None = None,
    *,
    learns: bool = False,
    shows_matches: bool = False,
    glossary_store: Path | None = None,
) -> FastAPI:
    """Return the application. With `keys`, translating needs one of them. By default no other web page may call it."""
    policy = policy or OriginPolicy()
    app = FastAPI(
        title="dragoman",
        version=__version__,
        lifespan=_lifespan,
        # FastAPI's pages of documentation load scripts from elsewhere, and its traces could carry text there.
        docs_url=None,
        redoc_url=None,
        telemetry={"exclude": lambda _: True},
    )
    service = Service(translators, limits)
    app.state.service = service
    app.state.keys = [key.encode() for key in keys]
    app.state.learns = learns
    app.state.shows_matches = learns or shows_matches
    glossary_store = glossary_store or user_data_path("dragoman") / "glossaries.sqlite"
    app.state.deepl = State(service, glossary_store, has_keys=bool(keys))
    for router in (routes, deepl_routes, glossary_routes):
        app.include_router(router)
    _add_page(app)
    app.add_exception_handler(HTTPException, _as_json_error)  # type: ignore[arg-type]
    app.add_middleware(Guard, limits=limits, policy=policy, metrics=service.metrics)
    if policy.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=policy.origins,
            allow_methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Content-Disposition", "Retry-After"],
        )
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service = app.state.service
    sweeping = asyncio.create_task(_sweep_downloads(service))
    with silenced_parsers(), closing(service):
        yield
    sweeping.cancel()


async def _sweep_downloads(service: Service) -> None:
    while True:
        await asyncio.sleep(min(_SECONDS_BETWEEN_SWEEPS, service.limits.stored_seconds))
        service.downloads.sweep()


def _add_page(app: FastAPI) -> None:
    for file in (files(__package__) / "page").iterdir():
        if media_type := _PAGE_MEDIA_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/{file.name}"
            response = Response(file.read_bytes(), media_type=media_type)  # itself an ASGI application
            app.router.routes.append(Route(path, response, methods=["GET"], include_in_schema=False))


async def _as_json_error(request: Request, error: HTTPException) -> Response:
    return JSONResponse({message_field(request.scope["path"]): error.detail}, error.status_code, error.headers)
