import os
import subprocess
import sys

import pytest

from tests.support import needs
from tests.support.replicas import need_mode
from training.supervisor import interpreter
from training.supervisor.isolation import Isolation, advice_for, detect, reserved_paths
from training.supervisor.paths import is_within


def test_bubblewrap_is_preferred():
    need_mode("bubblewrap")
    assert detect() == Isolation("bubblewrap", "")


def test_namespaces_serve_where_bubblewrap_is_missing(monkeypatch, tmp_path):
    need_mode("namespaces")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert detect() == Isolation("namespaces", "")
    with pytest.raises(ValueError, match="not installed"):
        detect("bubblewrap")


def test_a_bubblewrap_that_fails_is_refused_in_its_own_words(monkeypatch, tmp_path):
    need_mode("namespaces")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ValueError, match="uid map: denied"):
        detect("bubblewrap")


def test_where_the_kernel_grants_no_namespaces_there_is_advice():
    need_mode("namespaces")
    # The limit is that of the test's own user namespace, not the machine's.
    script = 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"'
    code = "from training.supervisor.isolation import detect; print(*vars(detect()).values())"
    command = [
        needs.program("unshare"),
        "--map-root-user",
        "sh",
        "-c",
        script,
        "sh",
        sys.executable,
        "-c",
        code,
    ]
    answer = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert answer.startswith("none ")
    assert "no real mounts" in answer


@pytest.mark.parametrize(
    ("file", "content", "remedy"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "bwrap-userns-restrict"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
        ("proc/sys/user/max_user_namespaces", "0\n", "max_user_namespaces="),
        (".dockerenv", "", "--security-opt"),
        ("unrelated", "", "the cause"),
    ],
)
def test_advice_fits_the_machine(tmp_path, monkeypatch, file, content, remedy):
    monkeypatch.setattr(sys, "platform", "linux")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(content)
    assert remedy in advice_for("the cause", tmp_path)


def test_macos_runs_without_isolation_and_says_so(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    found = detect()
    assert found.mode == "none"
    assert found.advice.startswith("macOS")


def test_a_mode_can_be_forced_off_but_not_invented():
    assert "switched off" in detect("none").advice
    with pytest.raises(ValueError, match="bubblewrap, namespaces, none"):
        detect("docker")


def test_reserved_paths_cover_python_and_our_packages():
    for needed in (os.__file__, pytest.__file__, interpreter.__file__):
        assert any(is_within(needed, folder) for folder in ["/usr", *reserved_paths()])
