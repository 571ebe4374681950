"""How the bodies of requests are read."""

from typing import IO, Any, cast

from rest_framework.parsers import BaseParser
from rest_framework.request import Request

from runyard.spec import documents


class DocumentParser(BaseParser):
    """YAML or JSON as it is, whatever its label. The CSRF check parses a body before the view can read it."""

    media_type = "*/*"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> dict[str, bytes]:
        return {"document": stream.read(documents.MAX_DOCUMENT_BYTES + 1)}


def document_in(request: Request) -> bytes:
    return cast(dict[str, bytes], request.data).get("document", b"")
