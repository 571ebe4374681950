"""What a Kubernetes node takes for its machine: network, mount, PID and cgroup namespaces of its own."""

import ctypes
import os
import random
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support import needs
from tests.support.waiting import wait_for

_CGROUPS = Path("/sys/fs/cgroup")
_CLONE_NEWNET = 0x40000000
# The kubelet would write these unless it finds them so.
_SYSCTLS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}
# Reaps orphans, and takes every process with it when the test's process is gone.
_INIT = "import signal as s, sys; s.signal(s.SIGCHLD, s.SIG_IGN); print(flush=True); sys.stdin.read()"
_MOUNTS = """
for place in /run /var/lib /var/log; do mount -n -t tmpfs -o mode=755 tmpfs $place; done
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
"""


class Machine:
    """It has no route but to the test's namespace, so nothing in it can reach a public registry."""

    def __init__(self, folder, cpus):
        self._folder, self._cpus, self._groups, self._daemons = folder, cpus, {}, {}
        # Without the developer's proxies and settings.
        self._env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "HOME": str(folder)}

    def __enter__(self):
        self._ip = needs.program("ip", "/usr/sbin/ip")
        with ExitStack() as stack:
            self._make_cgroups(stack)
            self._make_namespaces(stack)
            self._make_link(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, *command, stdin=None):
        run = subprocess.run(self._inside(command), env=self._env, input=stdin, capture_output=True)
        assert run.returncode == 0, run.stderr.decode()
        return run.stdout.decode()

    def start(self, name, *arguments):
        command = self._in_cgroups(self._inside([needs.program(name), *arguments]))
        with (self._folder / f"{name}.log").open("a") as log:
            self._daemons[name] = subprocess.Popen(
                command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def send(self, name, number):
        for child in psutil.Process(self._daemons[name].pid).children():  # of nsenter
            child.send_signal(number)

    def kill(self, name):
        self.send(name, signal.SIGKILL)
        self._daemons.pop(name).wait()

    @contextmanager
    def paused(self, name):
        self.send(name, signal.SIGSTOP)
        try:
            yield
        finally:
            # nsenter has stopped with its child, and wakes it.
            self._daemons[name].send_signal(signal.SIGCONT)

    def check(self):
        for name, daemon in self._daemons.items():
            log = self._folder / f"{name}.log"
            assert daemon.poll() is None, f"{name} ended:\n{log.read_text()[-3000:]}"

    @contextmanager
    def relaying(self, port):
        """From `address:port` in here to the same port of the test's loopback."""
        with _Relay((self.address, port), _Relayed, bind_and_activate=False) as relay:
            relay.socket.close()
            # A thread that ends afterwards, as entering a namespace changes the whole thread.
            with ThreadPoolExecutor(1) as pool:
                relay.socket = pool.submit(self._listen, port).result()
            threading.Thread(target=relay.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield
            finally:
                relay.shutdown()

    def _listen(self, port):
        with open(f"/proc/{self._init.pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns")
        return socket.create_server((self.address, port))

    def _inside(self, command):
        return ["nsenter", f"--target={self._init.pid}", "--mount", "--net", "--pid", "--cgroup", *command]

    def _in_cgroups(self, command):
        joins = "".join(f"echo $$ > '{group}/cgroup.procs'; " for group in self._groups.values())
        return ["sh", "-ec", f'{joins}exec "$@"', "sh", *command]

    def _make_cgroups(self, stack):
        """Below the test's own, so that their limits hold for the pods too."""
        if not (_CGROUPS / "memory").is_dir():
            pytest.skip("the Kubernetes bed needs cgroup v1")
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            hierarchy = _CGROUPS / (controllers.removeprefix("name=") or "unified")
            if not hierarchy.is_dir():
                continue
            group = self._groups[hierarchy] = hierarchy / own.lstrip("/") / self._folder.name
            group.mkdir()
            stack.callback(wait_for, lambda group=group: _remove_cgroup(group))
            if controllers == "cpuset":  # it starts with none, and would take no process
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (group / name).write_text((group.parent / name).read_text())

    def _make_namespaces(self, stack):
        binds = {group: hierarchy for hierarchy, group in self._groups.items()} | self._false_files()
        script = _MOUNTS + "".join(f"mount --bind '{source}' '{place}'\n" for source, place in binds.items())
        script += 'mount --make-rshared /\nip link set lo up\nexec "$@"'
        unshare = ["unshare", "--net", "--pid", "--cgroup", "--kill-child", "--mount-proc"]
        # As a slave it lets go of what others unmount, and passes none of its own mounts back.
        command = [*unshare, "--propagation=slave", "sh", "-ec", script, "sh", sys.executable, "-ISc", _INIT]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        holder = subprocess.Popen(self._in_cgroups(command), env=self._env, start_new_session=True, **pipes)
        stack.enter_context(holder)
        assert holder.stdout.readline(), holder.stderr.read().decode()
        [self._init] = psutil.Process(holder.pid).children()
        stack.callback(self._end_processes)

    def _end_processes(self):
        with suppress(psutil.NoSuchProcess):
            self._init.kill()
        for daemon in self._daemons.values():
            daemon.wait()

    def _false_files(self):
        """Containers mount a /sys and a /proc of their own, so these deceive the daemons alone."""
        files = {f"sys/{name}": value for name, value in _SYSCTLS.items()}
        files["cpu/online"] = f"0-{self._cpus - 1}"
        for cpu in range(self._cpus):
            topology = f"cpu/cpu{cpu}/topology"
            files |= {f"{topology}/core_id": cpu, f"{topology}/physical_package_id": 0}
        false = self._folder / "false"
        for name, value in files.items():
            (false / name).parent.mkdir(parents=True, exist_ok=True)
            (false / name).write_text(f"{value}\n")
        (false / "node").mkdir()
        system = Path("/sys/devices/system")
        binds = {false / name: system / name for name in ("cpu", "node") if (system / name).exists()}
        return binds | {false / "sys" / name: f"/proc/sys/{name}" for name in _SYSCTLS}

    def _make_link(self, stack):
        """The kernel gives a link's name out once, which reserves the subnet of the same number."""
        for number in random.SystemRandom().sample(range(256), 16):
            link, subnet = f"runyard-k{number}", f"10.231.{number}"
            peer = ["peer", "name", "eth0", "netns", str(self._init.pid)]
            made = subprocess.run([self._ip, "link", "add", link, "type", "veth", *peer], capture_output=True)
            if made.returncode == 0:
                break
        assert made.returncode == 0, made.stderr.decode()
        stack.callback(subprocess.run, [self._ip, "link", "delete", link])
        self.address = f"{subnet}.2"
        outside = f"address add {subnet}.1/30 dev {link}\nlink set {link} up\n"
        subprocess.run([self._ip, "-batch", "-"], input=outside.encode(), check=True)
        inside = f"address add {self.address}/30 dev eth0\nlink set eth0 up\n"
        self.run("ip", "-batch", "-", stdin=inside.encode())


class _Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        target = ("127.0.0.1", self.server.server_address[1])
        with suppress(OSError), socket.create_connection(target) as outside:
            sending = threading.Thread(target=_copy, args=[self.request, outside], daemon=True)
            sending.start()
            _copy(outside, self.request)
            sending.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _remove_cgroup(group):
    with suppress(OSError):  # busy until its last process is gone
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    return not group.exists()
