"""The bodies of requests and answers. Their docstrings and fields are the OpenAPI description."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from dragoman.server.errors import ErrorCode, Refusal

_MOST_FIELDS = 2000


def _without_surrogates(text: str) -> str:
    text.encode()
    return text


Text = Annotated[str, AfterValidator(_without_surrogates)]
Texts = Annotated[Text, Field(min_length=1)] | Annotated[list[Text], Field(min_length=1)]


class Asking(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    api_key: Text | None = Field(None, description="Needed if the server has keys, and otherwise ignored.")


class ToDetect(Asking):
    q: Texts


class Between(Asking):
    source: Text = Field(description="A code from /languages, or auto.", examples=["auto"])
    target: Text


class ToTranslate(Between, ToDetect):
    format: Literal["text", "html", ""] | None = "text"
    alternatives: int | None = Field(0, description="How many further translations to give. There may be fewer.")
    alignment: bool = Field(False, description="Also give the linked words, as they stand between spaces, from 0.")


class Upload(Between):
    file: Annotated[UploadFile, WithJsonSchema({"type": "string", "format": "binary"})]
    encoding: Text | None = Field(None, description="The file's encoding, if it is not UTF-8 and declares none.")


class Detected(BaseModel):
    language: str
    confidence: float


class Translated(BaseModel):
    """Each value is a list of its kind if `q` was a list."""

    translatedText: str | list[str]  # noqa: N815
    detectedLanguage: Detected | list[Detected] | None = None  # noqa: N815
    alternatives: list[str] | list[list[str]] | None = None
    alignment: list[tuple[int, int]] | list[list[tuple[int, int]]] | None = None


class TranslatedFile(BaseModel):
    translatedFileUrl: str  # noqa: N815
    translatedSegments: int = Field(description="0 means that there was nothing to translate.")  # noqa: N815
    omissions: list[str] = Field(description="What was left untranslated because of a fault or a limit.")


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


class Error(BaseModel):
    error: str
    code: ErrorCode | None = Field(None, description="The parameter to correct, for some errors.")


Body = TypeVar("Body", bound=Asking)


async def read_body(request: Request, kind: type[Body]) -> Body:
    """From a JSON object; or else from the query and the form together, where a repeated `q` makes a list."""
    try:
        if request.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
            return kind.model_validate(json.loads(await request.body()))
        form = await request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=len(await request.body()))
        given = [*request.query_params.multi_items(), *form.multi_items()]
        texts = [value.replace("\r\n", "\n") for name, value in given if name == "q" and isinstance(value, str)]
        return kind.model_validate(dict(given[::-1]) | {"q": texts[0] if len(texts) == 1 else texts})
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise Refusal(
            400, f"Invalid request: {problem['loc'][0] if problem['loc'] else 'body'}: {problem['msg']}."
        ) from None
    except (ValueError, LookupError, RecursionError, HTTPException):
        raise Refusal(400, "Invalid request: the body is not what its Content-Type says.") from None


def describe(kind: type[Asking], answer: Any) -> dict[str, Any]:
    """For a route's decorator. The routes read their own bodies, since each may come in several forms."""
    forms = ["multipart/form-data"] if kind is Upload else ["application/json", "application/x-www-form-urlencoded"]
    content = {form: {"schema": kind.model_json_schema()} for form in forms}
    refusals = {status: {"model": Error} for status in (400, 403, 408, 413, 429)}
    extra = {"requestBody": {"required": True, "content": content}}
    return {"response_model": answer, "responses": refusals, "openapi_extra": extra}
