"""What a server admin does to the images that the Create Job form offers."""

from collections.abc import Sequence

from django.db import transaction
from pydantic import BaseModel, Field

from jobs.accounts import audit
from jobs.accounts.models import User
from jobs.accounts.permissions import require_admin
from jobs.compute.models import CatalogueImage
from runyard.errors import SpecError
from runyard.spec import fields, sources
from runyard.spec.validation import validate


class _Entry(BaseModel):
    name: sources.UntaggedImageName = Field(max_length=255)
    tags: list[sources.ImageTag] = Field(max_length=200)
    description: fields.Line | None = Field(max_length=500)


@transaction.atomic
def add(user: User, name: str, tags: Sequence[str] = ("latest",), description: str = "") -> CatalogueImage:
    require_admin(user)
    image = CatalogueImage(name=name, tags=list(tags), description=description)
    _check(image)
    if CatalogueImage.objects.filter(name=image.name).exists():
        raise SpecError({"name": f"{image} is in the catalogue already. Change its tags instead."})
    image.save()
    audit.record(user, "image.add", image, detail=", ".join(image.tags))
    return image


@transaction.atomic
def update(
    user: User, image: CatalogueImage, tags: Sequence[str] | None = None, description: str | None = None
) -> None:
    require_admin(user)
    image.refresh_from_db()
    before = image.tags, image.description
    if tags is not None:
        image.tags = list(tags)
    if description is not None:
        image.description = description
    _check(image)
    if (image.tags, image.description) != before:
        image.save()
        audit.record(user, "image.change", image, detail=", ".join(image.tags))


@transaction.atomic
def remove(user: User, image: CatalogueImage) -> None:
    """Jobs and templates that name it go on working: the catalogue only suggests."""
    require_admin(user)
    image.delete()
    audit.record(user, "image.remove", image)


def _check(image: CatalogueImage) -> None:
    given = {"name": image.name, "tags": image.tags, "description": image.description.strip() or None}
    try:
        entry = validate(_Entry, given)
    except SpecError as error:  # the tags share one box
        raise SpecError({path.partition(".")[0]: texts for path, texts in error.errors.items()}) from None
    if not entry.tags:
        raise SpecError({"tags": "Give at least one tag, such as latest."})
    if not all(sources.is_image_name(f"{entry.name}:{tag}") for tag in entry.tags):
        raise SpecError({"name": f'With a tag, "{entry.name}" reads as a transport. Put its registry first.'})
    image.name, image.description = entry.name, entry.description or ""
    image.tags = list(dict.fromkeys(entry.tags))
