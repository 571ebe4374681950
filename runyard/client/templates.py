from collections.abc import Iterator

from runyard.client.connection import Connection, Json


class Templates(Connection):
    def templates(self) -> Iterator[Json]:
        return self._pages("templates/")

    def template(self, name: str, *, team: str | None = None) -> Json:
        return self._named("template", name, team)
