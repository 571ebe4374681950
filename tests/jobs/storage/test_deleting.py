import subprocess

import pytest
from django.core.exceptions import PermissionDenied

from jobs.accounts.models import AuditEntry
from jobs.registry import actions as registry
from jobs.runs.actions import kill
from jobs.runs.results import delete_results
from jobs.storage import discards
from jobs.storage.actions import datasets, workspaces
from jobs.storage.models import Discard
from runyard.errors import Conflict, SpecError


def ended_job(site):
    kill(site.owner, job := site.submit())
    return job


def dataset_version(site):
    version = site.push("d")
    return {"datasets": [{"name": "d"}]}, version.volume, lambda user: datasets.delete_version(user, version)


def dataset(site):
    version, _ = site.push("d"), site.push("d")
    return (
        {"datasets": [{"name": "d:1"}]},
        version.volume,
        lambda user: datasets.delete(user, version.dataset),
    )


def model_version(site):
    version = site.push_model("m")
    return {"inputs": [{"model": "m"}]}, version.volume, lambda user: registry.delete_version(user, version)


def model(site):
    version = site.push_model("m")
    return {"inputs": [{"model": "m:1"}]}, version.volume, lambda user: registry.delete(user, version.model)


def workspace(site):
    made = workspaces.create(site.owner, "w")
    return {"workspaces": [{"name": "w"}]}, made.volume, lambda user: workspaces.delete(user, made)


def results(site):
    job = ended_job(site)
    return {"inputs": [{"job": job.pk}]}, job.results, lambda user: delete_results(user, job)


@pytest.mark.parametrize("make", [dataset_version, dataset, model_version, model, workspace, results])
def test_what_a_job_mounts_stays_until_the_job_ends(site, make):
    mounts, volume, delete = make(site)
    job = site.submit(**mounts)
    with pytest.raises(Conflict, match=f"job {job.pk}"):
        delete(site.owner)
    assert not Discard.objects.exists()
    kill(site.owner, job)
    with pytest.raises(PermissionDenied):
        delete(site.teammate)
    delete(site.lead)
    discards.purge()
    assert not volume.root.exists()
    assert not Discard.objects.exists()
    entry = AuditEntry.objects.first()
    assert (entry.user, entry.team, entry.action.partition(".")[2]) == (site.lead, site.team, "delete")
    with pytest.raises(SpecError):
        site.submit(**mounts)


def test_a_deleted_versions_number_is_not_given_out_again(site):
    datasets.delete_version(site.owner, site.push("d"))
    assert site.push("d").number == 2


def test_the_results_of_a_job_that_has_not_ended_stay(site):
    with pytest.raises(Conflict, match="once it has ended"):
        delete_results(site.owner, site.submit())


def test_a_purge_follows_no_link_and_is_not_stopped_by_what_a_job_did(site, tmp_path):
    job = ended_job(site)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "a").touch()
    (job.results.root / "link").symlink_to(tmp_path / "outside")
    (job.results.root / "locked" / "inner").mkdir(parents=True)
    (job.results.root / "locked").chmod(0)
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=job.results.root, check=True)
    delete_results(site.owner, job)
    discards.purge()
    assert (job.results.root.exists(), (tmp_path / "outside" / "a").exists()) == (False, True)
