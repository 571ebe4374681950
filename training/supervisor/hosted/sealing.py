"""Secrets on their way to a Slurm job, in two halves that are each of no use alone.

The key is a variable of the job, which no listing shows. The rest is a file that its reader removes.
"""

import hashlib
import json
from pathlib import Path

from training.supervisor.launch import Secrets
from training.supervisor.spool import Spool, publish

KEY_VARIABLE = "RUNYARD_KEY"


def seal(spool: Spool, key: str, secrets: Secrets) -> None:
    """A key must never be used for other secrets."""
    publish(_file(spool, key), _with_pad(key, secrets.to_bytes()).hex(), mode=0o600)


def unseal(spool: Spool, key: str) -> Secrets:
    sealed = bytes.fromhex(_file(spool, key).read_text())
    discard(spool, key)
    return Secrets(**json.loads(_with_pad(key, sealed)))


def discard(spool: Spool, key: str) -> None:
    _file(spool, key).unlink()


def _file(spool: Spool, key: str) -> Path:
    return spool.folder / f"sealed-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _with_pad(key: str, data: bytes) -> bytes:
    """The supervisor has only the standard library, which has no cipher."""
    pad = hashlib.shake_256(key.encode()).digest(len(data))
    return (int.from_bytes(data, "big") ^ int.from_bytes(pad, "big")).to_bytes(len(data), "big")
