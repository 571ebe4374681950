"""A real Slurm of three nodes and a login node, in a network namespace of its own.

job = slurm("sbatch", "--parsable", "--wrap", "hostname", cwd=tmp_path).strip()  # as root
slurm.ssh("squeue --me")  # as an ordinary account, on the login node
Server(slurm.user_folder() / "home", env=slurm.env, executable=slurm.as_user(BIN / "runyard-server"))
"""

import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.cluster.network import Namespace
from tests.support import needs
from tests.support.git import key_pair
from tests.support.unprivileged import Account, Members
from tests.support.waiting import wait_for
from training.supervisor import handshake

NODES = ("n1", "n2", "n3")
JOB_INFORMATION = ("REQUEST_JOB_INFO", "REQUEST_JOB_INFO_SINGLE", "REQUEST_JOB_USER_INFO")
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sshd", "sbatch", "ssh", "ip", "unshare", "nsenter", "setpriv")
_SLURM_CONF = """
ClusterName=tests
SlurmctldHost=controller({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.steps.log
SlurmdParameters=config_overrides
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
# Or a job that names no memory takes all of a node's.
DefMemPerCPU=500
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
JobRequeue=0
MessageTimeout=4
KillWait=5
MinJobAge=3600
NodeName=DEFAULT CPUs=4 RealMemory=8000
NodeName=n1 NodeAddr={address} Port=17001 Gres=gpu:h100:2
NodeName=n2 NodeAddr={address} Port=17002 Gres=gpu:h100:2
NodeName=n3 NodeAddr={address} Port=17003
PartitionName=main Nodes=n[1-3] PreemptMode=OFF Default=YES
PartitionName=gpu Nodes=n[1-2] PreemptMode=OFF
PartitionName=low Nodes=n3 PreemptMode=CANCEL
PartitionName=high Nodes=n3 PreemptMode=OFF PriorityTier=2
PartitionName=closed Nodes=n[1-3] PreemptMode=OFF State=DOWN
"""
# Each daemon is a host with a name, which resolves only inside the cluster.
_BOOT = 'hostname "$1"; mount --bind "$2" /etc/hosts; shift 2; exec "$@"'


