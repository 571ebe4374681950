"""The image catalogue. Anyone may list it; server admins change it."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.accounts.permissions import require_admin
from jobs.compute import catalogue
from jobs.compute.models import CatalogueImage
from webapp.api.base import ApiView


class TagsField(serializers.ListField):
    """A list, or the text of a box that holds one."""

    child = serializers.CharField()

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value(data.replace(",", " ").split() if isinstance(data, str) else data)


class ImageSerializer(serializers.ModelSerializer[CatalogueImage]):
    tags = TagsField(help_text="The first is the default.")

    class Meta:
        model = CatalogueImage
        fields = ["id", "name", "tags", "description"]


class ImageChangeSerializer(serializers.Serializer[Any]):
    tags = TagsField(required=False, help_text="All of them. The first is the default.")
    description = serializers.CharField(required=False, allow_blank=True)


class NewImageSerializer(ImageChangeSerializer):
    name = serializers.CharField(help_text="Without a tag.")


class ImageList(ApiView):
    @extend_schema(
        operation_id="list_images",
        responses=inline_serializer("Images", {"results": ImageSerializer(many=True)}),
    )
    def get(self, request: Request) -> Response:
        """The images that the Create Job form offers. A job may also name any other."""
        return Response(
            {"results": ImageSerializer(CatalogueImage.objects.visible_to(self.user), many=True).data}
        )

    @extend_schema(operation_id="add_image", request=NewImageSerializer, responses={201: ImageSerializer})
    def post(self, request: Request) -> Response:
        require_admin(self.user)
        return Response(ImageSerializer(catalogue.add(self.user, **self.body(NewImageSerializer))).data, 201)


class ImageDetail(ApiView):
    @extend_schema(operation_id="update_image", request=ImageChangeSerializer, responses=ImageSerializer)
    def patch(self, request: Request, image_id: int) -> Response:
        image = get_object_or_404(CatalogueImage.objects.visible_to(self.user), pk=image_id)
        catalogue.update(self.user, image, **self.body(ImageChangeSerializer))
        return Response(ImageSerializer(image).data)

    @extend_schema(operation_id="remove_image", responses={204: None})
    def delete(self, request: Request, image_id: int) -> Response:
        catalogue.remove(
            self.user, get_object_or_404(CatalogueImage.objects.visible_to(self.user), pk=image_id)
        )
        return Response(status=204)


urlpatterns = [
    path("images/", ImageList.as_view(), name="images"),
    path("images/<int:image_id>/", ImageDetail.as_view(), name="image"),
]
