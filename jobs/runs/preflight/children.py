"""Run a program on what a user sent, within limits."""

import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence

PATIENCE_SECONDS = 3


def output_of(command: Sequence[str], env: Mapping[str, str], most: int, given: bytes = b"") -> bytes | None:
    """Its output, cut off after `most` + 1 bytes. None if it fails or takes too long."""
    with tempfile.TemporaryFile() as source:  # a pipe could block the writer
        source.write(given)
        source.seek(0)
        with subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env, cwd="/"
        ) as child:
            assert child.stdout
            timer = threading.Timer(PATIENCE_SECONDS, child.kill)
            timer.start()
            try:
                output: bytes = child.stdout.read(most + 1)
                return output if len(output) > most or child.wait() == 0 else None
            finally:
                timer.cancel()
                child.kill()
