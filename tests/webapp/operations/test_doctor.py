import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from jobs import home
from jobs.secrets.actions import create as create_secret
from tests.support import nvml
from tests.support.production import free_port
from tests.support.server import Server
from tests.support.trees import read_tree, write_tree
from webapp.doctor import machine
from webapp.doctor.report import results_of
from webapp.doctor.server import VARIABLES

ROOT = Path(__file__).parents[3]


def faults(subject):
    return [(each.level, f"{each.text} {each.remedy}") for each in results_of(subject) if each.level != "ok"]


def says(subject, level, pattern):
    return any(found == level and re.search(pattern, text) for found, text in faults(subject))


def test_it_knows_each_variable_that_the_settings_read_and_the_manual_has_it():
    source = "".join(
        (ROOT / "webapp" / name).read_text() for name in ("settings.py", "oidc/config.py", "proxy/config.py")
    )
    read = set(re.findall(r'"(RUNYARD_[A-Z_]+)"', source))
    assert len(read) > 25 and read <= set(VARIABLES)
    manual = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    assert [name for name in VARIABLES if name not in manual] == []


def test_doubtful_settings_are_named(settings, monkeypatch):
    monkeypatch.setenv("RUNYARD_REDDIS_URL", "redis://:hidden@host")
    settings.RUNYARD_PUBLIC_URL, settings.RUNYARD_DATASET_ROOTS = "http://runyard.example.com", ["/not/there"]
    assert says("Settings", "warning", "Did you mean RUNYARD_REDIS_URL") and "hidden" not in str(
        faults("Settings")
    )
    assert says("Settings", "warning", "plain HTTP") and says("Settings", "warning", "/not/there")


def test_hosts_and_networks_that_can_match_nothing_are_named(settings):
    settings.ALLOWED_HOSTS = ["[::1]", ".example.com", "https://a.example.com", "b.example.com:8000"]
    settings.RUNYARD_IMPORT_ALLOW = ["minio.example", "10.0.0.0/8", "[fd00::1]", "fd00::/8", "10.0.0.0/99"]
    named = re.findall(r'has "(.*?)"', "".join(text for _, text in faults("Settings")))
    assert named == ["https://a.example.com", "b.example.com:8000", "10.0.0.0/99"]


def test_each_malformed_setting_is_named_and_the_other_checks_go_on(tmp_path):
    wrong = {
        "GRACE_SECONDS": "abc",
        "DISK_RESERVE": "lots",
        "DATABASE_URL": "mysql://a:hidden@b/c",
        "PUBLIC_URL": "x",
    }
    done = Server(tmp_path / "home", env={f"RUNYARD_{name}": text for name, text in wrong.items()}).manage(
        "doctor", "--json"
    )
    rows = json.loads(done.stdout)
    failed = "".join(row["text"] for row in rows if row["level"] == "failure")
    assert [name for name in wrong if name not in failed] == [] and "hidden" not in done.stdout
    assert (done.returncode, rows[-1]["subject"]) == (1, "Git")


def test_a_home_that_is_open_or_newer(settings, tmp_path):
    settings.RUNYARD_HOME = tmp_path / "home"
    home.current().prepare()
    assert faults("Home") == []
    home.current().root.chmod(0o755)
    assert says("Home", "warning", "chmod 700")
    home.current().format.write_text("2")
    assert says("Home", "failure", "Upgrade Runyard")


