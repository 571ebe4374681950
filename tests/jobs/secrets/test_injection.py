import pytest

from jobs.accounts.models import Membership
from jobs.runs.actions import submit
from jobs.secrets import actions, connections, injection
from runyard import JobSpec
from runyard.errors import RunyardError, SpecError

KEYS = {"username": "the-key-id", "password": "the-secret-key"}
STORE = "https://store.example"
AWS = {
    "AWS_ACCESS_KEY_ID": "the-key-id",
    "AWS_SECRET_ACCESS_KEY": "the-secret-key",
    "AWS_ENDPOINT_URL": STORE,
}


def launched(job):
    return injection.for_launch(job.team, JobSpec.from_dict(job.spec), job.resolved)


def usual(job):
    """What the job is given beside each connection's own variables."""
    return {name: value for name, value in launched(job)[0].env.items() if not name.startswith("RUNYARD_")}


@pytest.fixture
def lake(site):
    return connections.create(site.teammate, "lake", "s3", "s3://data", endpoint=STORE, **KEYS)


def test_a_personal_secret_wins_for_its_owner_and_never_follows_the_spec(site):
    mine = actions.create(site.owner, "key", "my-value")
    job = site.submit(secrets={"KEY": "key"})
    assert job.resolved["secrets"] == {"KEY": mine.pk}
    for other in (site.teammate, site.admin):
        with pytest.raises(SpecError, match=r"secrets\.KEY: Neither you nor the team"):
            submit(other, JobSpec.from_dict(job.spec))
    actions.create(site.lead, "key", "our-value", team="default")
    assert usual(submit(site.teammate, JobSpec.from_dict(job.spec))) == {"KEY": "our-value"}
    assert usual(submit(site.owner, JobSpec.from_dict(job.spec))) == {"KEY": "my-value"}


def test_a_secret_of_another_of_the_users_teams_is_not_found(site):
    actions.create(site.outsider, "key", "their-value", team="other")
    Membership.objects.create(user=site.owner, team=site.outsider.memberships.get().team)
    with pytest.raises(SpecError, match=r"secrets\.KEY"):
        site.submit(team="default", secrets={"KEY": "key"})


def test_a_waiting_job_gets_a_new_value_but_no_stand_in_for_a_deleted_secret(site):
    secret = actions.create(site.owner, "key", "old")
    job = site.submit(secrets={"KEY": "key"})
    actions.replace(site.owner, secret, "new")
    assert usual(job) == {"KEY": "new"}
    actions.delete(site.owner, secret)
    actions.create(site.teammate, "key", "theirs", team="default")
    with pytest.raises(RunyardError, match='secret "key" was deleted while the job waited'):
        launched(job)


def test_a_waiting_job_gets_nothing_once_its_connection_is_gone(site, lake):
    job = site.submit(command="ls s3://data")
    connections.update(site.lead, lake, prefix="s3://elsewhere", **KEYS)
    with pytest.raises(RunyardError, match='"lake" was deleted or given another prefix'):
        launched(job)


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"command": "aws s3 ls s3://data|wc"}, ["lake"]),
        ({"command": """python -c 'read("s3://data")'"""}, ["lake"]),
        ({"command": 'ls "s3://data/my runs/1"'}, ["runs"]),
        ({"script": "a.py", "args": ["--in=s3://data/a,s3://data/my runs"]}, ["lake", "runs"]),
        ({"recipe": "causal-lm", "params": {"model": "gpt2-tiny", "train_data": "s3://data/a"}}, ["lake"]),
        ({"env": {"IN": "s3://data/a"}}, ["lake"]),
        ({"command": "ls s3://data-private s3://data$SUFFIX xs3://data r.example/app"}, []),
        ({"export_results": "s3://data/out"}, []),
    ],
)
def test_a_job_gets_the_connections_whose_urls_it_names(site, lake, spec, named):
    connections.create(site.owner, "runs", "s3", "s3://data/my runs", endpoint=STORE, **KEYS)
    connections.create(site.owner, "images", "registry", "r.example", password="x")
    job = site.submit(**spec)
    assert job.resolved["connections"] == named
    assert usual(job) == (AWS if named else {})
    assert set(launched(job)[0].masked) == set(KEYS.values() if named else ())


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ACCESS_KEY_ID"])
def test_the_jobs_own_endpoint_or_key_is_never_mixed_with_a_connections(site, lake, variable):
    actions.create(site.owner, "own", "https://elsewhere.example")
    by_env = site.submit(command="ls s3://data", env={variable: "https://elsewhere.example"})
    by_secret = site.submit(command="ls s3://data", secrets={variable: "own"})
    assert (usual(by_env), usual(by_secret)) == ({}, {variable: "https://elsewhere.example"})
    assert f"The job sets {variable} itself" in launched(by_env)[1][0]


def test_the_jobs_own_region_or_the_same_endpoint_keeps_the_credentials(site, lake):
    job = site.submit(
        command="ls s3://data", env={"AWS_ENDPOINT_URL": f"{STORE}/", "AWS_REGION": "eu-west-1"}
    )
    assert usual(job) | {"AWS_ENDPOINT_URL": STORE} == AWS | {"AWS_DEFAULT_REGION": "eu-west-1"}
    assert "AWS_ENDPOINT_URL" not in usual(job)


def test_two_different_s3_connections_each_have_only_their_own_variables(site, lake):
    connections.create(site.owner, "out-box", "s3", "s3://out", username="second-id", password="second-key")
    secrets, (notice,) = launched(site.submit(command="cp s3://data/a s3://out/a"))
    assert secrets.env == {
        "RUNYARD_CONNECTION_LAKE_PREFIX": "s3://data",
        "RUNYARD_CONNECTION_OUT_BOX_PREFIX": "s3://out",
        "RUNYARD_CONNECTION_LAKE_USERNAME": "the-key-id",
        "RUNYARD_CONNECTION_LAKE_PASSWORD": "the-secret-key",
        "RUNYARD_CONNECTION_LAKE_ENDPOINT": STORE,
        "RUNYARD_CONNECTION_OUT_BOX_USERNAME": "second-id",
        "RUNYARD_CONNECTION_OUT_BOX_PASSWORD": "second-key",
    }
    assert "RUNYARD_CONNECTION_LAKE_* and RUNYARD_CONNECTION_OUT_BOX_*" in notice
    with pytest.raises(SpecError, match='already has a connection "out-box"'):
        connections.create(site.owner, "Out.Box", "s3", "s3://third", **KEYS)


def test_mlflow_and_the_hub_get_their_variables_only_for_their_own_address(site):
    connections.create(site.owner, "basic", "mlflow", "https://a.example", username="me", password="pw")
    connections.create(site.owner, "bearer", "mlflow", "https://b.example", password="tk")
    connections.create(site.owner, "hub", "huggingface", "hf://datasets/us", password="hf")
    assert usual(site.submit(env={"MLFLOW_TRACKING_URI": "https://a.example/"})) == {
        "MLFLOW_TRACKING_USERNAME": "me",
        "MLFLOW_TRACKING_PASSWORD": "pw",
    }
    command = "run https://b.example hf://datasets/us/text"
    assert usual(site.submit(command=command)) == {
        "MLFLOW_TRACKING_URI": "https://b.example",
        "MLFLOW_TRACKING_TOKEN": "tk",
        "HF_TOKEN": "hf",
    }
    elsewhere = dict.fromkeys(["MLFLOW_TRACKING_URI", "HF_ENDPOINT"], "https://c.example")
    assert usual(site.submit(command=command, env=elsewhere)) == {}
