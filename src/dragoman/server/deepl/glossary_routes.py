"""The routes for glossaries. Version 2 gives each one direction, and version 3 any number that can be edited."""

from asyncio import to_thread
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from dragoman.formats.languages import Direction
from dragoman.server.deepl import schemas
from dragoman.server.deepl.access import read_owned
from dragoman.server.deepl.glossaries import GlossaryInfo, Terms, format_entries, parse_entries
from dragoman.server.deepl.state import State, state_of
from dragoman.server.errors import Refusal

glossary_routes = APIRouter(include_in_schema=False)


@glossary_routes.get("/v2/glossary-language-pairs")
async def language_pairs(request: Request) -> Response:
    """List the directions that a glossary may have."""
    await read_owned(request, schemas.Parameters)
    return JSONResponse({"supported_languages": list(map(_describe_pair, state_of(request).glossary_directions))})


@glossary_routes.post("/v2/glossaries")
async def create_bilingual(request: Request) -> Response:
    """Store a glossary of one direction."""
    body, owner = await read_owned(request, schemas.BilingualGlossary)
    state = state_of(request)
    info = await to_thread(lambda: state.glossaries.add(owner, body.name, _parse(state, [body])))
    return JSONResponse(_describe_bilingual(info), 201)


@glossary_routes.post("/v3/glossaries")
async def create_multilingual(request: Request) -> Response:
    """Store a glossary of any number of directions."""
    body, owner = await read_owned(request, schemas.MultilingualGlossary)
    state = state_of(request)
    info = await to_thread(lambda: state.glossaries.add(owner, body.name, _parse(state, body.dictionaries)))
    return JSONResponse(_describe_multilingual(info), 201)


@glossary_routes.get("/v2/glossaries")
async def list_bilingual(request: Request) -> Response:
    """List the key's glossaries that have one direction."""
    _, owner = await read_owned(request, schemas.Parameters)
    infos = await to_thread(state_of(request).glossaries.list_all, owner)
    return JSONResponse({"glossaries": [_describe_bilingual(info) for info in infos if len(info.counts) == 1]})


@glossary_routes.get("/v3/glossaries")
async def list_multilingual(request: Request) -> Response:
    """List the key's glossaries."""
    _, owner = await read_owned(request, schemas.Parameters)
    infos = await to_thread(state_of(request).glossaries.list_all, owner)
    return JSONResponse({"glossaries": list(map(_describe_multilingual, infos))})


@glossary_routes.get("/v2/glossaries/{glossary_id}")
async def get_bilingual(request: Request, glossary_id: str) -> Response:
    """Describe a glossary of one direction."""
    _, owner = await read_owned(request, schemas.Parameters)
    return JSONResponse(_describe_bilingual(await to_thread(state_of(request).glossaries.find, owner, glossary_id)))


@glossary_routes.get("/v3/glossaries/{glossary_id}")
async def get_multilingual(request: Request, glossary_id: str) -> Response:
    """Describe a glossary."""
    _, owner = await read_owned(request, schemas.Parameters)
    return JSONResponse(_describe_multilingual(await to_thread(state_of(request).glossaries.find, owner, glossary_id)))


@glossary_routes.delete("/v2/glossaries/{glossary_id}")
@glossary_routes.delete("/v3/glossaries/{glossary_id}")
async def delete(request: Request, glossary_id: str) -> Response:
    """Delete a glossary."""
    _, owner = await read_owned(request, schemas.Parameters)
    await to_thread(state_of(request).glossaries.delete, owner, glossary_id)
    return Response(status_code=204)


@glossary_routes.get("/v2/glossaries/{glossary_id}/entries")
async def get_bilingual_entries(request: Request, glossary_id: str) -> Response:
    """Give the terms of a glossary of one direction, as TSV."""
    _, owner = await read_owned(request, schemas.Parameters)
    dictionaries = await to_thread(state_of(request).glossaries.read, owner, glossary_id)
    entries = format_entries(dictionaries[_sole_direction(list(dictionaries))])
    return Response(entries, media_type="text/tab-separated-values")