class Slurm:
    """Every host has `address`. Jobs reach nothing else but the tests' end of the cable, `outer_address`."""

    def __init__(self, kept=()):
        """`kept` are folders of root's that jobs must find even if they lie beside the repository."""
        if os.getuid():
            pytest.skip("network namespaces need root")
        self._programs = {name: needs.program(name, f"/usr/sbin/{name}") for name in _PROGRAMS}
        self._kept, self._daemons = kept, {}

    def __enter__(self):
        with ExitStack() as stack:
            # Paths of sockets must be short, and the account must be able to enter.
            self.folder = Path(tempfile.mkdtemp(prefix="runyard-slurm-", dir="/tmp"))
            stack.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o755)
            self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            tools = [
                Path(path).resolve().parent for path in map(shutil.which, ("sbatch", "apptainer")) if path
            ]
            self._path = ":".join(dict.fromkeys(["/usr/bin", "/bin", "/usr/sbin", *map(str, tools)]))
            self.account = Account(self.folder, [tool.parent for tool in tools], self._kept)
            stack.callback(self.account.close)
            self.env["APPTAINER_TMPDIR"] = str(self.user_folder())  # a killed one leaves its unpacked image
            self._network = Namespace()
            stack.callback(self._network.close)
            stack.callback(self._reap)
            stack.callback(Members(self._network.pid, "net").close)
            stack.callback(self._ip, "link", "delete", self._plug_in())
            self._configure()
            self._start_munge()
            self._start_login()
            self._start_controller()
            for name in NODES:
                self._start_node(name)
            self._wait(lambda: all(self._node_state(name) == "idle" for name in NODES))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._cleanup, suppress(AssertionError):  # what Slurm does not end is killed with the rest
            if jobs := self.jobs():
                self("scancel", "--quiet", *jobs)

    def __call__(self, *command, **options):
        return _output(command, env=os.environ | self.env, **options)

    def ssh(self, command, **options):
        """Runs a shell command as the account on the login node."""
        return _output([*self.login.command, command], **options)

    def jobs(self):
        """The ids of those that have not ended."""
        return self("squeue", "--noheader", "--format=%A").split()

    def state(self, job):
        return self("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T").strip()

    def end_all_jobs(self):
        if jobs := self.jobs():
            self("scancel", "--quiet", *jobs)
        wait_for(lambda: not self.jobs())

    def calls(self, *kinds):
        """Requests served since the controller last started: by default, those for jobs that squeue sends."""
        counts = dict(re.findall(r"^\s*(\w+)\s+\(\s*\d+\) count:(\d+)", self("sdiag"), re.MULTILINE))
        return sum(int(counts.get(kind, 0)) for kind in kinds or JOB_INFORMATION)

    def as_user(self, program):
        return self.account.wrap(program)

    def user_folder(self):
        return self.account.new_folder()

    @contextmanager
    def controller_down(self):
        controller = self._daemons.pop("controller")
        controller.terminate()  # it saves its state
        controller.wait(60)
        try:
            yield
        finally:
            self._start_controller()
            self._wait(lambda: "unknown" not in self("sinfo", "--noheader", "--Node", "--format=%T"))

    def fail_node(self, name):
        """As in a power cut, its jobs get no signal. The controller is told at once, to save the wait."""
        slurmd = self._daemons.pop(name)
        Members(slurmd.pid, "uts").close()
        slurmd.wait()
        self("scontrol", "update", f"NodeName={name}", "State=DOWN", "Reason=failed")

    def revive_node(self, name):
        self("scontrol", "update", f"NodeName={name}", "State=RESUME")
        self._start_node(name)
        self._wait(lambda: self._node_state(name) in ("idle", "mixed", "allocated"))

    @contextmanager
    def forwarding(self, port):
        """Meanwhile, 127.0.0.1:port in the cluster leads to the same port of the tests' loopback."""

        def attend(visitor):
            with socket.create_connection(("127.0.0.1", port)) as server:
                handshake.splice(visitor, server)

        with self._network.new_socket() as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen()
            handshake.serve(listener, None, attend)
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)  # closing alone would not wake the thread that accepts

    def logs(self):
        return "\n".join(f"{log.name}:\n{log.read_text()[-3000:]}" for log in self.folder.glob("*.log"))

    def _plug_in(self):
        """The kernel gives a link's name to one bed only, and the subnet follows from the name."""
        for number in random.SystemRandom().sample(range(256), 256):
            link, subnet = f"runyard{number}", f"10.232.{number}"
            if self._ip("route", "show", "root", f"{subnet}.0/24"):
                continue
            try:
                self._ip("link", "add", link, "type", "veth", "peer", "eth0", "netns", self._network.pid)
            except AssertionError as error:
                if "File exists" in str(error):
                    continue
                raise
            self.outer_address, self.address = f"{subnet}.1", f"{subnet}.2"
            self._network.ip(f"addr add {self.address}/30 dev eth0", "link set eth0 up")
            self._ip("addr", "add", f"{self.outer_address}/30", "dev", link)
            self._ip("link", "set", link, "up")
            return link
        raise AssertionError("no subnet is free")

    def _ip(self, *arguments):
        return _output([self._programs["ip"], *arguments])

    def _configure(self):
        files = {
            "slurm.conf": _SLURM_CONF.format(folder=self.folder, address=self.address),
            "gres.conf": f"NodeName=n[1-2] Name=gpu Type=h100 File={self.folder}/gpu[0-1]\n",
            "hosts": f"127.0.0.1 localhost\n{self.address} login controller {' '.join(NODES)}\n",
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)
        for name in ("gpu0", "gpu1"):
            (self.folder / name).symlink_to(os.devnull)  # a plain file gives no CUDA_VISIBLE_DEVICES

    def _start_munge(self):
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{ending}" for option, ending in files.items()]
        self._start("munge", "munged", "--foreground", *options)
        self._wait((self.folder / "munge.pid").exists)

    def _start_login(self):
        host_key, identity = key_pair(self.folder / "host_key"), self.folder / "identity"
        key_pair(identity)
        self.account.give(identity)  # root's ssh accepts another's key too
        known_hosts = self.folder / "known_hosts"
        known_hosts.write_text(f"[{self.address}]:2222 {host_key.public}\n")
        known_hosts.chmod(0o644)
        options = {
            "ListenAddress": f"{self.address}:2222",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": f"{identity}.pub",
            "AllowUsers": self.account.name,
            "AuthenticationMethods": "publickey",
            "AllowTcpForwarding": "yes",
            "SetEnv": " ".join(
                f'"{name}={value}"' for name, value in (self.env | {"PATH": self._path}).items()
            ),
            "Subsystem": "sftp internal-sftp",
            "StrictModes": "no",
            "PidFile": "none",
        }
        (self.folder / "sshd.conf").write_text(
            "".join(f"{name} {value}\n" for name, value in options.items())
        )
        os.makedirs("/run/sshd", exist_ok=True)  # Debian's service makes it, and sshd insists on it
        self._start("login", "sshd", "-D", "-e", "-f", self.folder / "sshd.conf")
        command = ["ssh", "-F", "none", "-p", "2222", "-i", str(identity), "-o", "IdentityAgent=none"]
        command += ["-o", "BatchMode=yes", "-o", f"UserKnownHostsFile={known_hosts}"]
        self.login = SimpleNamespace(
            host=self.address,
            port=2222,
            user=self.account.name,
            identity_file=identity,
            host_key=host_key.public,
            known_hosts=known_hosts,
            command=[*command, f"{self.account.name}@{self.address}"],
        )
        self._wait(lambda: self._listens(2222))

    def _start_controller(self):
        self._start("controller", "slurmctld", "-D")
        self._wait(lambda: self._listens(6817))

    def _start_node(self, name):
        self._start(name, "slurmd", "-D", "-c", "-N", name)

    def _start(self, host, program, *arguments):
        command = [
            *self.account.enter,
            f"--net=/proc/{self._network.pid}/ns/net",
            "unshare",
            "--uts",
            "--mount",
        ]
        command += ["--propagation=slave", "sh", "-ec", _BOOT, "sh", host, self.folder / "hosts"]
        with (self.folder / f"{host}.log").open("a") as log:
            self._daemons[host] = subprocess.Popen(
                [*command, self._programs[program], *arguments],
                env=self.env | {"PATH": self._path},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _wait(self, condition):
        def holds():
            for host, daemon in self._daemons.items():
                assert daemon.poll() is None, f"{host} ended\n{self.logs()}"
            return condition()

        wait_for(holds)

    def _listens(self, port):
        with suppress(OSError), socket.create_connection((self.address, port), 5):
            return True

    def _node_state(self, name):
        return self("sinfo", "--noheader", "--partition=main", f"--nodes={name}", "--format=%T").strip()

    def _reap(self):
        for daemon in self._daemons.values():
            daemon.kill()  # one that has only just started may not be in the namespace yet
            daemon.wait()


def _output(command, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, "input": ""} | options
    run = subprocess.run(list(map(str, command)), **options)
    assert run.returncode == 0, f"{command}: {run.stderr}"
    return run.stdout


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """Shared between tests, so one that fails a node revives it, and one that fills it ends its jobs."""
    with Slurm(kept=[tmp_path_factory.getbasetemp()]) as slurm:
        yield slurm
