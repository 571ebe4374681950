"""Previews Parquet and Arrow files.

pyarrow runs in a process of its own, so that it neither stays in the server's memory nor can crash it.
"""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from jobs.storage.previews.table import MAX_CELL_LENGTH, MAX_COLUMNS, Malformed, Preview, displayed, tabulate

TIME_LIMIT = 20
MEMORY_LIMIT = 1 << 30
_PROGRAM = Path(__file__).with_name("arrow_program.py")
_PASSED_ON = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")
_turns = threading.BoundedSemaphore(2)


def columnar_format(file: BinaryIO, named: str | None) -> str | None:
    opening = os.pread(file.fileno(), 8, 0)
    if opening.startswith(b"PAR1") and (named == "parquet" or opening[4:5] == b"\x15"):
        return "parquet"
    # The stream format, in which `datasets` saves, has no signature of its own.
    if opening == b"ARROW1\0\0" or (named == "arrow" and opening.startswith(b"\xff" * 4)):
        return "arrow"
    return None


def preview_columnar(file: BinaryIO, format: str, wanted: int) -> Preview:
    answer = json.loads(_run(file, format, wanted + 1, MAX_COLUMNS, MAX_CELL_LENGTH + 1))
    return tabulate(format, answer["columns"], answer["rows"], wanted, answer["is_cut"], answer["total_rows"])


def unpack_zstd(file: BinaryIO, size: int) -> bytes:
    """The first bytes of a Zstandard file, which the standard library cannot read."""
    return _run(file, "zstd", size)


def _run(file: BinaryIO, format: str, *numbers: int) -> bytes:
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # Threads and pyarrow's own allocator reserve memory that would count against the limit.
    environment |= {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", str(_PROGRAM), format, *map(str, (MEMORY_LIMIT, *numbers))]
    if not _turns.acquire(timeout=TIME_LIMIT):
        raise Malformed("The server is busy with other previews. Try again.")
    try:
        ended = subprocess.run(command, stdin=file, capture_output=True, env=environment, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise Malformed(f"Reading the first rows took more than {TIME_LIMIT} seconds.") from None
    except OSError as error:
        raise Malformed(f"The server could not start its reader: {error.strerror}.") from None
    finally:
        _turns.release()
    if ended.returncode:
        cause = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it is damaged"
        raise Malformed(f"The file cannot be read as {format.title()}: {displayed(cause, 200).rstrip('.')}.")
    return ended.stdout
