import os
import shutil
import subprocess
from pathlib import Path

import pytest
from django.db import connection
from django.utils import timezone

from jobs import home
from jobs.registry import actions as registry
from jobs.runs import mounts
from jobs.runs.actions import kill
from jobs.runs.results import delete_results
from jobs.storage import commits, snapshots
from jobs.storage.actions import datasets, workspaces
from jobs.storage.models import Workspace
from jobs.storage.volumes import Volume
from runyard import RunyardError, SpecError
from tests.support import needs
from tests.support.trees import read_tree, write_tree


@pytest.fixture
def trained(site):
    job = site.submit()
    write_tree(job.results.root, {"checkpoint-1/w": b"1", "checkpoint-2/w": b"2", "score.txt": b"s"})
    for step in (1, 2, 3):
        job.checkpoints.create(attempt=1, step=step, path=f"checkpoint-{step}", created_at=timezone.now())
    return job


@pytest.mark.parametrize(
    ("part", "target", "seen"),
    [
        ({"checkpoint": "latest"}, "/input-checkpoint", {"w": b"2"}),
        ({"checkpoint": 1, "mount": "/c"}, "/c", {"w": b"1"}),
        ({"path": "score.txt", "mount": "/s"}, "/s", {"score.txt": b"s"}),
    ],
)
def test_part_of_a_result_is_kept_as_it_was_at_submission(site, trained, tmp_path, part, target, seen):
    job = site.submit(inputs=[{"job": trained.pk, **part}])
    shutil.rmtree(trained.results.root)
    (mount,) = mounts.folders(job)
    assert (mount.target, mount.writable, read_tree(Path(mount.source))) == (target, False, seen)
    os.utime(mount.source, (0, 0))
    snapshots.remove_unused()
    assert Path(mount.source).exists()
    kill(site.owner, job)
    snapshots.remove_unused()
    assert not Path(mount.source).exists()


def test_a_link_that_a_job_left_brings_nothing_along(site, trained, tmp_path):
    write_tree(tmp_path / "private", {"key": b"k"})
    (trained.results.root / "out").symlink_to(tmp_path / "private")
    (trained.results.root / "checkpoint-1" / "key").symlink_to(tmp_path / "private" / "key")
    with pytest.raises(SpecError, match='hold no "out"'):
        site.submit(inputs=[{"job": trained.pk, "path": "out"}])
    (mount,) = mounts.folders(site.submit(inputs=[{"job": trained.pk, "checkpoint": 1}]))
    assert os.listdir(mount.source) == ["w"]


def test_inputs_are_the_teams_own(site, trained):
    site.push_model("m")
    with pytest.raises(SpecError) as refusal:
        site.submit(site.outsider, inputs=[{"job": trained.pk}, {"model": "m"}])
    assert set(refusal.value.errors) == {"inputs.0.job", "inputs.1.model"}
    with pytest.raises(SpecError, match=r"no checkpoint of step 3\. Choose from: 1, 2"):
        site.submit(inputs=[{"job": trained.pk, "checkpoint": 3}])


@pytest.mark.parametrize(
    ("shares", "modes"),
    [
        ({}, {"owner": "rw"}),
        ({"default": "ro"}, {"owner": "rw", "teammate": "ro", "lead": "ro", "viewer": "ro"}),
        ({"default": "rw"}, {"owner": "rw", "teammate": "rw", "lead": "rw", "viewer": "ro"}),
        ({"other": "rw"}, {"owner": "rw", "outsider": "rw"}),
        (
            {"other": "ro", "default": "rw"},
            {"owner": "rw", "teammate": "rw", "lead": "rw", "viewer": "ro", "outsider": "ro"},
        ),
    ],
)
def test_sharing_decides_who_sees_writes_and_mounts(site, shares, modes):
    workspace = workspaces.create(site.owner, "w")
    for team, mode in shares.items():
        workspaces.share(site.owner, workspace, team, mode)

    def mountable(user, mode):
        try:
            return bool(site.submit(user, workspaces=[{"name": "w", "mode": mode}]))
        except SpecError:
            return False

    for person in ("owner", "teammate", "lead", "viewer", "outsider"):
        user = getattr(site, person)
        expected = (person in modes, modes.get(person) == "rw")
        assert (workspace in Workspace.objects.visible_to(user), workspace.is_writable_by(user)) == expected
        if person != "viewer":
            assert (mountable(user, "ro"), mountable(user, "rw")) == expected


def test_a_shared_workspace_does_not_take_the_place_of_the_teams_own(site):
    own, foreign = workspaces.create(site.owner, "w"), workspaces.create(site.outsider, "w")
    workspaces.share(site.outsider, foreign, "default")
    job = site.submit(workspaces=[{"name": "w"}, {"name": "other/w", "mount": "/theirs"}])
    assert [mount.source for mount in mounts.folders(job)] == [str(own.volume.root), str(foreign.volume.root)]


