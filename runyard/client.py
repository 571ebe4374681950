"""The Python client of the HTTP API. Answers are the API's JSON, as dictionaries."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from runyard import transfers
from runyard.errors import RunyardError, SpecError
from runyard.home import ADMIN_TOKEN_FILE, URL_FILE, home_folder
from runyard.spec import JobSpec

FINAL_STATES = ("succeeded", "failed", "killed")
POLL_SECONDS = 0.25
# Long enough for the server to be restarted or upgraded under a waiting client.
RECONNECT_SECONDS = 300

Json = dict[str, Any]
PathLike = str | os.PathLike[str]


class ServerUnreachable(RunyardError):
    pass


class Client:
    """Without arguments: RUNYARD_URL and RUNYARD_TOKEN, else the server whose home is on this machine."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url, token = _credentials(url, token)
        local = httpx.URL(self.url).host in ("127.0.0.1", "localhost", "::1")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(120, connect=10),
            trust_env=not local,  # a proxy cannot reach this machine's loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(self, spec: JobSpec | Mapping[str, Any]) -> Json:
        return self._json("POST", "jobs/", json=_as_dict(spec))

    def job(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/")

    def jobs(self, *, state: str | None = None, mine: bool = False) -> Iterator[Json]:
        """Newest first."""
        return self._pages("jobs/", state=state, mine=mine or None)

    def kill(self, job_id: int) -> Json:
        return self._json("POST", f"jobs/{job_id}/kill/")

    def wait(self, job_id: int, timeout: float | None = None) -> Json:
        """The job, once it has ended. Raises TimeoutError after `timeout` seconds."""
        started = time.monotonic()
        patience = RECONNECT_SECONDS if timeout is None else min(timeout, RECONNECT_SECONDS)
        while (job := _patiently(lambda: self.job(job_id), patience))["state"] not in FINAL_STATES:
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {job_id} is still {job['state']} after {timeout} s.")
            time.sleep(POLL_SECONDS)
        return job

    def logs(self, job_id: int, *, rank: int | None = None, follow: bool = False) -> Iterator[str]:
        """The log, in pieces of text. With `follow`, until the job has ended."""
        route = f"jobs/{job_id}/logs/"
        if not follow:
            with self._open("GET", route, params=_given(rank=rank)) as response:
                yield from response.iter_text()
            return
        query = _given(rank=rank, cursor=0)
        while True:
            response = _patiently(lambda: self._request("GET", route, params=query))
            if response.text:
                yield response.text
            if response.headers["Runyard-Complete"] == "true":
                return
            if response.headers["Runyard-Cursor"] == str(query["cursor"]):
                time.sleep(POLL_SECONDS)
            query["cursor"] = response.headers["Runyard-Cursor"]

    def metric_names(self, job_id: int) -> list[str]:
        return self._json("GET", f"jobs/{job_id}/metrics/")["names"]

    def metric(self, job_id: int, name: str, *, points: int | None = None) -> Json:
        """One series, thinned to about `points`. Non-finite values come back as floats."""
        series = self._json("GET", f"jobs/{job_id}/metrics/", params=_given(name=name, points=points))
        return series | {"values": [float(value) for value in series["values"]]}

    def telemetry(self, job_id: int) -> Json:
        return self._json("GET", f"jobs/{job_id}/telemetry/")

    def checkpoints(self, job_id: int) -> list[Json]:
        return self._json("GET", f"jobs/{job_id}/checkpoints/")["results"]

    def download_results(self, job_id: int, folder: PathLike, *, path: str = "") -> list[Path]:
        """Copy a job's results, or one file or folder of them, into `folder`."""
        listing = self._json("GET", f"jobs/{job_id}/results/", params={"path": path, "recursive": True})
        saved = []
        for entry in listing["results"]:
            if entry["kind"] == "file":
                with self._open("GET", f"jobs/{job_id}/results/{quote(entry['path'])}") as response:
                    saved.append(transfers.save(response.iter_bytes(), Path(folder), entry["path"]))
            else:
                logging.getLogger("runyard").warning("Skipped %s: a link or special file.", entry["path"])
        return saved

    def push_dataset(self, name: str, path: PathLike, *, team: str | None = None) -> Json:
        """Store a file or folder as the dataset's next version."""
        files = transfers.files_under(Path(path))
        upload = self._json("POST", "uploads/", json=_given(dataset=name, team=team))["id"]
        self._send_files(f"uploads/{upload}/files/", files)
        return self._json("POST", f"uploads/{upload}/finish/")

    def datasets(self) -> Iterator[Json]:
        return self._pages("datasets/")

    def create_workspace(self, name: str, *, team: str | None = None) -> Json:
        return self._json("POST", "workspaces/", json=_given(name=name, team=team))

    def workspaces(self) -> Iterator[Json]:
        return self._pages("workspaces/")

    def upload_to_workspace(self, name: str, path: PathLike, *, team: str | None = None) -> list[str]:
        """Copy a file, or a folder's contents, to the top of a workspace."""
        files = transfers.files_under(Path(path))
        workspace = self._named("workspace", name, team)
        self._send_files(f"workspaces/{workspace['id']}/files/", files)
        return list(files)

    def templates(self) -> Iterator[Json]:
        return self._pages("templates/")

    def template(self, name: str, *, team: str | None = None) -> Json:
        return self._named("template", name, team)

    def _named(self, kind: str, name: str, team: str | None) -> Json:
        found = list(self._pages(f"{kind}s/", name=name, team=team))
        if not found:
            raise RunyardError(f'There is no {kind} "{name}". See `runyard {kind} list`.')
        if len(found) > 1:
            raise RunyardError(f'Several of your teams have a {kind} "{name}". Name the team.')
        return found[0]

    def _send_files(self, route: str, files: Mapping[str, Path]) -> None:
        for name, source in files.items():
            with source.open("rb") as file:
                self._request("PUT", route + quote(name), content=file)

    def _pages(self, route: str, **filters: Any) -> Iterator[Json]:
        query = _given(**filters)
        while True:
            page = self._json("GET", route, params=query)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor is taken, since behind a proxy the link may name another host.
            query["cursor"] = httpx.URL(page["next"]).params["cursor"]

    def _json(self, method: str, route: str, **options: Any) -> Json:
        return self._request(method, route, **options).json()

    def _request(self, method: str, route: str, **options: Any) -> httpx.Response:
        with self._open(method, route, **options) as response:
            response.read()
            return response

    @contextmanager
    def _open(self, method: str, route: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, route, **options) as response:
                if not response.is_success:
                    response.read()
                    raise _refusal(response)
                yield response
        except httpx.TransportError as error:
            raise ServerUnreachable(f"No answer from {self.url}: {error}. Is the server running?") from error


def _credentials(url: str | None, token: str | None) -> tuple[str, str]:
    def saved(name: str) -> str:
        try:
            return (home_folder() / name).read_text().strip()
        except OSError:
            return ""

    url = (url or os.environ.get("RUNYARD_URL") or saved(URL_FILE)).strip().rstrip("/")
    if not url:
        raise RunyardError(
            f"No server has run from {home_folder()}. Start one with `runyard-server up`, "
            "set RUNYARD_HOME to its home, or set RUNYARD_URL and RUNYARD_TOKEN."
        )
    try:
        valid = httpx.URL(url).scheme in ("http", "https")
    except httpx.InvalidURL:
        valid = False
    if not valid:
        raise RunyardError(f'"{url}" is not a server address. Write it as in http://127.0.0.1:8000.')
    # The local admin's token goes to the local server only.
    local_token = saved(ADMIN_TOKEN_FILE) if url == saved(URL_FILE) else ""
    token = (token or os.environ.get("RUNYARD_TOKEN") or local_token).strip()
    if not token or not token.isascii():
        raise RunyardError(f"Set RUNYARD_TOKEN to an API token for {url}.")
    return url, token


def _refusal(response: httpx.Response) -> RunyardError:
    try:
        body = response.json()
    except ValueError:
        body = None
    if isinstance(body, dict) and isinstance(body.get("detail"), str):
        return RunyardError(body["detail"])
    if isinstance(body, dict) and response.status_code == 400:
        return SpecError.from_keys(body)
    return RunyardError(f"The server answered {response.status_code} {response.reason_phrase}.")


def _patiently(call: Callable[[], Any], seconds: float = RECONNECT_SECONDS) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except ServerUnreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def _as_dict(spec: JobSpec | Mapping[str, Any]) -> Json:
    return spec.to_dict() if isinstance(spec, JobSpec) else dict(spec)


def _given(**values: Any) -> Json:
    return {key: value for key, value in values.items() if value is not None}
