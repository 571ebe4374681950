"""Real Slurm and Kubernetes behind an executor, or behind a server."""

import json
import os
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import pytest

from jobs.executors.base import Phase
from jobs.executors.engines.executor import EngineExecutor, Member
from jobs.executors.engines.opening import open_engine
from tests.support.replicas import Bench, Replica, need_mode
from tests.support.server import Server
from tests.support.waiting import wait_for
from training.supervisor.hosted import places
from training.supervisor.launch import POD, Hosting, Image

DEPLOY = Path(__file__).parents[2] / "deploy" / "kubernetes"
NAMESPACE, ACCOUNT = "runyard", "system:serviceaccount:runyard:runyard"
_numbers = count(1)


class EngineReplica(Replica):
    @property
    def inner(self):
        return Member.of(self.spool).inner

    def supervisor(self):
        return psutil.Process(int(self.inner.supervisor_pid.read_text()))

    def scratch_exists(self):
        return any(Path(self.launch.hosting.scratch).glob(f"runyard-{self.launch.job}-*"))


class PodReplica(EngineReplica):
    def supervisor(self):
        """Its file has the id that it has in the pod."""
        wanted, mark = self.inner.supervisor_pid.read_text().strip(), self.inner.claim.read_text()
        for pid in psutil.pids():
            with suppress(OSError):
                if Path(f"/proc/{pid}/root{places.SPOOL}/claim").read_text() == mark:
                    ids = Path(f"/proc/{pid}/status").read_text().partition("NSpid:")[2].partition("\n")[0]
                    if ids.split()[-1] == wanted:
                        return psutil.Process(pid)
        raise psutil.NoSuchProcess(0)

    def scratch_exists(self):
        return Member.of(self.spool).gang.name in self.bed.kubectl("get", "pods", "-n", NAMESPACE)


class EngineBench(Bench):
    def __init__(self, folder, mode, kind, settings, defaults):
        self._opening, self._defaults = (kind, settings, os.urandom(3).hex(), folder), defaults
        super().__init__(folder, mode, None)
        self.executor = self.new_executor()

    def new_executor(self):
        return EngineExecutor(open_engine(*self._opening))

    def prepare(self, command=None, files=None, **fields):
        return super().prepare(command, files, **{"job": next(_numbers)} | self._defaults | fields)

    def close(self):
        for replica in self.replicas:
            if replica.status().phase is not Phase.ENDED:
                with suppress(FileNotFoundError, AttributeError, psutil.NoSuchProcess):
                    replica.supervisor().kill()
                replica.stop()
        for replica in self.replicas:
            replica.wait()
            self.executor.cleanup(replica.spool)


@contextmanager
def slurm_bench(request, folder, mode="bubblewrap"):
    slurm = request.getfixturevalue("slurm")
    need_mode(mode)
    (folder / "scratch").mkdir()
    defaults = {"hosting": Hosting(scratch=str(folder / "scratch")), "memory_bytes": 512 << 20}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])
        bench = EngineBench(folder, mode, "slurm", {}, defaults)
        bench.kind_of_replica = EngineReplica
        try:
            yield bench
        finally:
            bench.close()


@contextmanager
def kubernetes_bench(request, folder):
    """Its jobs run in busybox, which has no Python and no C library."""
    bed = request.getfixturevalue("kubernetes")
    defaults = {"hosting": Hosting(), "memory_bytes": 512 << 20, "image": Image(bed.busybox, POD, "")}
    bench = EngineBench(folder, "pod", "kubernetes", kubernetes_settings(bed, folder), defaults)
    bench.kind_of_replica = type("Replica", (PodReplica,), {"bed": bed})
    try:
        yield bench
    finally:
        bench.close()


@pytest.fixture(scope="session")
def kubernetes(kubernetes_bed):
    """With the permissions that deploy/ grants, and no more."""
    kubernetes_bed.kubectl("apply", "-f", DEPLOY / "rbac.yaml")
    wait_for(lambda: "default" in kubernetes_bed.kubectl("get", "serviceaccounts", "-n", NAMESPACE))
    kubernetes_bed.account_kubeconfig = kubernetes_bed.kubeconfig_for(NAMESPACE, "runyard")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, f"{os.environ.get(name, 'localhost')},{kubernetes_bed.address}")
        yield kubernetes_bed


def kubernetes_settings(bed, home):
    claim = bed.claim(NAMESPACE, f"home-{next(_numbers)}", home)
    return {"kubeconfig": str(bed.account_kubeconfig), "claim": claim, "image": bed.runyard_image}


class EngineServer(Server):
    """A server whose jobs go to its cluster `far`, as small instances."""

    def connect(self, executor, settings):
        self.client.add_engine("far", executor, {"poll_seconds": 0.5} | settings)
        self.client.create_instance("cpu.1", cpus=1, memory="1536MiB", cluster="far")

    def instance(self, name, cpus=1, memory="512MiB", gpus=None, **options):
        self.client.create_instance(name, cpus=cpus, memory=memory, gpus=gpus, cluster="far", options=options)
        return name

    def submit(self, command=None, **spec):
        return super().submit(command, **{"cluster": "far"} | spec)

    def running(self, command="exec sleep 600", **spec):
        job_id = self.submit(command, **spec)
        assert (
            self.until(job_id, lambda job: job["state"] == "running" or job["ended_at"])["state"] == "running"
        )
        return job_id

    def until(self, job_id, condition):
        return wait_for(lambda: condition(job := self.client.job(job_id)) and job, timeout=120)

    def waiting(self, job_id, words):
        return self.until(job_id, lambda job: words in (job["waiting_for"] or ""))

    def handle(self, job_id):
        return wait_for(lambda: next((each["handle"] for each in self.client.submissions(job_id)), ""))

    def end(self, job_id):
        job = self.wait(job_id)
        return job["state"], job["reason"], job["history"][-1]["message"]

    def printed(self, job):
        assert job["state"] == "succeeded", (job["history"], self.text(job["id"]))
        return self.text(job["id"])


@contextmanager
def slurm_server(slurm, folder, **settings):
    with EngineServer(folder / "home", env=slurm.env | {"RUNYARD_RETRY_SECONDS": "0"}) as server:
        server.connect("slurm", settings)
        yield server
    slurm.end_all_jobs()


@contextmanager
def kubernetes_server(bed, folder, **settings):
    with EngineServer(folder / "home", env={"RUNYARD_RETRY_SECONDS": "0"}) as server:
        server.connect("kubernetes", kubernetes_settings(bed, server.home) | settings)
        yield server


def objects(bed, kinds, *selection):
    return json.loads(bed.kubectl("get", kinds, "-n", NAMESPACE, "-o", "json", *selection))["items"]