@pytest.mark.parametrize("folder", ["", "bert"])
@pytest.mark.parametrize("then", ["status", "pack-refs --all", "checkout --detach"])
def test_a_workspaces_commit_is_noted(site, folder, then):
    volume = workspaces.create(site.owner, "w").volume

    def git(arguments):
        command = [
            needs.program("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            *arguments.split(),
        ]
        return subprocess.run(
            command, cwd=volume.root / folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    (volume.root / folder).mkdir(exist_ok=True)
    git("init -b topic/one")
    assert commits.checked_out(volume) is None
    git("commit --allow-empty -m first")
    git(then)
    assert site.submit(workspaces=[{"name": "w"}]).resolved["workspaces"][0]["commit"] == git(
        "rev-parse HEAD"
    )


def test_a_link_to_a_folder_of_the_results_is_followed_and_what_is_left_out_is_named(site, trained):
    checkpoint = trained.results.root / "checkpoint-2"
    (checkpoint / "base").symlink_to("../checkpoint-1")
    (checkpoint / "cache").symlink_to("/nowhere")
    (checkpoint / "again").symlink_to(".")
    job = site.submit(inputs=[{"job": trained.pk, "checkpoint": 2}])
    assert read_tree(Path(mounts.folders(job)[0].source)) == {"w": b"2", "base/w": b"1"}
    assert '"checkpoint-2/cache", "checkpoint-2/again"' in job.events.last().message


def test_a_part_without_files_is_refused(site, trained):
    (trained.results.root / "empty").mkdir()
    with pytest.raises(SpecError, match="no files"):
        site.submit(inputs=[{"job": trained.pk, "path": "empty"}])


def after_each_link(monkeypatch, action):
    adopt = Volume.adopt
    monkeypatch.setattr(Volume, "adopt", lambda *arguments: (adopt(*arguments), action()))


def test_a_checkpoint_that_is_being_rotated_away_is_refused(site, trained, monkeypatch):
    after_each_link(monkeypatch, (trained.results.root / "checkpoint-1" / "w").unlink)
    with pytest.raises(SpecError, match="changed or deleted"):
        site.submit(inputs=[{"job": trained.pk, "checkpoint": 1}])
    assert not list(home.current().snapshots.iterdir())


def test_the_database_is_not_locked_while_a_submission_reads_files(site, trained, monkeypatch):
    workspaces.create(site.owner, "w")
    depths = []
    after_each_link(monkeypatch, lambda: depths.append(len(connection.atomic_blocks)))
    monkeypatch.setattr(commits, "checked_out", lambda _: depths.append(len(connection.atomic_blocks)))
    site.submit(inputs=[{"job": trained.pk, "checkpoint": 1}], workspaces=[{"name": "w"}])
    assert depths == [len(connection.atomic_blocks)] * 2


@pytest.mark.parametrize("field", ["datasets.0.name", "workspaces.0.name", "inputs.0.model", "inputs.1.job"])
def test_what_is_deleted_during_a_submission_refuses_it(site, trained, monkeypatch, field):
    kill(site.owner, trained)
    delete, doomed = {
        "datasets.0.name": (datasets.delete_version, site.push("d")),
        "workspaces.0.name": (workspaces.delete, workspaces.create(site.owner, "w")),
        "inputs.0.model": (registry.delete_version, site.push_model("m")),
        "inputs.1.job": (delete_results, trained),
    }[field]
    after_each_link(monkeypatch, lambda: delete(site.owner, doomed))
    inputs = [{"model": "m"}, {"job": trained.pk, "checkpoint": 1}]
    with pytest.raises(SpecError, match="deleted") as refusal:
        site.submit(datasets=[{"name": "d"}], workspaces=[{"name": "w"}], inputs=inputs)
    assert (list(refusal.value.errors), list(home.current().snapshots.iterdir())) == ([field], [])


def test_a_queued_job_loses_what_is_no_longer_shared_with_it(site):
    workspace = workspaces.create(site.owner, "w")
    workspaces.share(site.owner, workspace)
    job = site.submit(site.teammate, workspaces=[{"name": "w"}])
    workspaces.share(site.owner, workspace, mode="ro")
    with pytest.raises(RunyardError, match="no longer shared"):
        mounts.folders(job)


def test_a_teams_admins_get_the_private_workspace_of_someone_who_left(site):
    workspace = workspaces.create(site.owner, "w")
    site.owner.memberships.all().delete()
    sees = [
        workspace in Workspace.objects.visible_to(user)
        for user in (site.owner, site.teammate, site.outsider, site.lead)
    ]
    assert sees == [False, False, False, True]
    workspaces.delete(site.lead, workspace)
