"""The supervisor's life: start the job, record what it does, publish how it ended."""

import math
import os
import random
import select
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from training.supervisor import changes, prepare, script_path, steps
from training.supervisor.annex import Annex
from training.supervisor.checkpoints import Checkpoints
from training.supervisor.chores import Chores
from training.supervisor.command import with_host_paths
from training.supervisor.curves.sources import Sources
from training.supervisor.door import Door
from training.supervisor.ending import Ending
from training.supervisor.fan_out import FanOut
from training.supervisor.idleness import Idleness
from training.supervisor.job_network import JobNetwork
from training.supervisor.launch import Launch, Secrets
from training.supervisor.limits import Limits
from training.supervisor.masking import Masker
from training.supervisor.meters.xids import Xids
from training.supervisor.output import Output
from training.supervisor.outputs import Outputs
from training.supervisor.pace import Pace
from training.supervisor.records import Events
from training.supervisor.sampler import Sampler
from training.supervisor.scratch import Scratch, remove_temp_link
from training.supervisor.set_up import SET_UP_FAULTS, Interrupted, SetUp, record_of
from training.supervisor.spool import SHUT_DOWN, ExitRecord, Spool
from training.supervisor.stacks import Stacks

_TICK_SECONDS = 0.02
_IDLE_SECONDS = 0.1
_BULK_BYTES = 16384
# The most of a core that a periodic task may take before it is run less often.
_SCAN_BUDGET = 0.004
_EVENT_FILE_SECONDS = 0.25
_FENCE_SECONDS = 0.25
_PUBLISH_ATTEMPTS = 60
_DRIVER_PATIENCE_SECONDS = 1
# At the ranks' stacks, in each stretch of the job's patience.
_LOOKS, _LEAST_PACE_SECONDS = 60, 0.1
_FENCED = "lost", "The server gave this attempt up while its node did not answer."


def main(folder: str) -> None:
    with suppress(PermissionError):  # it leads a session already
        os.setsid()
    spool = Spool(folder)
    mark = spool.claim.read_text()
    spool.reserve_exit()
    spool.supervisor_pid.write_text(f"{os.getpid()}\n")
    record = run(spool, mark, lambda: Launch.from_json(spool.launch.read_text(), Secrets.receive))
    remove_temp_link(mark)
    publish_patiently(spool, record)


def publish_patiently(spool: Spool, record: ExitRecord) -> None:
    for _ in range(_PUBLISH_ATTEMPTS):
        # A copy-on-write filesystem can refuse even the reserved space.
        with suppress(OSError):
            return spool.publish_exit(record)
        time.sleep(1)
    sys.exit(f"The exit record could not be written: {record}")


def run(spool: Spool, mark: str, load: Callable[[], Launch]) -> ExitRecord:
    if spool.stop.exists():
        return ExitRecord("stopped", None, time.time())
    masker = Masker([])
    try:
        launch = load()
        masker = Masker(launch.secrets.masked)
        supervisor = Supervisor(spool, mark, launch, masker)
    except SET_UP_FAULTS as fault:
        return record_of(fault, masker)
    supervisor.watch()
    return supervisor.finish()


