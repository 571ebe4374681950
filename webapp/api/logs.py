"""A job's log, as text and as lines."""

import re
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.models import Job, Replica
from jobs.telemetry import log_lines, logs
from jobs.telemetry.log_lines import Filter, Lines, Place
from runyard.errors import SpecError
from webapp.api.base import ApiView, FiniteField
from webapp.api.downloads import streamed
from webapp.lookups import visible_job

PLAIN_TEXT = "text/plain; charset=utf-8"
_PLACES = ("start", "end", "around", "time")


class WhoseQuery(serializers.Serializer[Any]):
    replica = serializers.IntegerField(min_value=0, max_value=2**31, default=0)
    attempt = serializers.IntegerField(
        min_value=1, max_value=2**31, default=None, help_text="Default: the newest."
    )
    rank = serializers.IntegerField(min_value=0, default=None)


class LogQuery(WhoseQuery):
    cursor = serializers.CharField(default=None, help_text="0, or the Runyard-Cursor of the page before.")


def _line_id(help_text: str) -> serializers.RegexField:
    messages = {"invalid": "Give a line's id, as in 1024-0."}
    return serializers.RegexField(
        r"^[0-9]{1,12}-[0-9]{1,6}$", default=None, help_text=help_text, error_messages=messages
    )


class LinesQuery(WhoseQuery):
    search = serializers.CharField(default="", allow_blank=True, trim_whitespace=False, max_length=1000)
    limit = serializers.IntegerField(min_value=1, max_value=5000, default=500)
    start = _line_id("From this line on: 0-0, or an answer's `later`.")
    end = _line_id("The lines before this one: an answer's `earlier`.")
    around = _line_id("The lines on both sides of this one.")
    time = FiniteField(default=None, help_text="The lines on both sides of this Unix time.")


class Logs(ApiView):
    @extend_schema(operation_id="get_logs", parameters=[LogQuery], responses={(200, "text/plain"): str})
    def get(self, request: Request, job_id: int) -> HttpResponseBase:
        """The log as a terminal would show it. With `cursor`: a page of its settled lines."""
        job = visible_job(self.user, job_id)
        query = self.query(LogQuery)
        cursor, follows = query["cursor"], query["attempt"] is None
        # A cursor names its attempt from the second on.
        parts = re.fullmatch(r"(?:([0-9]{1,6})\.)?([0-9]{1,12})", cursor or "0")
        if parts and follows and cursor not in (None, "0"):
            query["attempt"] = int(parts[1] or 1)
        if (replica := _replica(job, query)) is None:
            return _page("", "0", complete=job.has_ended)
        if cursor is None:
            return streamed(
                (text.encode() for text in logs.whole_text(replica.spool, query["rank"])), PLAIN_TEXT
            )
        if not parts or not logs.is_cursor(replica.spool, int(parts[2])):
            raise SpecError({"cursor": "Give 0, or the Runyard-Cursor header of an earlier page."})
        number = replica.attempt.number
        has_later = job.attempts.filter(number__gt=number).exists()  # asked first: then this log is whole
        page = logs.read_page(replica.spool, int(parts[2]))
        text = logs.plain_text(page.settled, query["rank"])
        if follows and has_later and page.at_end:
            return _page(text, f"{number + 1}.0", complete=False)
        following = f"{number}.{page.cursor}" if follows and number > 1 else str(page.cursor)
        return _page(text, following, complete=(job.has_ended or has_later) and page.at_end)


class LogLines(ApiView):
    @extend_schema(operation_id="get_log_lines", parameters=[LinesQuery], responses=dict[str, Any])
    def get(self, request: Request, job_id: int) -> Response:
        """`{lines, earlier, later, focus}`: by default the last lines. Texts keep their colours."""
        job, query = visible_job(self.user, job_id), self.query(LinesQuery)
        given = [key for key in _PLACES if query[key] is not None]
        if len(given) > 1:
            raise SpecError({given[1]: f"Give only one of {', '.join(_PLACES)}."})
        if (replica := _replica(job, query)) is None:
            return Response({"lines": [], "earlier": None, "later": None, "focus": None})
        log, wanted, limit = replica.spool.log, Filter(query["search"], query["rank"]), query["limit"]
        if not given:
            place = log_lines.end_of(log)
        elif given == ["time"]:
            place = log_lines.at_time(log, query["time"])
        else:
            place = Place(*map(int, query[given[0]].split("-")))
            if not logs.is_cursor(replica.spool, place.offset):
                raise SpecError({given[0]: "This log has no such line."})

        is_centred = given in (["around"], ["time"])
        earlier, later = Lines(rest=place if place > Place(0) else None), Lines(rest=place if given else None)
        if given != ["start"]:
            earlier = log_lines.before(log, place, wanted, limit // 2 if is_centred else limit)
        if is_centred or given == ["start"]:
            later = log_lines.after(log, place, wanted, limit - len(earlier.lines))
        nearest = later.lines[:1] or earlier.lines[-1:]
        if given == ["time"]:
            nearest = sorted(
                later.lines[:1] + earlier.lines[-1:], key=lambda line: abs(line["time"] - query["time"])
            )
        return Response(
            {
                "lines": earlier.lines + later.lines,
                "earlier": earlier.rest and str(earlier.rest),
                "later": later.rest and str(later.rest),
                "focus": nearest[0]["id"] if is_centred and nearest else None,
            }
        )


def _replica(job: Job, query: dict[str, Any]) -> Replica | None:
    """None while the job has not started."""
    replica = job.replica(query["replica"], query["attempt"])
    if replica is None and (query["replica"] >= job.replica_count or (query["attempt"] or 1) > 1):
        raise Http404(f"Job {job.pk} has no such attempt or replica.")
    return replica


def _page(text: str, cursor: str, complete: bool) -> HttpResponse:
    headers = {"Runyard-Cursor": cursor, "Runyard-Complete": str(complete).lower()}
    return HttpResponse(text, content_type=PLAIN_TEXT, headers=headers)


urlpatterns = [
    path("jobs/<int:job_id>/logs/", Logs.as_view(), name="logs"),
    path("jobs/<int:job_id>/logs/lines/", LogLines.as_view(), name="log-lines"),
]
