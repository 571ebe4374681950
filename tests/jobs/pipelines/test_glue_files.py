import json
import re

import pytest

from jobs.pipelines import actions, advancing
from jobs.pipelines.glue import scores
from jobs.pipelines.glue.plan import plan
from jobs.telemetry.models import Text
from runyard.errors import SpecError
from runyard.spec import documents
from tests.support.bert import glue_files
from tests.support.clusters import add_cluster
from tests.support.people import signed_in
from training.catalog.glue import TASKS

EVERY_KEY = """
pretrain_hparams:
  model: {bert: {use_pretrained: false, tokenizer_name: some/bert, pretrained_model_name: some/bert}}
  train_dataset:
    streaming_c4: &data
      remote: s3://corpus/c4/
      local: /tmp/cache
      split: train
      shuffle: true
      tokenizer_name: some/bert
      max_seq_len: 64
      group_method: truncate
      mlm: true
      mlm_probability: 0.3
  dataloader: {num_workers: 8}
  evaluators:
    evaluator:
      eval_dataset: {streaming_c4: {<<: *data, split: val, shuffle: false}}
      metric_names: [LanguageCrossEntropy, MaskedAccuracy]
  eval_interval: 1000ba
  optimizers: {decoupled_adamw: {lr: 5.0e-4, betas: [0.9, 0.98], eps: 1.0e-06, weight_decay: 1.0e-5}}
  schedulers: {linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}}
  max_duration: 275184000sp
  train_batch_size: 4000
  precision: amp
  grad_clip_norm: -1.0
  grad_accum: 'auto'
  save_folder: checkpoints
  save_interval: 3500ba
  save_artifact_name: '{run_name}/ep{epoch}-ba{batch}'
  save_num_checkpoints_to_keep: 0
  save_overwrite: True
  loggers: {object_store: {object_store_hparams: &bucket {s3: {bucket: runs, prefix: bert/}}}}
finetune_hparams:
  ...
  finetune_ckpts: [a/ep0_ba700-rank0, "https://files.example/ckpt_20.pt?signature=x"]
  load_object_store: *bucket
"""
SMALL = {
    "model": {"bert": {"pretrained_model_name": "bert-tiny"}},
    "train_dataset": {"text": {"remote": "python-docs"}},
    "max_duration": "20ba",
    "save_interval": "10ba",
}
STORE = {"loggers": {"object_store": {"object_store_hparams": {"s3": {"bucket": "runs"}}}}}


def small(pretraining=None, fine_tuning=None, **top):
    return json.dumps(
        {"pretrain_hparams": SMALL | (pretraining or {}), "finetune_hparams": fine_tuning} | top
    )


def test_composers_keys_become_the_recipes_parameters(site):
    made = plan(site.owner, EVERY_KEY, "all")
    assert made.resolutions["pretrain"].spec["params"] == {
        "model": "some/bert",
        "tokenizer": "some/bert",
        "from_scratch": True,
        "train_data": "s3://corpus/c4/",
        "train_split": "train",
        "eval_data": "s3://corpus/c4/",
        "eval_split": "val",
        "max_eval_samples": 0,
        "eval_every": 1000,
        "max_length": 64,
        "group_method": "truncate",
        "mask_probability": 0.3,
        "optimizer": "decoupled_adamw",
        "learning_rate": 5e-4,
        "beta1": 0.9,
        "beta2": 0.98,
        "epsilon": 1e-6,
        "weight_decay": 1e-5,
        "schedule": "linear",
        "warmup_steps": "0.06dur",
        "final_rate_share": 0.02,
        "training_duration": "275184000sp",
        "batch_size": 4000,
        "precision": "auto",
        "max_grad_norm": 0,
        "checkpoint_every": 3500,
        "keep_checkpoints": 0,
        "save_overwrite": True,
        "save_folder": "s3://runs/bert",
        "save_name": "{run_name}/ep{epoch}-ba{batch}",
    }
    assert made.summary == "This makes 161 jobs: 1 to pretrain, and 160 fine-tunes for 20 checkpoints."
    assert [warning.partition(" has no effect")[0] for warning in made.warnings] == [
        "pretrain_hparams.save_folder",
        "No connection covers s3://corpus, so it is sought on AWS without your keys.",
        "No connection covers s3://runs, so it is sought on AWS without your keys.",
        "pretrain_hparams.train_dataset.streaming_c4.local",
        "pretrain_hparams.dataloader",
        "pretrain_hparams.evaluators.evaluator.eval_dataset.streaming_c4.local",
        "finetune_hparams.finetune_ckpts",
        "finetune_hparams.load_object_store",
    ]
    assert {step.name: step.after for step in made.steps if step.after} == dict.fromkeys(
        ["rte", "mrpc", "stsb"], "mnli"
    )
    assert [step.name for step in made.steps[1:] if step.job["params"]["save_model"]] == ["mnli"]