@pytest.mark.parametrize(
    ("free", "kind", "expected"),
    [
        (1 << 40, "ext4", []),
        (1 << 30, "ext4", ["warning"]),
        (1, "xfs", ["failure"]),
        (1 << 40, "nfs4", ["failure"]),
    ],
)
def test_the_disk(settings, tmp_path, monkeypatch, free, kind, expected):
    settings.RUNYARD_HOME, settings.RUNYARD_DATABASE_URL = tmp_path, ""
    mounts = [
        SimpleNamespace(mountpoint=str(tmp_path), fstype=kind),
        SimpleNamespace(mountpoint="/", fstype="nfs"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert [level for level, _ in faults("Disk")] == expected


def test_a_lost_key(site):
    create_secret(site.owner, "key", "a value")
    home.current().database.touch()
    assert faults("Database") == []
    home.current().encryption_keys.unlink()
    assert says("Database", "failure", "encryption.keys .* is missing")


def test_a_broker_that_is_down(settings):
    settings.RUNYARD_REDIS_URL = f"redis://:hidden@127.0.0.1:{free_port()}/0"
    assert says("Broker", "failure", "does not answer.*Start it") and "hidden" not in str(faults("Broker"))


def test_a_machine_without_sandbox_runtime_or_git(settings, monkeypatch):
    settings.RUNYARD_ISOLATION, settings.RUNYARD_CONTAINER_RUNTIME = "none", None
    monkeypatch.setenv("PATH", "")
    assert says("Sandbox", "warning", "Restart the server without that setting")
    assert says("Containers", "warning", "Podman is not installed.*Install Podman")
    assert says("Git", "warning", "Install git")
    settings.RUNYARD_ISOLATION = "other"
    assert says("Sandbox", "failure", "no isolation mode")


def test_a_card_without_a_driver(tmp_path, monkeypatch):
    def refuse():
        raise machine.pynvml.NVMLError(machine.pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    bus = {"card/vendor": b"0x10de\n", "card/class": b"0x030200\n"}
    bus |= {"its-audio/vendor": b"0x10de\n", "its-audio/class": b"0x040300\n"}
    monkeypatch.setattr(machine, "PCI_DEVICES", write_tree(tmp_path, bus))
    monkeypatch.setattr(machine.pynvml, "nvmlInit", refuse)
    assert says("GPUs", "warning", "has 1 NVIDIA card, but no driver answers.*nvidia-smi")


def test_gpus_that_podman_does_not_know(tmp_path, monkeypatch):
    monkeypatch.setattr(machine.runtimes, "detect", lambda _: {"runtime": "podman", "version": "4.3"})
    monkeypatch.setattr(machine.gpus, "discover", lambda: ["a card"])
    monkeypatch.setattr(machine, "CDI_FOLDERS", [tmp_path / "absent", tmp_path])
    assert says("Containers", "warning", "nvidia-ctk cdi generate")
    (tmp_path / "nvidia.yaml").write_text("kind: nvidia.com/gpu")
    assert faults("Containers") == []


def report(server):
    done = server.manage("doctor", "--json")
    return done.returncode, {row["subject"]: row for row in reversed(json.loads(done.stdout))}


@pytest.mark.full
def test_the_command_changes_nothing_and_fails_only_on_a_failure(server, tmp_path):
    cards = nvml.build(tmp_path, nvml.h100s(2))
    code, rows = report(new := Server(tmp_path / "new", env=cards))
    assert (code, rows["GPUs"]["text"]) == (0, "2 × NVIDIA H100 80GB HBM3") and not new.home.exists()
    assert "A trial job ran" in rows["Sandbox"]["text"]
    code, rows = report(Server(server.home, env=cards | {"CUDA_VISIBLE_DEVICES": "7"}))
    assert (code, rows["Database"]["text"]) == (0, "SQLite, up to date.")
    assert "leaves none of 2 GPUs" in rows["GPUs"]["text"]

    with Server(tmp_path / "used") as used:
        used.run("true")
    before = read_tree(used.home)
    assert report(used)[0] == 0 and read_tree(used.home) == before

    damaged = write_tree(new.home, {"format": b"1", "runyard.sqlite3": b"not a database" * 100})
    done = Server(damaged).manage("doctor")
    assert done.returncode == 1 and re.search(
        r"failure +Database .*damaged.*\n +Restore a backup", done.stdout
    )


@pytest.mark.full
def test_djangos_deployment_check_is_clean_behind_tls_and_pages_lead_there(tmp_path):
    with Server(tmp_path / "home", env={"RUNYARD_PUBLIC_URL": "https://runyard.example.com"}) as server:
        done = server.manage("check", "--deploy", "--fail-level", "WARNING")
        assert done.returncode == 0, done.stderr
        assert server.http.get("/jobs/?a=1").headers["location"] == "https://runyard.example.com/jobs/?a=1"
        public = server.http.get("/sign-in/", headers={"Host": "runyard.example.com"})
        assert (public.status_code, public.headers["strict-transport-security"]) == (200, "max-age=31536000")
        assert server.http.get("/metrics").status_code == 200
