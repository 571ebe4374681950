from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.telemetry.models import Chunk, Feed, Series, Summary, Text
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Series)
class SeriesAdmin(ReadOnlyAdmin):
    list_display = ["job", "device", "name", "source", "shown_as", "count"]
    search_fields = ["name"]
    ordering = ["-id"]


@admin.register(Chunk, Summary)
class ChunkAdmin(ReadOnlyAdmin):
    list_display = ["series", "start"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Chunk | Summary]:
        return super().get_queryset(request).defer("data")


@admin.register(Feed)
class FeedAdmin(ReadOnlyAdmin):
    list_display = ["replica", "offset", "batch"]


@admin.register(Text)
class TextAdmin(ReadOnlyAdmin):
    list_display = ["job", "name", "step"]