def test_given_checkpoints_are_found_in_the_store_and_charted_by_the_step_in_their_name(play):
    run = play(EVERY_KEY, "finetune")
    assert [run.job(f"cola-{number}").spec["params"]["model"] for number in (1, 2)] == [
        "s3://runs/bert/a/ep0_ba700-rank0",
        "https://files.example/ckpt_20.pt?signature=x",
    ]
    assert [(row.checkpoint, row.step) for row in scores.table(run.row, run.cells)] == [
        ("a/ep0_ba700-rank0", 700),
        ("https://files.example/ckpt_20.pt", 20),
    ]
    assert run.row.warnings[1:] == ["pretrain_hparams has no effect here."]
    run.end(run.job("mnli-2"))
    assert run.job("rte-2").spec["params"]["model"] == "/input/mnli-2/model" and run.job("rte-1") is None


@pytest.mark.parametrize(
    ("duration", "interval", "count"),
    [
        ("21ba", "10ba", 3),
        ("3ep", "1ep", 3),
        ("11ba", "0.5dur", 2),
        ("3ep", "0.25dur", 4),
        ("640sp", "8192tok", 10),
        ("3ep", "10ba", None),
    ],
)
def test_it_counts_the_checkpoints_beforehand_where_that_can_be_known(site, duration, interval, count):
    made = plan(site.owner, small({"max_duration": duration, "save_interval": interval}), "all")
    assert (made.checkpoints, made.jobs) == (count, count and 1 + 8 * count)


def test_overrides_and_seeds(site):
    fine_tuning = {"max_duration": "1ep", "grad_accum": 4, "seed_overrides": {"MNLI": [1, 2], "SST-2": [7]}}
    fine_tuning["task_overrides"] = {
        "sts-b": {"optimizers": {"adamw": {"lr": 0.1}}, "parameters": {"max_steps": 5}}
    }
    steps = {step.name: step for step in plan(site.owner, small(None, fine_tuning), "all").steps}
    params = {name: step.job["params"] for name, step in steps.items()}
    assert [params[name].get("seed") for name in ("mnli-seed1", "mnli-seed2", "sst2", "cola")] == [
        1,
        2,
        7,
        None,
    ]
    assert [params[name]["micro_batch_size"] for name in ("mnli-seed1", "rte")] == [12, 4]
    assert (steps["rte"].after, params["rte"]["training_duration"]) == ("mnli-seed1", "1ep")
    assert [params["stsb"].get(name) for name in ("learning_rate", "max_steps", "training_duration")] == [
        0.1,
        5,
        None,
    ]


