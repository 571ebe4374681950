import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from jobs.executors.local import LocalExecutor
from tests.support import needs
from tests.support.replicas import SANDBOXES, Bench, need_mode
from training.supervisor import interpreter
from training.supervisor.launch import Mount

# Prints what is wrong, and so nothing in a sound sandbox.
INSPECTION = """
for folder in /data /input/x /home/x /opt/ml/input /tmp/inside; do
    [ "$(cat $folder/file)" = content ] || echo "unreadable: $folder"
done
mount -o remount,rw,bind /data 2>/dev/null && echo "remounted"
unshare -Urm mount -o remount,rw,bind /data 2>/dev/null && echo "remounted in a namespace"
for path in /data /data/file / /usr /etc /etc/passwd /dev /run/runyard /run/runyard/python /sys/kernel \\
        /proc/sys/kernel/core_pattern /proc/sysrq-trigger \\
        "$(python -c 'import sys; print(sys.base_prefix)')"; do
    [ -w $path ] && echo "writable: $path"
done
for folder in /workspace/mount /results /tmp /dev/shm ~; do touch $folder/new; done
grep -E "^Cap(Inh|Prm|Eff|Amb)" /proc/self/status | grep -v 0000000000000000
grep -q 'NoNewPrivs:.1' /proc/self/status || echo "may gain privileges"
grep -q init.py /proc/1/cmdline || echo "sees the host's processes"
for path in /etc/shadow /etc/gshadow /etc/ssh /etc/ssl/private /var/log /dev/kmsg $UNSEEN; do
    [ -e $path ] && echo "visible: $path"
done
python -c 'import os; from runyard import track; os.openpty(); track.log({"loss": 1})'
"""
SERVER = """
import sys, time
from jobs.executors.local import Launch, LocalExecutor, Spool
executor, spool = LocalExecutor(), Spool(sys.argv[1])
executor.start(spool, Launch.from_json(sys.argv[2]))
while not executor.poll([spool])[0].exit:
    time.sleep(0.02)
executor.cleanup(spool)
"""


def inspect(bench):
    mounts = [bench.mount(path) for path in ("/data", "/input/x", "/home/x", "/opt/ml/input", "/tmp/inside")]
    mounts.append(bench.mount("/workspace/mount", writable=True))
    unseen = f"{mounts[0].source} {bench.folder}/job-0 {__file__}"
    return bench.prepare(INSPECTION, mounts=mounts, env={"UNSEEN": unseen})


def test_a_job_sees_its_mounts_and_a_read_only_system_and_nothing_else(sandbox):
    replica = inspect(sandbox).start()
    assert replica.succeed() == ""
    assert os.path.exists(f"{replica.launch.mounts[-1].source}/new")
    assert len(replica.curves()) == 1


@pytest.mark.parametrize("mode", SANDBOXES)
def test_the_same_holds_for_a_server_that_is_not_root(mode):
    need_mode(mode)
    as_root = os.getuid() == 0
    # Root's own Python and checkout may lie where no other user can go.
    python = needs.program("/usr/bin/python3") if as_root else sys.executable
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for package in ("runyard", "training/formats", "training/supervisor", "jobs/executors"):
            shutil.copytree(Path(interpreter.SUPERVISOR).parents[1] / package, folder / "code" / package)
        replica = inspect(Bench(folder, mode, LocalExecutor()))
        launch = replace(replica.launch, command=INSPECTION + "mkdir -p ~/a/b; chmod 0 ~/a; sleep 1.2")
        if as_root:
            subprocess.run(["chown", "-R", "54321:54321", folder], check=True)
        user = {"user": 54321, "group": 54321, "extra_groups": []} if as_root else {}
        command = [python, "-c", SERVER, replica.spool.folder, launch.to_json()]
        subprocess.run(command, cwd=folder / "code", check=True, **user)
        assert replica.succeed() == ""
        assert None not in replica.events("sample")[0]["devices"]["job"].values()
        assert not replica.spool.scratch.exists()


