import sys

import pytest
from django.core.exceptions import PermissionDenied

from jobs import home
from jobs.compute.models import Cluster, InstanceType
from jobs.runs import actions
from jobs.runs.models import Job
from jobs.storage.actions.workspaces import create as create_workspace
from runyard import JobSpec, SpecError


def errors(site, user=None, **spec):
    with pytest.raises(SpecError) as refusal:
        site.submit(user, **spec)
    assert not Job.objects.exists()
    return {field: " ".join(messages) for field, messages in refusal.value.errors.items()}


def test_the_spec_is_kept_as_submitted_and_defaults_are_pinned_beside_it(site):
    site.push("wiki")
    job = site.submit(datasets=[{"name": "wiki"}])
    site.push("wiki")
    job.refresh_from_db()
    assert job.spec == {"name": "test", "datasets": [{"name": "wiki"}], "command": "true"}
    assert (job.state, job.instance.name, job.team) == ("queued", "cpu.1", site.team)
    assert [(pin["version"], pin["mount"]) for pin in job.resolved["datasets"]] == [(1, "/input/wiki")]


def test_every_unknown_name_is_reported_at_once_with_the_fix(site):
    site.push("wikitext")
    mounts = [{"name": "wikitxt", "mount": "/a"}, {"name": "wikitext:7", "mount": "/b"}]
    found = errors(site, instance="cpu.3", datasets=mounts, workspaces=[{"name": "code"}], recipe="causal_lm")
    assert found["instance"].endswith("Choose from: cpu.1, cpu.2, cpu.4.")
    assert found["datasets.0.name"].endswith('Did you mean "wikitext"?')
    assert found["datasets.1.name"].endswith("The newest is 1.")
    assert "runyard workspace create code" in found["workspaces.0.name"]
    assert found["recipe"].endswith('Did you mean "causal-lm"?')


def test_an_unknown_cluster_is_refused(site):
    assert "local" in errors(site, cluster="cloud")["cluster"]


def test_a_job_that_no_node_could_ever_fit_is_refused(site):
    InstanceType.objects.create(cluster=Cluster.objects.get(), name="huge", cpus=64, memory_bytes=1)
    assert "could ever fit huge" in errors(site, instance="huge")["instance"]


def test_a_recipe_cannot_have_more_processes_than_gpus(site):
    site.set_hardware(gpus=[{"uuid": "GPU-0", "name": "T4", "kind": "t4.15g", "memory_bytes": 1}])
    assert "1 GPU" in errors(site, instance="t4.15g.1", recipe="causal-lm", processes=2)["processes"]


def test_a_mount_cannot_cover_the_jobs_python(site):
    assert list(errors(site, results=sys.prefix)) == ["results"]


def test_other_peoples_data_cannot_be_mounted_or_guessed_at(site):
    site.push("private-data")
    create_workspace(site.owner, "private-code")
    assert (
        "private-data"
        not in errors(site, site.outsider, datasets=[{"name": "private-dat"}])["datasets.0.name"]
    )
    assert list(errors(site, site.outsider, datasets=[{"name": "private-data"}])) == ["datasets.0.name"]
    assert list(errors(site, site.teammate, workspaces=[{"name": "private-code"}])) == ["workspaces.0.name"]


def test_a_viewer_cannot_submit(site):
    with pytest.raises(PermissionDenied):
        site.submit(site.viewer)


def test_recipe_parameters_are_checked_by_field(site):
    found = errors(site, recipe="causal-lm", params={"max_step": 1, "batch_size": 0, "learning_rate": "fast"})
    assert sorted(found) == ["params.batch_size", "params.learning_rate", "params.max_step"]
    assert found["params.max_step"].endswith('Did you mean "max_steps"?')


def test_recipe_parameters_get_the_recipes_types(site):
    spec = JobSpec.from_yaml(
        "{name: a, recipe: causal-lm, params: {dropout: 0.10, model: 3.10, learning_rate: 1e-4}}"
    )
    assert actions.submit(site.owner, spec).spec["params"] == {
        "dropout": 0.1,
        "model": "3.10",
        "learning_rate": 1e-4,
    }


def test_a_recipe_trains_on_the_mounted_dataset_unless_that_is_ambiguous(site):
    site.push("a")
    site.push("b")
    both = [{"name": "a", "mount": "/a"}, {"name": "b", "mount": "/b"}]
    assert "/a or /b" in errors(site, recipe="causal-lm", datasets=both)["params.train_data"]
    job = site.submit(recipe="causal-lm", datasets=both, params={"eval_data": "/a"})
    assert job.resolved["params"]["train_data"] == "/b"


@pytest.mark.parametrize(
    "params", [{"eval_data": "/ev"}, {"eval_data": "/ev/test.txt"}, {"model": "/ev//gpt2/"}]
)
def test_a_dataset_mounted_for_something_else_is_never_trained_on_by_default(site, params):
    site.push("ev")
    found = errors(site, recipe="causal-lm", datasets=[{"name": "ev", "mount": "/ev"}], params=params)
    assert list(found) == ["params.train_data"]


def test_only_evaluating_needs_no_training_data(site):
    site.push("ev")
    params = {"eval_data": "/ev", "max_steps": 0}
    job = site.submit(recipe="causal-lm", datasets=[{"name": "ev", "mount": "/ev"}], params=params)
    assert job.resolved["params"]["train_data"] != "/ev"


def test_a_job_never_inherits_the_folder_of_an_earlier_one_with_its_id(site):
    earlier = home.current().results(site.submit().pk + 1)
    earlier.mkdir(parents=True)
    (earlier / "weights").write_text("old")
    job = site.submit()
    assert (job.results.root, job.results.entries()) == (earlier, [])
    assert [path.read_text() for path in home.current().root.rglob("weights")] == ["old"]


def test_far_more_processes_than_cpus_are_refused(site):
    assert "at most 8" in errors(site, script="a.py", processes=500)["processes"]


def test_the_servers_own_port_is_refused(site):
    home.current().root.mkdir()
    home.current().url.write_text("http://127.0.0.1:8000\n")
    assert "8000" in errors(site, ports=[6006, 8000])["ports"]


def test_an_export_that_no_connection_covers_is_refused_at_once(site):
    with pytest.raises(SpecError, match=r"export_results: .*connection"):
        site.submit(export_results="s3://runs/bert")
