"""How the bodies of requests are read."""

from contextlib import suppress
from typing import IO, Any, cast

from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser, JSONParser
from rest_framework.request import Request

from runyard.spec import documents


class ShallowJsonParser(JSONParser):
    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        with suppress(RecursionError):
            data = super().parse(stream, media_type, parser_context)
            if not _is_deeper(data, documents.MAX_DEPTH):
                return data
        raise ParseError(f"The JSON may be nested at most {documents.MAX_DEPTH} levels deep.")


class DocumentParser(BaseParser):
    """YAML or JSON as it is, whatever its label. The CSRF check parses a body before the view can read it."""

    media_type = "*/*"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> dict[str, bytes]:
        return {"document": stream.read(documents.MAX_DOCUMENT_BYTES + 1)}


def document_in(request: Request) -> bytes:
    return cast(dict[str, bytes], request.data).get("document", b"")


def _is_deeper(data: Any, levels: int) -> bool:
    if not isinstance(data, dict | list):
        return False
    inner = data.values() if isinstance(data, dict) else data
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)
