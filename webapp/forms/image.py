"""The form's image: a name and a tag from the catalogue's menus, or free text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jobs.compute.models import CatalogueImage

# The menu's entry for free text. No image can have this name.
OTHER = "*"


@dataclass(frozen=True)
class Boxes:
    name: str = ""
    tag: str = ""
    text: str = ""


def typed_from(spec: Mapping[str, Any]) -> dict[str, list[str]]:
    return {"image_name": [OTHER], "image": [spec["image"]]} if spec.get("image") else {}


def named(values: Mapping[str, str]) -> str:
    name, tag = values.get("image_name", ""), values.get("image_tag", "")
    if name == OTHER:
        return values.get("image", "").strip()
    return f"{name}:{tag}" if name and tag else name


def boxes(values: Mapping[str, str], catalogue: Iterable[CatalogueImage]) -> Boxes:
    """The menus show an image only if they list exactly it, so that nothing changes on the way through."""
    image = named(values)
    name, _, tag = image.rpartition(":")
    if any(entry.name == name and tag in entry.tags for entry in catalogue):
        return Boxes(name, tag)
    return Boxes(OTHER, text=image) if values.get("image_name") else Boxes()
