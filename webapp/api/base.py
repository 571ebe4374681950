"""What the API's views share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.models import User
from webapp.api.parsers import ShallowJsonParser


class _IgnoreAccept(DefaultContentNegotiation):
    """Each route has one form of answer, so `Accept: text/plain` on a log must not be refused."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class _AnyTextRenderer(JSONRenderer):
    """A refusal may quote what was sent, and JSON can spell half a character, which UTF-8 cannot."""

    def render(self, *args: Any, **kwargs: Any) -> bytes:
        try:
            return super().render(*args, **kwargs)
        except UnicodeEncodeError as error:
            return error.object.encode(errors="replace")


class FiniteField(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if not math.isfinite(number := super().to_internal_value(data)):
            self.fail("invalid")
        return number


class NameFilter(serializers.Serializer[Any]):
    name = serializers.CharField(required=False)
    team = serializers.CharField(required=False, source="team__name")


class ApiView(GenericAPIView[Any]):
    content_negotiation_class = _IgnoreAccept
    parser_classes: Sequence[type[BaseParser]] = [ShallowJsonParser]
    renderer_classes: Sequence[type[BaseRenderer]] = [_AnyTextRenderer]

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    def query(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return _checked(serializer(data=self.request.query_params))

    def body(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return _checked(serializer(data=self.request.data))

    def page(self, rows: QuerySet[Any]) -> Response:
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)


def _checked(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data