def test_pretraining_takes_a_machines_gpus_and_a_task_one(site):
    add_cluster("big", "a100.80g", 8)
    made = plan(
        site.owner, small({"grad_accum": 2, "train_batch_size": 64}, compute={"cluster": "big"}), "all"
    )
    assert [made.resolutions[name].instance.name for name in ("pretrain", "rte")] == [
        "a100.80g.8",
        "a100.80g.1",
    ]
    assert made.steps[0].job["params"]["micro_batch_size"] == 4


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (small({"max_duration": "1.5ep"}), "pretrain_hparams.max_duration: Give a whole number"),
        (small({"save_interval": "2dur"}), "pretrain_hparams.save_interval: dur is a share"),
        (small({"optimizers": {"sgd": {}}}), "pretrain_hparams.optimizers: sgd cannot be used"),
        (small({"optimizers": {"lamb": {"lr": -1}}}), "pretrain_hparams.optimizers.lamb.lr: "),
        (small({"model": {"gpt2": {}}}), "pretrain_hparams.model: gpt2 cannot be used"),
        (small({"grad_accum": 0}), "pretrain_hparams.grad_accum: Give auto"),
        (small({"save_folder": "/tmp/x"}), "pretrain_hparams.save_folder: A job keeps only"),
        (small(STORE | {"save_artifact_name": "{run_name}/last"}), "save_artifact_name: Add {batch}"),
        (
            small(STORE | {"save_artifact_name": "{batch.real}"}),
            "save_artifact_name: There is no {batch.real}",
        ),
        (
            small(None, {"seed_overrides": {"wnli": [1]}}),
            "finetune_hparams.seed_overrides.wnli: GLUE has no task",
        ),
        (small(None, {"train_batch_size": "many"}), "finetune_hparams.train_batch_size: Give a whole number"),
        (
            small(None, {"compute": {"instance": "big"}}),
            "finetune_hparams.compute.instance: The cluster local has",
        ),
        (small(STORE | {"save_artifact_name": "{batch:{x}}"}), "save_artifact_name: One field cannot"),
        (small(glue_data="/home/me/glue"), "glue_data: /home/me/glue lies in no mount"),
        (small(datasets=[{"name": "glue"}]), "datasets.0.name: The team default has no dataset"),
        ("{}", "pretrain_hparams: This is required"),
    ],
)
def test_a_mistake_is_named_once_by_its_key_in_the_file(site, file, cause):
    with pytest.raises(SpecError, match=re.escape(cause)) as refusal:
        plan(site.owner, file, "all")
    assert len(refusal.value.errors) == 1


def test_a_misspelt_key_and_a_missing_task_folder_are_warned_of(site):
    site.push("glue", {f"glue_data/{name}": text for name, text in glue_files().items() if "QQP" not in name})
    file = small({"train_batchsize": 8}, datasets=[{"name": "glue"}], glue_data="/input/glue")
    assert plan(site.owner, file, "all").warnings == [
        "glue_data: /input/glue has no folder QQP, so that task will fail.",
        'pretrain_hparams.train_batchsize has no effect here. Did you mean "train_batch_size"?',
    ]


def test_the_table_averages_what_there_is_and_says_where_that_is_partial(site, play):
    run = play(small(None, {"seed_overrides": {"rte": [1, 2]}}), "all")
    run.save(run.job("pretrain"), 10)
    given = {"mnli": 0.8, "qnli": 0.6, "qqp": 0.5, "sst2": 0.9, "rte-seed1": 0.5, "mrpc": 0.75, "stsb": -0.25}
    for step, score in given.items():
        run.end(run.job(step, 10), score=score)
    for step in ("cola", "rte-seed2"):
        run.end(run.job(step, 10), "failed", score=0.99)
    api = signed_in(site.viewer)
    assert api.get(f"/api/v1/pipelines/{run.id}/table.csv").content.decode("utf-8-sig").splitlines() == [
        "checkpoint,step,MNLI,QNLI,QQP,SST-2,CoLA,RTE,MRPC,STS-B,GLUE-Large,GLUE-All,partial",
        "checkpoint-10,10,0.8,0.6,0.5,0.9,,0.5,0.75,-0.25,0.7,0.5429,RTE GLUE-All",
    ]
    assert api.get(f"/api/v1/pipelines/{run.id}/").json()["table"][0]["missing"] == ["CoLA"]
    for step, score in [("cola", 0.1), ("rte-seed2", 0.7)]:
        actions.retry(site.owner, run.row, step)
        run.end(run.job(step, 10), score=score)
    [row] = api.get(f"/api/v1/pipelines/{run.id}/").json()["table"]
    assert (row["scores"]["RTE"], row["scores"]["GLUE-All"], row["partial"]) == (0.6, pytest.approx(0.5), [])


