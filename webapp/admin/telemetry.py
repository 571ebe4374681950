from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.telemetry.models import Chunk, Feed, Series
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Series)
class SeriesAdmin(ReadOnlyAdmin):
    list_display = ["job", "device", "name", "source", "count"]
    search_fields = ["name"]
    ordering = ["-id"]


@admin.register(Chunk)
class ChunkAdmin(ReadOnlyAdmin):
    list_display = ["series", "start", "count", "min_step", "max_step"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Chunk]:
        return super().get_queryset(request).defer("data", "summary")


@admin.register(Feed)
class FeedAdmin(ReadOnlyAdmin):
    list_display = ["replica", "offset", "batch"]
