"""What datasets and models share: a name with numbered versions."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from runyard.client.batches import Progress
from runyard.client.connection import Json, given
from runyard.client.fetching import Fetching
from runyard.client.sending import Sending
from runyard.errors import RunyardError, ServerUnreachable


def split_version(reference: str) -> tuple[str, int | None]:
    name, colon, number = reference.partition(":")
    if colon and not (number.isascii() and number.isdigit() and 0 < len(number) < 10 and int(number)):
        raise RunyardError(
            f'Write NAME or NAME:VERSION with a number from 1, as in {name}:2, not "{reference}".'
        )
    return name, int(number) if colon else None


class Versions(Fetching, Sending):
    def _version_route(self, kind: str, reference: str, team: str | None) -> str:
        """Of NAME:VERSION, or of the newest version of NAME."""
        name, number = split_version(reference)
        found = self._named(kind, name, team)
        if not (number or found["versions"]):
            raise RunyardError(f"The {kind} {name} has no version.")
        return f"{kind}s/{found['id']}/versions/{number or found['versions'][0]['version']}/"

    def _delete_named(self, kind: str, reference: str, team: str | None) -> None:
        name, number = split_version(reference)
        route = f"{kind}s/{self._named(kind, name, team)['id']}/"
        self._request("DELETE", f"{route}versions/{number}/" if number else route)

    @contextmanager
    def _uploaded(self, body: Json, files: Mapping[str, Path], progress: Progress | None) -> Iterator[str]:
        """Yields the route of an upload that holds the files. An interrupted one stays, for the next try."""
        route = f"uploads/{self._json('POST', 'uploads/', json=given(**body))['id']}/"
        try:
            self._send(f"{route}files", files, progress)
            yield route
        except ServerUnreachable:
            raise
        except RunyardError:
            with suppress(RunyardError):
                self._request("DELETE", route)
            raise
