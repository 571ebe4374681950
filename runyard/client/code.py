import logging
from collections.abc import Iterator
from pathlib import Path

from runyard.client.connection import Connection, Json, PathLike, given
from runyard.errors import RunyardError

logger = logging.getLogger("runyard")


class CodeUploads(Connection):
    def push_code(self, folder: PathLike = ".", *, team: str | None = None) -> Json:
        """Send what .gitignore leaves of a folder. The answer's `digest` goes in a spec's `code.upload`.

        Its `sent` is False if the team had these very files already.
        """
        from tempfile import TemporaryFile

        from runyard.files.code import CodeFolder

        code, query = CodeFolder(folder), given(team=self._team(team))
        limits = self._json("GET", "code/limits/")
        code.check_size(limits["size"], limits["files"])
        for name in code.links_leading_out():
            logger.warning("%r is a link to something outside the folder, which the job will not have.", name)
        for name in code.sizes:
            if name.rpartition("/")[2] == ".env":
                logger.warning(
                    "%r is sent, and your team can read it. To keep it back, list it in .gitignore.", name
                )
        if held := self._json("POST", "code/offer/", json=query | {"digest": code.digest()})["upload"]:
            return held | {"sent": False}
        with TemporaryFile() as file:
            code.pack(file)
            file.seek(0)
            return self._json("PUT", "code/", params=query, content=file) | {"sent": True}

    def code_uploads(self, *, team: str | None = None) -> Iterator[Json]:
        return self._pages("code/", team=team)

    def download_code(self, job_id: int, file: PathLike) -> Path:
        """Save the folder that was sent for a job, as a gzipped tar."""
        target = Path(file)
        draft = target.with_name(f".{target.name}.part")
        try:
            with self._open("GET", f"jobs/{job_id}/code/") as response, open(draft, "wb") as output:
                output.writelines(response.iter_bytes())
            return draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def delete_code(self, digest: str, *, team: str | None = None) -> None:
        """The start of a digest is enough. Jobs and templates that name it can no longer be launched."""
        uploads = self.code_uploads(team=self._team(team))
        found = [each for each in uploads if digest and each["digest"].startswith(digest)]
        if not found:
            raise RunyardError(f'There is no uploaded folder "{digest}". See `runyard code list`.')
        if found[1:]:
            raise RunyardError(f'Several uploaded folders match "{digest}". Give more digits, or the team.')
        self._request("DELETE", f"code/{found[0]['id']}/")