class Supervisor:
    def __init__(self, spool: Spool, mark: str, launch: Launch, masker: Masker) -> None:
        self._masker = masker
        prepare.check(launch)
        self._stop_file, self._own_fence = os.fspath(spool.stop), os.fspath(spool.fence)
        self._signalled = self._idle = False
        self._fatal: tuple[str, str] | None = None
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        # Inherited as ignored, it would leave nothing to wait for.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)

        scratch = Scratch(spool, launch, mark)
        scratch.create()
        self._events = Events(spool.events, self._masker)
        self._chores = Chores(self._events)
        self._output = Output(spool, self._masker)
        set_up = SetUp(launch, scratch, self._output, self._events, self._end_wanted)
        for step in steps.needed_by(launch):
            step(set_up)
        self._outputs = Outputs(set_up.launch, scratch, self._events)
        launch = self._outputs.launch
        self._launch = with_host_paths(launch) if launch.isolation == "none" else launch
        self._checkpoints = Checkpoints(self._launch, self._events, self._outputs.places())
        self._curves = Sources(self._outputs, scratch.metrics, self._events, self._checkpoints.announce)
        self._pace, self._stacks = Pace(launch.replica == 0), Stacks(self._pids, masker.text)
        self._curves.on_steps, self._checkpoints.on_saved = self._pace.note_steps, self._pace.note_checkpoint
        self._xids = Xids(launch.gpus, launch.attempt, self._events)
        self._output.on_settled = self._chores.surviving("Reading printed metrics", self._curves.take_settled)
        self._output.on_open = self._chores.surviving("Reading printed metrics", self._curves.take_open)
        self._rank_failure = scratch.open_pipe("failure")
        if launch.script or launch.module:
            for local_rank in range(launch.processes):
                rank = launch.replica * launch.processes + local_rank
                self._output.watch(scratch.open_pipe(str(local_rank)), rank)

        self._network = JobNetwork(launch, mark, self._events)
        self._door = Door(spool, launch, self._events, self._network)
        if launch.resumption and (checkpoint := self._checkpoints.newest(launch.resumption.reported)):
            scratch.variables["RUNYARD_RESUME_FROM"] = checkpoint
        self._fan_out = FanOut(launch, scratch) if launch.fans_out else None
        if self._fan_out:
            self._output.watch(self._fan_out.output, None)
        if launch.fence and os.path.exists(launch.fence):
            raise Interrupted(*_FENCED)
        self._limits = Limits(launch)
        with self._limits.inherited():
            self._annex = (
                Annex(launch, scratch, self._events) if launch.own_network and launch.peers else None
            )
            self._keeper = prepare.start(launch, scratch, self._events, self._network)
        self._output.watch(self._keeper.output, None)
        self._ending = Ending(launch, self._keeper)
        self._metrics_written = changes.watch(scratch.metrics)
        self._woke_at = 0.0

    def _end_wanted(self) -> tuple[str, str] | None:
        """The cause and the message."""
        if os.access(self._stop_file, os.F_OK):
            return "stopped", ""
        if self._signalled:
            return "lost", SHUT_DOWN
        if self._idle:
            return "idle", f"Nobody used it and it did no work for {self._launch.idle_timeout:.10g} s."
        return None

    def watch(self) -> None:
        """Return once every process of the job is gone."""
        behind = False
        while not self._ending.advance():
            self._wait(behind)
            if wanted := self._end_wanted():
                self._ending.request(*wanted)
            if self._fatal:
                self._ending.cut_short(*self._fatal)

            with self._chores.survived("Recording output"):
                behind = self._output.read() >= _BULK_BYTES
                self._output.flush()
            with self._chores.survived("Recording metrics"):
                behind |= self._ending.started and self._curves.read_metrics_file()
                self._curves.flush()
            if self._output.has_endless_line:
                self._events.notice(
                    "endless line", "A line of over 1 MB was printed. The log has it in pieces."
                )
            if self._keeper.connected and not self._ending.ending:
                with self._chores.survived("Watching the network"):
                    self._network.check()
            self._store_events()

    def finish(self) -> ExitRecord:
        self._chores.finish()
        self._door.close()
        if self._annex:
            self._annex.close()
        self._hear_init()
        with self._chores.survived("Recording output"):
            self._output.close()
        with self._chores.survived("Recording metrics"):
            self._curves.close()
        rank_failure = ""
        with suppress(BlockingIOError):
            rank_failure = os.read(self._rank_failure, 1 << 16).decode(errors="replace")
        record = self._ending.record(rank_failure)
        if self._ending.ended_leftovers:
            self._events.notice(
                "leftovers",
                "Processes still running when the job exited were ended. If they should finish, "
                "drop the & or add `wait`.",
            )
        if record.cause == "setup" and self._ending.lacks_script:
            record = replace(record, message=f"{record.message} {script_path.advice(self._outputs.launch)}")
        self._check_fence()
        if self._ending.started and self._fatal != _FENCED:
            with self._chores.survived("Copying the outputs"):
                self._outputs.collect()
            with self._chores.survived("Recording metrics"):
                self._curves.read_collected()
            self._checkpoints.scan(ended=True, succeeded=record.is_success)
        if self._ending.started:
            self._events.add("pace", **self._pace.report(self._output.last_heard))
            last_look = threading.Thread(target=self._xids.check, daemon=True)  # the driver may hang
            last_look.start()
            last_look.join(_DRIVER_PATIENCE_SECONDS)
        if self._outputs.losses and record.is_success:
            record = replace(record, cause="lost", message=" ".join(self._outputs.losses))
        self._events.flush()
        self._events.file.close()

        dropped = self._output.file.dropped_bytes + self._events.file.dropped_bytes
        return replace(record, message=self._masker.text(record.message)[:2000], dropped_bytes=dropped)

    def _store_events(self) -> None:
        self._events.flush()
        for file in (self._output.file, self._events.file):
            if file.error:
                self._events.notice("disk", f"Output could not be stored for a time: {file.error}.")
            if file.dropped_bytes:
                self._events.notice("dropped", "Some output was lost while it could not be stored.")

    def _wait(self, behind: bool) -> None:
        if not self._keeper.connected:
            time.sleep(0.002)
            return
        control = self._keeper.control.fileno()
        watched, patience = [control, *self._output.pipes], _TICK_SECONDS
        if self._metrics_written is not None:
            watched.append(self._metrics_written)
            patience = self._output.patience(_IDLE_SECONDS)
        ready = select.select(watched, [], [], 0 if behind else patience)[0]
        # A trickle of small writes is read once a tick, not once a write.
        if not behind and (early := self._woke_at + _TICK_SECONDS - time.monotonic()) > 0:
            ready += select.select([control], [], [], early)[0]
        self._woke_at = time.monotonic()
        if self._metrics_written is not None and self._metrics_written in ready:
            changes.acknowledge(self._metrics_written)
        if control in ready:
            self._hear_init()

    def _hear_init(self) -> None:
        for word, rest in self._keeper.reports():
            if word == "started" and not self._ending.started:
                self._on_start()
            self._ending.hear(word, rest)

    def _on_start(self) -> None:
        self._events.add("started")
        self._door.open(self._keeper.admit, self._stacks.study)
        if self._fan_out:
            self._fan_out.open((self._annex or self._keeper).admit)
        self._sampler = Sampler(self._pids, self._launch.gpus, self._network.open_socket)
        self._idleness = Idleness(self._launch.idle_timeout or math.inf)
        if self._launch.fence:
            self._chores.repeat("Looking for the fence", self._check_fence, every=_FENCE_SECONDS)
        self._chores.repeat("Measuring the hardware", self._measure)
        self._chores.repeat(
            "Noting the pace", self._note_pace, every=max(_LEAST_PACE_SECONDS, self._launch.patience / _LOOKS)
        )
        self._chores.repeat("Looking for checkpoints", self._checkpoints.scan, budget=_SCAN_BUDGET)
        self._chores.repeat("Looking for event files", self._curves.search_files, budget=_SCAN_BUDGET)
        self._chores.repeat("Reading event files", self._curves.read_files, every=_EVENT_FILE_SECONDS)

    def _measure(self) -> None:
        readings = self._sampler.sample()
        self._events.add("sample", devices=readings)
        used_at = max(self._door.used_at, self._fan_out.used_at if self._fan_out else 0)
        self._idleness.observe(readings, used_at, self._output.file.size)
        self._idle = self._idleness.is_over()
        self._pace.observe(readings, self._output.file.size)
        self._xids.check()
        if self._launch.cores:
            self._limits.pin(pids := self._pids())
            if excess := self._limits.excess(pids, readings["job"]["memory_bytes"]):
                self._fatal = self._fatal or ("out_of_memory", excess)

    def _note_pace(self) -> None:
        # Or the looks could fall in step with the job's own rhythm.
        time.sleep(random.random() * _LEAST_PACE_SECONDS / 2)
        self._pace.note_stacks(self._stacks.glance())
        self._events.add("pace", **self._pace.report(self._output.last_heard))

    def _pids(self) -> list[int]:
        return self._keeper.pids() + (self._annex.pids() if self._annex else [])

    def _check_fence(self) -> None:
        # The node's agent passes the server's word on, for a node that no longer sees the home.
        if self._launch.fence and any(map(os.path.exists, (self._own_fence, self._launch.fence))):
            self._fatal = _FENCED

    def _on_signal(self, *_: object) -> None:
        self._signalled = True
