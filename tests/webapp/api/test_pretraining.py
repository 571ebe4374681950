import json

import pytest

from jobs.runs.pretraining.plan import plan
from jobs.secrets import connections, injection
from jobs.secrets.models import Connection
from runyard.errors import SpecError
from runyard.spec import JobSpec, documents
from runyard.spec.pretraining import as_file
from tests.support.clusters import add_cluster, cards

SMALL = {"model": "llama-tiny", "train_data": ["s3://b/data"], "save_folder": "s3://b/runs"}
EVERY_KEY = """
model: databricks/dbrx-9b
{data}:
  web: {{proportion: 0.8, {place}: s3://corpus/web}}
  code: {{proportion: .20, {place}: gs://corpus/code}}
save_folder: oci://runs/all
custom_weights_path: s3://runs/old.pt
eval:
  data_path: s3://corpus/val
  {prompts}: [Once, 12]
training_duration: 10000000000tok
experiment_tracker:
  mlflow:
    experiment_path: /Users/[someone]/trial
tokenizer:
  name: EleutherAI/gpt-neox-20b
  model_max_length: 4096
  model_input_names:
    {dash} input_ids
    {dash} attention_mask
compute: {{cluster: r1z1, gpus: 128}}
"""


@pytest.fixture
def r1z1(site):
    cluster = add_cluster("r1z1", "h100.80g", 8, memory_bytes=1 << 40, address="10.0.0.1")
    for number in range(2, 17):
        size = {"cpus": 16, "memory_bytes": 1 << 40, "address": f"10.0.0.{number}"}
        cluster.nodes.create(name=f"n{number}", gpus=cards("h100.80g", 8), **size)


def planned(site, **keys):
    return plan(site.owner, json.dumps(SMALL | keys))


@pytest.mark.parametrize(
    "spelling",
    [
        {"data": "train_data", "place": "remote", "prompts": "prompts", "dash": "-"},
        {"data": "train_data_path", "place": "path", "prompts": "model", "dash": "--"},
    ],
)
def test_both_spellings_make_the_same_job(site, r1z1, spelling):
    Connection.objects.create(
        team=site.team, owner=site.owner, name="m", kind="mlflow", prefix="https://m.example"
    )
    made = plan(site.owner, EVERY_KEY.format(**spelling))
    job = site.submit(**made.spec)
    assert (job.instance.gpus, job.spec["replicas"], job.spec["preempt"]) == (8, 16, "resumable")
    assert job.spec["env"] == {
        "MLFLOW_EXPERIMENT_NAME": "/Users/[someone]/trial",
        "MLFLOW_TRACKING_URI": "https://m.example",
    }
    assert job.resolved["connections"] == ["m"]
    assert plan(site.owner, documents.dump(as_file(job.spec))).spec == job.spec
    params = job.resolved["params"]
    assert [json.loads(params[name]) for name in ("prompts", "model_input_names")] == [
        ["Once", "12"],
        ["input_ids", "attention_mask"],
    ]
    assert round(made.estimate.parameters / 1e9) == 9
    assert (made.estimate.steps, made.estimate.parallelism, made.estimate.fits) == (2385, "fsdp", True)
    assert "approximates" in made.warnings[0]
    assert [warning.split()[3] for warning in made.warnings[1:]] == ["s3://corpus,", "s3://runs,"]


@pytest.mark.parametrize(("gpus", "each", "replicas"), [(1, 1, 1), (4, 4, 1), (12, 4, 3), (16, 8, 2)])
def test_gpus_become_the_fewest_replicas(site, r1z1, gpus, each, replicas):
    job = site.submit(
        **planned(site, compute={"cluster": "r1z1", "gpus": gpus, "gpu_type": "h100_80gb"}).spec
    )
    assert (job.instance.gpus, job.replica_count) == (each, replicas)


