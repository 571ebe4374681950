"""Run commands inside running jobs."""

import io
import sys
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

from runyard.client.connection import Connection
from runyard.errors import RunyardError

if TYPE_CHECKING:
    from subprocess import CompletedProcess


class Execs(Connection):
    def exec(
        self,
        job_id: int,
        command: str | Sequence[str] = (),
        *,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
        terminal: bool = False,
        replica: int = 0,
    ) -> "CompletedProcess[bytes]":
        """Run a program with its arguments, a shell line, or with neither a shell, and wait for it.

        Output is written to the binary files given, and otherwise returned. With `terminal` the command
        gets a terminal, and `stdin`, if it is one, is raw meanwhile. A program that cannot be started
        raises CannotRun.
        """
        # Other commands have no use for these, and websockets is slow to import.
        from subprocess import CompletedProcess

        from runyard.client import exec_session

        words = ["sh", "-c", command] if isinstance(command, str) else list(command)
        source = io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin
        if source is getattr(sys.stdin, "buffer", None):
            # Python aborts at exit if a thread is still waiting in the buffered one.
            source = getattr(source, "raw", source)
        kept = io.BytesIO(), io.BytesIO()
        socket = exec_session.connect(self.url, job_id, self._http)
        if socket is None:
            raise self._why_refused(job_id)
        with socket:
            code = exec_session.Session(socket, source, stdout or kept[0], stderr or kept[1]).run(
                words, terminal, replica
            )
        return CompletedProcess(words, code, kept[0].getvalue(), kept[1].getvalue())

    def _why_refused(self, job_id: int) -> RunyardError:
        """A websocket's refusal has no words. Asking for the job raises those for a bad token or number."""
        job = self._json("GET", f"jobs/{job_id}/")
        if job["spec"].get("access") == "team":
            allowed = f"members of the team {job['team']}, and not to its viewers"
        else:
            allowed = f"its owner, {job['owner']}, alone. Launch a job with `--access team` to share it"
        return RunyardError(f"You may not run commands in job {job_id}. It is open to {allowed}.")