def test_hidden_folders_and_the_spool_stay_hidden_inside_a_mount(sandbox, tmp_path):
    (tmp_path / "server/keys").mkdir(parents=True)
    (tmp_path / "server/secret").touch()
    replica = sandbox.start(
        "cd /all; find server job-0/spool -mindepth 1; touch job-0/spool/new 2>/dev/null && echo wrote; ls",
        mounts=[Mount(str(tmp_path), "/all", True, "ALL")],
        hidden=[str(tmp_path / name) for name in ("server", "server/keys", "absent")],
    )
    assert replica.succeed().split() == ["cache", "job-0", "server"]


def test_a_hidden_folder_under_the_system_is_absent_and_python_under_a_hidden_one_works(sandbox):
    hidden = ["/usr/include", os.path.dirname(sys.prefix), os.path.dirname(sys.base_prefix), "/", "/bin"]
    replica = sandbox.start(
        "python -c 'print(1)'; ls -d /usr/include /usr/share 2>/dev/null; :", hidden=hidden
    )
    assert replica.succeed() == "1\n/usr/share\n"


def test_the_metrics_file_cannot_be_swapped(sandbox):
    command = 'ln -sf /etc/passwd "$RUNYARD_METRICS" 2>/dev/null; echo \'{"a": 1}\' >> "$RUNYARD_METRICS"'
    replica = sandbox.start(command)
    replica.succeed()
    assert replica.curves() == {"a": [(0, 1)]}


def test_a_mount_point_over_python_is_refused(sandbox):
    record = sandbox.start("true", mounts=[sandbox.mount(sys.prefix)]).wait()
    assert record.cause == "setup"
    assert "every job needs" in record.message


def test_a_sandbox_that_cannot_be_built_is_a_setup_failure_with_the_cause(sandbox):
    record = sandbox.start("true", mounts=[sandbox.mount("/data"), sandbox.mount("/data/file/inner")]).wait()
    assert (record.cause, record.exit_code) == ("setup", None)
    assert "/data/file" in record.message


def test_a_linked_resolver_a_private_key_submounts_and_an_unknown_hostname_are_handled(sandbox):
    """The odd host is made in namespaces of the test's own."""
    data = sandbox.mount("/data")
    Path(data.source, "disk two").mkdir()
    command = """
cat /etc/resolv.conf; ls /run/resolve '/data/disk two'
touch '/data/disk two/new' 2>/dev/null || echo read-only
ls /etc/ssl
python -c 'import socket; print(socket.gethostbyname(socket.gethostname()))'
"""
    replica = sandbox.prepare(command, mounts=[data])
    host = f"""
set -e
hostname unknown-to-dns
mount -t tmpfs -o noexec none '{data.source}/disk two'; touch '{data.source}/disk two/inner'
mount -t tmpfs none /run; mkdir /run/resolve
echo nameserver 127.0.0.53 | tee /run/resolve/stub /run/resolve/other
mount -t tmpfs none /etc; ln -s ../run/resolve/stub /etc/resolv.conf
mkdir /etc/ssl; touch /etc/ssl/public.pem /etc/ssl/host.key; chmod 600 /etc/ssl/host.key
exec "$@"
"""
    unshare = [
        needs.program("unshare"),
        "--map-root-user",
        "--mount",
        "--uts",
        "--net",
        "sh",
        "-c",
        host,
        "sh",
    ]
    subprocess.run(
        [*unshare, sys.executable, "-c", SERVER, replica.spool.folder, replica.launch.to_json()], check=True
    )
    assert replica.succeed().splitlines() == [
        "nameserver 127.0.0.53",
        *("/data/disk two:", "inner", "", "/run/resolve:", "stub"),
        "read-only",
        "public.pem",
        "127.0.0.1",
    ]