def test_a_model_that_will_not_fit_and_trackers_that_lack_an_address_give_warnings(site, r1z1):
    trackers = {"mlflow": {}, "wandb": {"project": "p"}}
    made = planned(
        site, model="llama-7b", compute={"cluster": "r1z1", "gpus": 1}, experiment_tracker=trackers
    )
    assert [text.partition(":")[0][:29] for text in made.warnings] == [
        "Nothing will be logged to MLf",
        "Nothing will be logged to W&B",
        "No connection covers s3",
        "It will not fit",
    ]


@pytest.mark.parametrize(
    ("prefix", "count"),
    [("s3://", 0), ("s3://b", 0), ("s3://b/data", 0), ("s3://b/other", 1), ("s3://bb", 1)],
)
def test_a_bucket_that_no_connection_covers_is_named(site, prefix, count):
    connections.create(site.owner, "lake", kind="s3", prefix=prefix, endpoint="https://store.example")
    assert len(planned(site).warnings) == count
    assert planned(site, env={"AWS_ENDPOINT_URL": "https://own.example"}).warnings == []


def test_an_mlflow_server_without_a_password_serves_a_file_that_names_none(site):
    connections.create(site.owner, "m", kind="mlflow", prefix="http://m.example:5000")
    job = site.submit(**planned(site, experiment_tracker={"mlflow": {}}).spec)
    assert job.spec["env"]["MLFLOW_TRACKING_URI"] == "http://m.example:5000"
    assert (
        "MLFLOW_TRACKING_TOKEN"
        not in injection.for_launch(site.team, JobSpec.from_dict(job.spec), job.resolved)[0].env
    )


@pytest.mark.parametrize(
    ("keys", "key", "message"),
    [
        (
            {"train_data": {n: {"remote": "a", "proportion": 0.6} for n in "ab"}},
            "train_data",
            "0.6 + 0.6 is 1.2",
        ),
        ({"train_data": {"a": {"remote": "a"}}}, "train_data", '"a" needs a proportion'),
        ({"train_data": None, "train_data_path": ["ftp://a/b"]}, "train_data_path", "ftp:// is no store"),
        ({"train_data": []}, "train_data", "Give a list"),
        ({"train_data_path": "a"}, "train_data_path", "another spelling"),
        ({"model": "databricks/dbrx-8b"}, "model", 'Did you mean "databricks/dbrx-9b"'),
        ({"training_duration": "10Btok"}, "training_duration", 'no unit "Btok"'),
        ({"training_duration": "1.5ep"}, "training_duration", "whole number of epochs"),
        ({"training_duration": 1000}, "training_duration", "a number and a unit"),
        ({"save_folder": None}, "save_folder", "required"),
        ({"save_folder": "/home/me"}, "save_folder", "keeps only what it writes under /results"),
        ({"eval": {"data": "a"}}, "eval.data", "Unknown key"),
        ({"tokenizer": {"name": "a", "model_max_length": 1}}, "tokenizer.model_max_length", "2"),
        ({"parameters": {"batchsize": 1}}, "parameters.batchsize", 'Did you mean "batch_size"'),
        ({"parameters": {"model": "a"}}, "parameters.model", "set by model"),
        ({"compute": {"cluster": "r9"}}, "compute.cluster", 'no cluster "r9"'),
        ({"compute": {"gpus": 8}}, "compute.gpus", "cannot give 8 GPUs"),
        ({"name": "a/b"}, "name", "names a folder"),
        ({"secrets": {"A": "none"}}, "secrets.A", "Neither you nor"),
    ],
)
def test_a_fault_is_blamed_on_the_files_own_key(site, keys, key, message):
    with pytest.raises(SpecError) as refusal:
        planned(site, **keys)
    assert list(refusal.value.errors) == [key] and message in refusal.value.errors[key][0]


def test_the_approved_tokenizers_bind_plain_specs_too_but_not_folders(site, settings):
    settings.RUNYARD_APPROVED_TOKENIZERS = ["openai-community/gpt2"]
    for name in ("openai-community/gpt2", "s3://b/tokenizer", "/input/tokenizer"):
        assert planned(site, tokenizer=name).spec["params"]["tokenizer"] == name
    with pytest.raises(SpecError, match="approved only openai-community/gpt2"):
        site.submit(recipe="pretrain", command=None, params={"tokenizer": "other/one"})
