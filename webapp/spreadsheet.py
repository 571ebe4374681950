"""CSV that a spreadsheet opens as it was meant."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from django.http import HttpResponse
from django.utils.http import content_disposition_header

CSV_TYPE = "text/csv; charset=utf-8"
# What would be taken for a formula, a number, a truth value or a date such as "sept-2".
_NOT_PLAIN_TEXT = re.compile(
    r"[\W\d]|(true|false)\Z|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]?\d[-./\d]*\Z",
    re.IGNORECASE,
)


def as_text(text: str) -> str:
    return f"'{text}" if _NOT_PLAIN_TEXT.match(text) else text


def csv_blocks(tables: Iterable[Iterable[Sequence[object]]]) -> Iterator[bytes]:
    """One file from several runs of rows. Strings stay text; other values are for the spreadsheet to read."""
    yield "\ufeff".encode()  # without it, Excel guesses another encoding
    cell_text = lru_cache(maxsize=16)(as_text)
    for rows in tables:
        block = io.StringIO()
        csv.writer(block).writerows(
            [cell_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
        yield block.getvalue().encode()


def csv_response(file_name: str, rows: Iterable[Sequence[object]]) -> HttpResponse:
    response = HttpResponse(csv_blocks([rows]), content_type=CSV_TYPE)
    response["Content-Disposition"] = content_disposition_header(True, file_name) or "attachment"
    return response
