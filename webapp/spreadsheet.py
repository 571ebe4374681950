"""CSV that a spreadsheet opens as it was meant."""

import csv
import re
from collections.abc import Iterable, Sequence

from django.http import HttpResponse
from django.utils.http import content_disposition_header

# What would be taken for a formula, a number, a truth value or a date such as "sept-2".
_NOT_PLAIN_TEXT = re.compile(
    r"[\W\d]|(true|false)\Z|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]?\d[-./\d]*\Z",
    re.IGNORECASE,
)


def as_text(text: str) -> str:
    return f"'{text}" if _NOT_PLAIN_TEXT.match(text) else text


def csv_response(file_name: str, rows: Iterable[Sequence[object]]) -> HttpResponse:
    """Strings stay text; other values are written for the spreadsheet to read."""
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, file_name) or "attachment"
    response.write("\ufeff")  # without it, Excel guesses another encoding
    csv.writer(response).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return response
