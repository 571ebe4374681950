"""The images that the Create Job form offers. Anyone may list them; server admins change them."""

from collections.abc import Sequence

from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError, suggest


class Catalogue(Connection):
    def images(self) -> list[Json]:
        return self._json("GET", "images/")["results"]

    def add_image(
        self, name: str, *, tags: Sequence[str] | None = None, description: str | None = None
    ) -> Json:
        """The first tag is the default. Without any, it gets `latest`."""
        return self._json("POST", "images/", json=given(name=name, tags=tags, description=description))

    def update_image(
        self, name: str, *, tags: Sequence[str] | None = None, description: str | None = None
    ) -> Json:
        """`tags` replaces all of them."""
        return self._json("PATCH", self._image_route(name), json=given(tags=tags, description=description))

    def remove_image(self, name: str) -> None:
        self._request("DELETE", self._image_route(name))

    def _image_route(self, name: str) -> str:
        ids = {image["name"]: image["id"] for image in self.images()}
        if name not in ids:
            raise RunyardError(f'The catalogue has no image "{name}". {suggest(name, ids)}'.strip())
        return f"images/{ids[name]}/"