def test_a_local_copy_goes_only_once_it_is_in_the_store_and_no_longer_needed(play):
    run = play(small(STORE | {"save_num_checkpoints_to_keep": 0}, {"tasks": ["cola"]}), "all")
    pretraining = run.job("pretrain")
    for step, is_sent, outcome in [
        (1, 1, "succeeded"),
        (2, 0, "succeeded"),
        (3, 1, "failed"),
        (4, 1, None),
        (5, 1, "succeeded"),
    ]:
        run.save(pretraining, step)
        if is_sent:
            Text.objects.create(job=pretraining, name="sent to", step=step, time=pretraining.created_at)
        if outcome:
            run.end(run.job("cola", step), outcome)
    advancing.advance_all()
    assert sorted(path.name[-1] for path in pretraining.results.root.iterdir()) == list("2345")
    run.end(pretraining)
    assert sorted(path.name[-1] for path in pretraining.results.root.iterdir()) == list("234")


def test_without_a_store_every_checkpoint_is_kept(site):
    made = plan(site.owner, small({"save_num_checkpoints_to_keep": 0}), "pretrain")
    assert (made.glue["keep"], made.steps[0].job["params"]["keep_checkpoints"]) == (None, 0)
    assert "the only copy" in made.warnings[0]


def test_the_planned_steps_are_a_pipeline_file(site, play):
    planned = signed_in(site.owner).post("/api/v1/pipelines/plan/", {"text": small(), "scheme": "all"}).json()
    run = play(documents.dump({"name": "a", "steps": planned["steps"]}))
    assert list(run.states()) == ["pretrain", *TASKS]


def test_another_optimiser_does_not_inherit_the_decoupled_decay(site):
    fine_tuning = {"optimizers": {"adamw": {"weight_decay": 0.1}}}
    fine_tuning["task_overrides"] = {"rte": {"optimizers": {"adamw": {"lr": 0.5}}}}
    made = plan(site.owner, small({"optimizers": {"lamb": {"lr": 0.1}}}, fine_tuning), "all")
    params = [made.resolutions[name].resolved["params"] for name in ("pretrain", "rte")]
    assert [(each["weight_decay"], each["beta2"]) for each in params] == [(0.01, 0.999), (0.1, 0.999)]


def test_parameters_that_the_pipeline_decides_and_a_shared_endpoint_are_warned_of(site):
    store = {"object_store_hparams": {"s3": {"bucket": "runs", "endpoint_url": "https://store.example"}}}
    pretraining = {"loggers": {"object_store": store}, "parameters": {"keep_checkpoints": 2}}
    pretraining["train_dataset"] = {"c4": {"remote": "s3://corpus/c4"}}
    made = plan(site.owner, small(pretraining, {"parameters": {"model": "a/b", "task": "rte"}}), "all")
    assert [warning.split()[0] for warning in made.warnings] == [
        "pretrain_hparams.parameters.keep_checkpoints",
        "finetune_hparams.parameters.model",
        "finetune_hparams.parameters.task",
        "s3://corpus",
    ]


def test_one_tasks_folder_does_not_pass_for_all_of_them(site):
    site.push("glue", {"train.tsv": b"sentence\tlabel\n"})
    where = {"datasets": [{"name": "glue"}], "glue_data": "/input/glue"}
    assert plan(site.owner, small(None, {"tasks": ["sst2"]}, **where), "all").warnings == []
    with pytest.raises(SpecError, match="is one task's folder"):
        plan(site.owner, small(**where), "all")
    site.push("glue", glue_files())
    assert plan(site.owner, small(**where), "all").warnings == []