@glossary_routes.get("/v3/glossaries/{glossary_id}/entries")
async def get_multilingual_entries(request: Request, glossary_id: str) -> Response:
    """Give the terms of one of a glossary's directions."""
    body, owner = await read_owned(request, schemas.LanguagePair)
    state = state_of(request)
    dictionaries = await to_thread(state.glossaries.read, owner, glossary_id)
    direction = _held_direction(state, body, dictionaries)
    entries = {"entries": format_entries(dictionaries[direction]), "entries_format": "tsv"}
    return JSONResponse({"dictionaries": [_describe_pair(direction) | entries]})


@glossary_routes.patch("/v3/glossaries/{glossary_id}")
async def change(request: Request, glossary_id: str) -> Response:
    """Rename a glossary, or add terms to it."""
    body, owner = await read_owned(request, schemas.GlossaryChange)
    state = state_of(request)

    def edit() -> GlossaryInfo:
        additions = _parse(state, body.dictionaries)
        with state.glossaries.editing(owner, glossary_id) as (info, dictionaries):
            info.name = body.name or info.name
            for direction, terms in additions.items():
                dictionaries.setdefault(direction, {}).update(terms)
        return info

    return JSONResponse(_describe_multilingual(await to_thread(edit)))


@glossary_routes.put("/v3/glossaries/{glossary_id}/dictionaries")
async def replace_dictionary(request: Request, glossary_id: str) -> Response:
    """Replace the terms of one direction, or give the glossary that direction."""
    body, owner = await read_owned(request, schemas.Entries)
    state = state_of(request)

    def edit() -> dict[str, Any]:
        ((direction, terms),) = _parse(state, [body]).items()
        with state.glossaries.editing(owner, glossary_id) as (_, dictionaries):
            dictionaries[direction] = terms
        return _describe_pair(direction) | {"entry_count": len(terms)}

    return JSONResponse(await to_thread(edit))


@glossary_routes.delete("/v3/glossaries/{glossary_id}/dictionaries")
async def delete_dictionary(request: Request, glossary_id: str) -> Response:
    """Delete the terms of one direction."""
    body, owner = await read_owned(request, schemas.LanguagePair)
    state = state_of(request)

    def edit() -> None:
        with state.glossaries.editing(owner, glossary_id) as (_, dictionaries):
            del dictionaries[_held_direction(state, body, dictionaries)]

    await to_thread(edit)
    return Response(status_code=204)


def _parse(state: State, dictionaries: Sequence[schemas.Entries]) -> dict[Direction, Terms]:
    parsed = {
        state.glossary_direction(entries.source_lang, entries.target_lang): parse_entries(
            entries.entries, entries.entries_format
        )
        for entries in dictionaries
    }
    if len(parsed) < len(dictionaries):
        raise Refusal(400, "Two dictionaries have the same languages. Join them.")
    return parsed


def _held_direction(state: State, pair: schemas.LanguagePair, dictionaries: dict[Direction, Terms]) -> Direction:
    direction = state.glossary_direction(pair.source_lang, pair.target_lang)
    if direction not in dictionaries:
        raise Refusal(404, f"The glossary has no terms for {direction.source} to {direction.target}.")
    return direction


def _sole_direction(directions: Sequence[Direction]) -> Direction:
    if len(directions) != 1:
        raise Refusal(400, f"The glossary has {len(directions)} directions. Use /v3/glossaries.")
    return directions[0]


def _describe_pair(direction: Direction) -> dict[str, Any]:
    return {"source_lang": direction.source, "target_lang": direction.target}


def _describe_multilingual(info: GlossaryInfo) -> dict[str, Any]:
    dictionaries = [_describe_pair(direction) | {"entry_count": count} for direction, count in info.counts.items()]
    return {"glossary_id": info.id, "name": info.name, "creation_time": info.created, "dictionaries": dictionaries}


def _describe_bilingual(info: GlossaryInfo) -> dict[str, Any]:
    _sole_direction(list(info.counts))
    description = _describe_multilingual(info)
    (dictionary,) = description.pop("dictionaries")
    return description | dictionary | {"ready": True}
