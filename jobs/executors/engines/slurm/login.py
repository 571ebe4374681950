"""Where Slurm's commands are run: on this machine, or on a login node."""

import os
import shlex
import socket
import subprocess
import threading
from pathlib import Path

from jobs.executors.engines.engine import Unreachable
from jobs.executors.engines.settings import SlurmSettings
from training.supervisor import environment

_PATIENCE_SECONDS = 60
_SSH_FAILED = 255
# A login's own settings would filter listings, and win over the script's.
_FORGET = "unset _ $(env | grep -oE '^S(BATCH|QUEUE|CANCEL|INFO)_[A-Z_]+'); "
# The rest of the server's variables may hold its keys, and sbatch hands all to the job.
_KEPT = ("PATH", "HOME", "USER", "LOGNAME", "SLURM_CONF", "SLURM_CONF_SERVER", "SSH_AUTH_SOCK")
# A socket's path holds about 100 bytes, and ssh adds to it.
_MAX_CONTROL_PATH_LENGTH = 85


class Login:
    def __init__(self, settings: SlurmSettings, tag: str, home: Path) -> None:
        self._settings, self._home = settings, home
        self._control = str(home / "tmp" / f"ssh-{tag}-{abs(hash(settings.model_dump_json())):x}"[:24])

    def run(self, line: str, given: str = "") -> subprocess.CompletedProcess[str]:
        """A shell line and its input. Raises Unreachable if it is not known to have run."""
        if self._settings.host and (key := self._settings.identity_file) and not os.access(key, os.R_OK):
            raise Unreachable(f"The server cannot read the SSH key {key}.")
        command = (
            self._ssh([], f"sh -c {shlex.quote(_FORGET + line)}")
            if self._settings.host
            else ["sh", "-c", line]
        )
        try:
            done = subprocess.run(
                command,
                input=given,
                capture_output=True,
                errors="replace",
                cwd="/",
                env=_variables(),
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Unreachable(f"Slurm gave no answer in {_PATIENCE_SECONDS} s.") from None
        except OSError as error:
            raise Unreachable(f"{command[0]} cannot be run: {error.strerror}.") from None
        if self._settings.host and done.returncode == _SSH_FAILED:
            raise Unreachable(f"SSH to {self._settings.host} failed: {last_lines(done.stderr)}")
        return done

    def dial(self, address: str, port: int) -> socket.socket:
        """Over SSH, the server need not reach the compute nodes."""
        if not self._settings.host:
            return socket.create_connection((address, port), 10)
        ours, theirs = socket.socketpair()
        with theirs:
            tunnel = subprocess.Popen(
                self._ssh(["-W", f"[{address}]:{port}"]),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env=_variables(),
            )
        threading.Thread(target=tunnel.wait, daemon=True).start()
        return ours

    def _ssh(self, options: list[str], *command: str) -> list[str]:
        settings = self._settings
        chosen = {
            "BatchMode": "yes",
            "ConnectTimeout": 10,
            "ServerAliveInterval": 10,
            "LogLevel": "ERROR",
            # The first key is trusted, and a changed one refused.
            "StrictHostKeyChecking": "accept-new",
            "UserKnownHostsFile": _literal(self._home / "known_hosts"),
            "Port": settings.port,
        }
        if settings.identity_file:
            chosen |= {"IdentityFile": _literal(settings.identity_file), "IdentitiesOnly": "yes"}
        if len(os.fsencode(self._control)) <= _MAX_CONTROL_PATH_LENGTH:
            chosen |= {"ControlMaster": "auto", "ControlPath": _literal(self._control), "ControlPersist": 60}
        given = [f"-o{name}={value}" for name, value in chosen.items() if value]
        return ["ssh", *given, *options, "--", str(settings.host), *command]


def last_lines(text: str, count: int = 2) -> str:
    return " ".join([line.strip() for line in text.splitlines() if line.strip()][-count:])[-600:]


def _literal(path: object) -> str:
    return '"' + str(path).replace("%", "%%") + '"'


def _variables() -> dict[str, str]:
    return environment.inherited(os.environ)[0] | {
        name: os.environ[name] for name in _KEPT if name in os.environ
    }
