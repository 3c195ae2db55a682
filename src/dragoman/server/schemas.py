"""The bodies of requests and answers. Their docstrings and fields are the OpenAPI description."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from dragoman.server.charsets import is_charset
from dragoman.server.errors import ErrorCode, Refusal

_MAX_FORM_FIELDS = 2000


def _reject_surrogates(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("half of a character, such as \\ud83d alone, is not text") from None
    return text


Origin = Literal["memory", "machine"]
Text = Annotated[str, AfterValidator(_reject_surrogates)]
Words = Annotated[str, Field(pattern=r"[^\s\x1c-\x1f]"), AfterValidator(_reject_surrogates)]
# Without fail_fast, a list of millions of numbers would make as many errors.
Texts = Annotated[Text, Field(min_length=1)] | Annotated[list[Text], Field(min_length=1, fail_fast=True)]


class KeyedRequest(BaseModel):
    """A request that needs a key if the server has any."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    api_key: Text | None = Field(default=None, description="Needed if the server has keys, and otherwise ignored.")


class DetectRequest(KeyedRequest):
    """A request about a text, or about a list of texts."""

    q: Texts


class DirectedRequest(KeyedRequest):
    """A request that names two languages."""

    source: Text = Field(description="A code from /languages, or auto.", examples=["auto"])
    target: Text


class TranslateRequest(DirectedRequest, DetectRequest):
    """A request to translate a text, or a list of texts."""

    format: Literal["text", "html", ""] | None = "text"
    alternatives: int | None = Field(
        default=0, description="How many further translations to give. There may be fewer."
    )
    alignment: bool = Field(
        default=False, description="Also give the linked words, as they stand between spaces, from 0."
    )
    sentences: bool = Field(default=False, description="Also give each sentence with its own confidence and match.")


class SuggestRequest(DirectedRequest):
    """A correction to learn."""

    q: Words = Field(description="The source text.")
    s: Words = Field(description="Its right translation.")
    context: Text | None = Field(default=None, max_length=1000, description="The message's msgctxt or key.")


class FileRequest(DirectedRequest):
    """A request to translate a document."""

    file: Annotated[UploadFile, WithJsonSchema({"type": "string", "format": "binary"})]
    encoding: Text | None = Field(
        default=None, description="The file's encoding, if it is not UTF-8 and declares none."
    )


class ReviewRequest(FileRequest):
    """A request for the segments of a PO or XLIFF file, or to correct one of them."""

    index: int | None = Field(default=None, description="The segment to correct.")
    s: Text | None = Field(default=None, description="Its right translation.")


class Detected(BaseModel):
    """A language that a text may be in, with a confidence from 0 to 100."""

    language: str
    confidence: float


class NearMatch(BaseModel):
    """The nearest stored pair. Its words are given only under --show-matches or --learn."""

    similarity: int
    source: str | None = None
    target: str | None = None


class AssessedSentence(BaseModel):
    """One sentence of a text."""

    source: str
    translatedText: str  # noqa: N815
    confidence: float | None
    origin: Origin
    match: NearMatch | None
    warnings: list[str]


class ReviewedSegment(BaseModel):
    """A segment of a bilingual file, with its inline codes spelt as in `<1>bold</1>` and `{x1}`."""

    index: int
    line: int
    context: str | None
    source: str
    target: str
    finished: bool
    confidence: int | None
    note: str
    faults: list[str]


class Review(BaseModel):
    """The segments of a file, the worst first. After a correction, only that segment."""

    segments: list[ReviewedSegment]
    file: str | None = Field(default=None, description="The corrected file, in Base64.")


class Success(BaseModel):
    """The acknowledgement of a correction, which is on the disk by then."""

    success: bool


class Translated(BaseModel):
    """A translation. Each value is a list of its kind if `q` was a list."""

    translatedText: str | list[str]  # noqa: N815
    detectedLanguage: Detected | list[Detected] | None = None  # noqa: N815
    alternatives: list[str] | list[list[str]] | None = None
    alignment: list[tuple[int, int]] | list[list[tuple[int, int]]] | None = None
    confidence: float | list[float | None] | None = Field(description="The expected chrF, from 0 to 100.")
    origin: Origin | list[Origin]
    match: NearMatch | list[NearMatch | None] | None
    warnings: list[str] | list[list[str]]
    sentences: list[AssessedSentence] | list[list[AssessedSentence]] | None = None


class TranslatedFile(BaseModel):
    """The address of a translated document, and how much of it was translated."""

    translatedFileUrl: str  # noqa: N815
    translatedSegments: int = Field(description="0 means that there was nothing to translate.")  # noqa: N815
    omissions: list[str] = Field(description="What was left untranslated because of a fault or a limit.")


class Language(BaseModel):
    """A language, with those that it can be translated into."""

    code: str
    name: str
    targets: list[str]


class Error(BaseModel):
    """The reason why a request was refused."""

    error: str
    code: ErrorCode | None = Field(default=None, description="The parameter to correct, for some errors.")


Body = TypeVar("Body", bound=KeyedRequest)
Upload = TypeVar("Upload", bound=FileRequest)


async def read_body(request: Request, schema: type[Body], repeated: str = "q") -> Body:
    """Read a request's parameters from a JSON object, or else from the query and the form together.

    A form may give the parameter `repeated` several times, which makes a list. Of any other, the first value counts.
    """
    try:
        media_type, options = parse_options_header(request.headers.get("content-type"))
        if media_type.lower().endswith((b"/json", b"+json")) and (request.method == "POST" or await request.body()):
            return schema.model_validate(json.loads(await request.body()))
        charset = options.get(b"charset", b"utf-8").decode("latin-1")
        if media_type.lower().startswith(b"multipart/") and not is_charset(charset):
            raise Refusal(400, "Invalid request: the charset of the form is unknown. Send it as UTF-8.")
        return schema.model_validate(await _read_form(request, repeated))
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        parameter = problem["loc"][0] if problem["loc"] else "body"
        raise Refusal(400, f"Invalid request: {parameter}: {problem['msg']}.") from None
    except (ValueError, LookupError, RecursionError, HTTPException):
        raise Refusal(400, "Invalid request: the body is not what its Content-Type says.") from None


async def _read_form(request: Request, repeated: str) -> dict[str, Any]:
    body = await request.body()
    form = await request.form(max_files=1, max_fields=_MAX_FORM_FIELDS, max_part_size=len(body))
    fields = [*request.query_params.multi_items(), *form.multi_items()]
    texts = [value.replace("\r\n", "\n") for name, value in fields if name == repeated and isinstance(value, str)]
    values = {
        name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in reversed(fields)
    }
    return values | {repeated: texts[0] if len(texts) == 1 else texts}


def describe_route(schema: type[KeyedRequest], response_model: Any) -> dict[str, Any]:
    """Return the OpenAPI arguments for a route that reads its own body, which may come in several forms."""
    if issubclass(schema, FileRequest):
        media_types = ["multipart/form-data"]
    else:
        media_types = ["application/json", "application/x-www-form-urlencoded"]
    content = {media_type: {"schema": schema.model_json_schema()} for media_type in media_types}
    return {
        "response_model": response_model,
        "responses": {status: {"model": Error} for status in (400, 403, 408, 413, 429)},
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }
