import json
from pathlib import Path

from training.supervisor.command import with_host_paths
from training.supervisor.environment import inherited

REPORT = """
import getpass, json, os, pwd, socket, sys, tempfile
from runyard import track
for folder in (os.environ["HOME"], tempfile.gettempdir(), os.path.dirname(os.environ["HF_HOME"])):
    open(os.path.join(folder, "written"), "w").close()
socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp(prefix="pymp-") + "/listener-12345678")
track.log({"loss": 1})
print(json.dumps({
    **os.environ,
    "prefix": sys.prefix,
    "users": [getpass.getuser(), pwd.getpwuid(os.getuid()).pw_name],
    "localhost": socket.gethostbyname("localhost"),
    "resolver": open("/etc/resolv.conf").read(),
    "certificate": open(os.environ["SSL_CERT_FILE"]).read(),
}))
"""


def test_a_job_gets_its_variables_and_a_working_python(each_mode, tmp_path, monkeypatch):
    home = tmp_path / "operator"
    home.mkdir()
    (home / "real.pem").write_text("certificate")
    (home / "ca.pem").symlink_to(home / "real.pem")
    host = {"SSL_CERT_FILE": str(home / "ca.pem"), "HF_TOKEN": "secret", "HF_HOME": str(home), "OTHER": "x"}
    for name, value in (host | {"HF_HUB_OFFLINE": "1", "PIP_RETRIES": "1"}).items():
        monkeypatch.setenv(name, value)
    replica = each_mode.python(
        REPORT, hidden=[str(home)], cpus=5, processes=2, replica=1, replicas=3, env={"PIP_RETRIES": "2"}
    )
    seen = json.loads(replica.succeed())

    expected = {
        **dict.fromkeys(["RUNYARD_JOB_ID", "NGC_JOB_ID"], "7"),
        **dict.fromkeys(["NODE_RANK", "NGC_ARRAY_INDEX", "RUNYARD_ATTEMPT", "HF_HUB_OFFLINE"], "1"),
        **dict.fromkeys(["NUM_NODES", "NGC_ARRAY_SIZE"], "3"),
        **dict.fromkeys(["MASTER_ADDR", "NGC_MASTER_ADDR", "localhost"], "127.0.0.1"),
        **dict.fromkeys(["OMP_NUM_THREADS", "PIP_RETRIES"], "2"),
        **dict.fromkeys(["HF_TOKEN", "OTHER"]),
        "MASTER_PORT": str(replica.launch.master_port),
        "CUDA_VISIBLE_DEVICES": "",
        "prefix": seen["VIRTUAL_ENV"],
        "users": [seen["USER"]] * 2,
        "resolver": Path("/etc/resolv.conf").read_text(),
        "certificate": "certificate",
    }
    assert {name: seen.get(name) for name in expected} == expected
    assert (tmp_path / "cache" / "written").exists()
    assert replica.curves() == {"loss": [(0, 1)]}


def test_the_jobs_variables_reach_only_the_job(each_mode):
    # Either would break a Python that it reached, and the loader complains once for each program.
    env = {"PYTHONHOME": "/nowhere", "LD_PRELOAD": "/nowhere.so", "PATH": "/nowhere"}
    log = each_mode.start("echo $PYTHONHOME", env=env).succeed()
    assert log.endswith("\n/nowhere\n")
    assert log.count("/nowhere.so") == 1


def test_a_job_starts_with_default_signals_and_no_open_files_of_ours(each_mode):
    log = each_mode.start("yes | head -1; grep SigIgn /proc/self/status; ls /proc/$$/fd; cat").succeed()
    first, _, ignored, *descriptors = log.split()
    # Signals above 31 are the C library's own.
    assert (first, int(ignored, 16) & 0x7FFFFFFF, descriptors) == ("y", 0, ["0", "1", "2"])


def test_settings_pass_but_credentials_and_the_operators_folders_do_not():
    harmless = {
        "https_proxy": "http://proxy:3128",
        "PIP_INDEX_URL": "https://mirror.example/@team/simple",
        "HF_ENDPOINT": "https://hub.example",
        "NCCL_DEBUG": "INFO",
    }
    private = [
        "HF_TOKEN",
        "HF_TOKEN_PATH",
        "HF_HUB_CACHE",
        "PIP_CACHE_DIR",
        "PIP_PASSWORD",
        "AWS_SECRET_ACCESS_KEY",
    ]
    in_urls = {
        "HTTP_PROXY": "me:pw@proxy:3128",
        "PIP_EXTRA_INDEX_URL": "https://a.example https://t@b.example",
    }
    assert inherited(harmless | dict.fromkeys(private, "x") | in_urls) == (harmless, sorted(in_urls))


def test_without_real_mounts_paths_at_or_under_a_mount_point_are_translated(bench):
    data = bench.mount("/data")
    untouched = ["/database", "see /data", "key=/data", "data", ""]
    launch = bench.prepare(
        script="/data/train.py",
        args=["/data", "--in=/data/a=b/", *untouched],
        params={"files": ["/data/a", {"deep": "/results/b"}], "steps": 3, "mix": '["/data/a"]'},
        env={"WHERE": "/data/c"},
        mounts=[data],
    ).launch
    results, host = launch.results.source, with_host_paths(launch)
    assert (host.script, host.workdir) == (f"{data.source}/train.py", results)
    assert host.args == [data.source, f"--in={data.source}/a=b/", *untouched]
    assert host.params.pop("mix") == f'["{data.source}/a"]'
    assert host.params == {"files": [f"{data.source}/a", {"deep": f"{results}/b"}], "steps": 3}
    assert host.env == {"WHERE": f"{data.source}/c"}
