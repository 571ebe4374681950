import json
import os
import re
import shlex
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jobs.executors.engines import intake
from jobs.executors.engines.engine import Check, Full, Machine, Refused, Sight, Unreachable
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.settings import SlurmSettings
from jobs.executors.engines.slurm import partitions, queue, script
from jobs.executors.engines.slurm.login import Login, last_lines
from training.supervisor.hosted import sealing
from training.supervisor.hosted.addresses import Address
from training.supervisor.launch import LAUNCH_FORMAT, Launch

_NO_ANSWER = re.compile(
    "Unable to contact|timed out|Connection re|Zero Bytes|temporarily|standby|authentication",
    re.IGNORECASE,
)
_SILENT_SECONDS = 60
_OVER_LIMIT = re.compile(r"\w*(Max|Grp)Submit\w*")


class Slurm:
    title = "Slurm"

    def __init__(self, settings: SlurmSettings, tag: str, home: Path) -> None:
        self.tag, self.poll_seconds = tag, settings.poll_seconds
        self._settings, self._home = settings, home
        self._login = Login(settings, tag, home)

    def render(self, gang: Gang, launch: Launch) -> list[str]:
        return [script.render(self._settings, gang, launch)]

    def adapt(self, gang: Gang, launch: Launch) -> Launch:
        return replace(launch, fence=str(gang.spool(launch.replica).fence))

    def submit(self, gang: Gang, launch: Launch) -> str:
        if gang.tries > 1 and (row := _chosen(gang, self._rows())):
            return row.id
        key = os.urandom(32).hex()
        for index in range(gang.size):
            sealing.seal(gang.spool(index), key, launch.secrets)
        variable = sealing.KEY_VARIABLE
        line = f"read -r {variable} && export {variable} && exec {self._line('sbatch', '--parsable')}"
        done = self._login.run(line, f"{key}\n{self.render(gang, launch)[0]}")
        if not done.returncode and (numbers := re.findall(r"(?m)^(\d+)(?:;.*)?$", done.stdout)):
            return numbers[-1]
        said = last_lines(done.stderr.replace("sbatch: error: ", ""), 3)
        limit = _OVER_LIMIT.search(done.stderr)
        if not limit and (done.returncode != 1 or _NO_ANSWER.search(last_lines(done.stderr, 1))):
            raise Unreachable(f"sbatch failed: {said}")
        for index in range(gang.size):
            sealing.discard(gang.spool(index), key)
        if limit:
            gang.take_back_try()
            raise Full(f"Slurm takes no more jobs for now: {limit[0]}.")
        raise Refused(f"Slurm refused the job: {said}")

    def look(self, gangs: Sequence[Gang]) -> dict[str, list[Sight]]:
        rows, seen = self._rows(), {}
        for gang in gangs:
            row = _chosen(gang, rows)
            output = intake.read(gang.folder / script.OUTPUT) if not row or row.is_over else b""
            sight = queue.sight_of(row, output.decode(errors="replace"))
            # Another login may list other jobs, and one that still writes has not ended.
            if row or sight.ending or not _still_writes(gang):
                seen[gang.name] = [sight] * gang.size
        return seen

    def cancel(self, gang: Gang) -> None:
        is_alone = gang.handle and gang.tries == 1
        self._ask("scancel", "--quiet", "--me", gang.handle if is_alone else f"--name={gang.name}")

    def remove(self, gang: Gang) -> None:
        if gang.tries > 1:
            self._ask("scancel", "--me", "--state=PENDING", f"--name={gang.name}")

    def dial(self, gang: Gang, index: int, address: Address) -> socket.socket:
        return self._login.dial(address.address, address.door_port)

    def machines(self) -> list[Machine]:
        return partitions.machines(self._ask("sinfo", *partitions.QUERY))

    def check(self) -> list[Check]:
        checks: list[Check] = []
        try:
            checks.append(Check("Commands", "ok", self._ask("sbatch", "--version").strip()))
            self._rows()
            names = dict.fromkeys(machine.options["partition"] for machine in self.machines())
            checks.append(Check("Controller", "ok", f"Partitions that are up: {', '.join(names) or 'none'}."))
            checks += self._probe()
        except Unreachable as error:
            checks.append(Check(("Commands", "Controller", "Python")[len(checks)], "failed", str(error)))
        return checks

    def _probe(self) -> Iterator[Check]:
        """On the login node, which the compute nodes are taken to resemble."""
        settings, python = self._settings, self._settings.python or sys.executable
        with tempfile.NamedTemporaryFile("w", dir=self._home, prefix=".probe-") as file:
            print(word := os.urandom(16).hex(), end="", file=file, flush=True)
            os.fsync(file.fileno())
            probe = script.supervisor(settings, "probe", file.name, settings.isolation.replace("auto", ""))
            done = self._login.run("bash -s", "\n".join([*settings.setup.splitlines(), probe, ""]))
        found = {}
        with suppress(ValueError):
            found = json.loads(last_lines(done.stdout, 1) or "{}")
        if not isinstance(found, dict) or found.get("format") != LAUNCH_FORMAT:
            said = last_lines(done.stderr, 1) or "It has another release."
            yield Check("Python", "failed", f"{python} cannot run Runyard's supervisor. {said}")
            return
        if settings.setup and (said := last_lines(done.stderr)):
            yield Check("Set-up", "warning", f"The set-up lines printed: {said}")
        yield Check("Python", "ok", f"{python} has Runyard.")
        if found.get("word") == word:
            yield Check("Home", "ok", f"{self._home} is shared.")
        else:
            advice = "Mount it at that path, and let Slurm's account have the server's user id."
            yield Check("Home", "failed", f"{self._home} cannot be used there. {advice}")
        yield Check("Sandbox", "warning" if found["advice"] else "ok", found["advice"] or found["mode"])
        if settings.images == "apptainer" and not found["apptainer"]:
            yield Check("Images", "warning", "apptainer is not on the PATH, so jobs with an image will fail.")
        elif settings.images == "pyxis" and "--container-image" not in self._ask("srun", "--help"):
            yield Check(
                "Images", "warning", "srun has no --container-image, so jobs with an image will fail."
            )
        else:
            yield Check("Images", "ok", settings.images)

    def _rows(self) -> queue.Rows:
        return queue.rows_in(self._ask("squeue", *queue.QUERY))

    def _line(self, name: str, *arguments: str) -> str:
        return shlex.join([script.program(self._settings, name), *arguments])

    def _ask(self, name: str, *arguments: str) -> str:
        # A site may have set a format in which no time begins with a digit.
        done = self._login.run(f"SLURM_TIME_FORMAT=standard exec {self._line(name, *arguments)}")
        if done.returncode:
            raise Unreachable(f"{name} failed: {last_lines(done.stderr, 1)}")
        return done.stdout


def _chosen(gang: Gang, rows: queue.Rows) -> queue.Row | None:
    """Of copies, the one that won the start, or else one that still can. An admin may have renamed it."""
    with suppress(OSError):
        return next(iter(rows[os.readlink(gang.folder / script.STARTED)]), None)
    return min(
        [*rows[gang.name], *rows[gang.handle]], key=lambda row: (row.is_over, int(row.id)), default=None
    )


def _still_writes(gang: Gang) -> bool:
    with suppress(OSError):
        spool = gang.spool(0)
        return not spool.exit.exists() and time.time() - spool.events.stat().st_mtime < _SILENT_SECONDS
    return False
