import csv
import json
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from runyard.spec import documents
from tests.browser.inspection import faults_of
from tests.support import bert
from tests.support.server import Server
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

TINY = """
name: tiny
datasets: [{{name: glue, mount: /glue}}]
glue_data: /glue
env: {{AWS_EC2_METADATA_DISABLED: "true"}}
pretrain_hparams:
  model: {{bert: {{pretrained_model_name: bert-tiny, model_config: {{hidden_size: 32}}}}}}
  train_dataset: {{text: {{remote: /glue/text.txt, max_seq_len: 16}}}}
  max_duration: 160sp
  train_batch_size: 8
  save_interval: 0.5dur
  save_num_checkpoints_to_keep: 0
  run_name: tiny
  loggers: {{object_store: {{object_store_hparams: {{s3: {{bucket: {bucket}}}}}}}}}
finetune_hparams:
  optimizers: {{decoupled_adamw: {{lr: 5.0e-3}}}}
  train_batch_size: 4
  max_duration: 5ep
"""


def cells(page):
    return [row.locator("td").all_inner_texts() for row in page.locator("#scores tbody tr").all()]


def test_the_editor_says_beforehand_how_many_jobs_a_file_makes(page):
    page.goto("/pipelines/")
    page.get_by_role("link", name="New GLUE pipeline").click()
    expect(page.locator("#plan")).to_contain_text(
        "17 jobs: 1 to pretrain, and 16 fine-tunes for 2 checkpoints"
    )
    page.get_by_label("Scheme").select_option("pretrain")
    expect(page.locator("#plan")).to_contain_text("This makes 1 job.")
    expect(page.locator("#warnings")).to_have_text("finetune_hparams has no effect here.")
    page.get_by_label("Scheme").select_option("finetune")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#problems")).to_contain_text("finetune_hparams.finetune_ckpts List the checkpoints")


def test_a_users_own_pipeline_is_followed_retried_and_killed_from_its_page(page, server):
    saves = "from runyard import track; open('w', 'w').write('seven'); track.checkpoint('w', 7)"
    steps = {
        "train": {"command": f'python -c "{saves}"; sleep 600'},
        "read": {
            "for_each_checkpoint_of": "train",
            "command": 'cat "$RUNYARD_INPUT"/w; exit $CHECKPOINT_STEP',
        },
    }
    page.goto("/pipelines/new/")
    page.get_by_label("Pipeline file").fill(json.dumps({"name": "<b>own", "steps": steps}))
    expect(page.locator("#plan")).to_contain_text("This makes 1 job, and 1 job for each checkpoint.")
    page.get_by_role("button", name="Launch").click()
    group = page.get_by_role("region", name="checkpoint-7")
    expect(group).to_contain_text("exited with code 7")
    group.get_by_role("button", name="Retry").click()
    expect(group.get_by_role("link")).to_have_count(2)
    train, read = server.client.pipeline(int(page.url.split("/")[-2]))["steps"]
    assert server.text(read["tries"][0]) == "seven\n"
    page.get_by_role("button", name="Kill").click()
    expect(page.locator("#pipeline-state")).to_have_text("killed")
    assert server.wait(train["job"])["state"] == "killed"
    page.goto(f"/jobs/{train['job']}/")
    page.get_by_role("link", name="<b>own", exact=True).click()
    page.get_by_role("link", name="Clone").click()
    expect(page.locator("#plan")).to_contain_text("for each checkpoint of train")


def test_the_page_shows_the_end_of_a_pipeline_that_comes_after_its_last_jobs(page, server):
    made = server.client.start_pipeline(json.dumps({"name": "a", "steps": {"a": {"command": "sleep 2"}}}))
    page.goto(f"/pipelines/{made['id']}/")
    expect(page.locator("#pipeline-state")).to_have_text("succeeded")


@pytest.mark.timeout(1200)
def test_two_checkpoints_make_sixteen_fine_tunes_and_a_full_table_through_a_crash(sign_in, minio, tmp_path):
    bucket = minio.bucket({})
    with Server(tmp_path / "home", "--cpus", "2") as server:
        login = {"endpoint": minio.endpoint, "username": minio.username, "password": minio.password}
        server.client.create_connection("runs", "s3", f"s3://{bucket}", **login)
        files = bert.glue_files() | {"text.txt": bert.TEXT.encode()}
        server.client.push_dataset("glue", write_tree(tmp_path / "glue", files))
        page = sign_in(server)
        page.goto("/pipelines/glue/")
        page.get_by_label("GLUE file").fill(TINY.format(bucket=bucket))
        expect(page.locator("#plan")).to_contain_text("16 fine-tunes for 2 checkpoints")
        page.get_by_role("button", name="Launch").click()
        expect(page.locator("#scores abbr").first).to_be_visible(timeout=300_000)
        server.stop(signal.SIGKILL)
        server.start()
        expect(page.locator("#pipeline-state")).not_to_have_text("running", timeout=600_000)

        pipeline = server.client.pipeline(1)
        assert pipeline["state"] == "succeeded", pipeline["steps"]
        assert len(list(server.client.jobs())) == 17
        jobs = {(step["step"], step["checkpoint"]): step["job"] for step in pipeline["steps"]}
        assert server.client.job(jobs["rte", 20])["spec"]["inputs"][0]["job"] == jobs["mnli", 20]
        assert not list(server.results(1).glob("checkpoint-*"))
        shown = cells(page)
        assert [len(row) for row in shown] == [10, 10] and not page.locator("#scores abbr").count()
        for row, step in zip(shown, (10, 20), strict=True):
            values = list(map(float, row))
            assert values[4] == round(
                server.client.metric(jobs["cola", step], "eval/matthews")["values"][-1], 4
            )
            assert values[8:] == pytest.approx([sum(values[:4]) / 4, sum(values[:8]) / 8], abs=1e-4)
        assert [
            line.split()[1:] for line in server.cli("pipeline", "info", 1).stdout.splitlines()[-2:]
        ] == shown
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        _, *exported = csv.reader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
        assert [[f"{float(cell):.4f}" for cell in row[2:-1]] for row in exported] == shown
        drawn = "document.querySelector('#score-chart .plot').data?.map(line => [line.name, line.x])"
        wait_for(lambda: (page.evaluate(drawn) or [0])[-1] == ["GLUE-All", [10, 20]])
        assert faults_of(page, "glue-scores") == []

        file = {
            key: value for key, value in documents.load(pipeline["text"]).items() if key != "pretrain_hparams"
        }
        file["finetune_hparams"] |= {"tasks": ["cola"], "load_object_store": {"s3": {"bucket": bucket}}}
        stored = next(server.client.texts(1))["text"].removeprefix(f"s3://{bucket}/")
        file["finetune_hparams"] |= {"finetune_ckpts": [stored], "train_batch_size": 4}
        done = server.cli("glue", "-f", "-", "--scheme", "finetune", "--wait", stdin=json.dumps(file))
        assert done.stdout.splitlines()[-2].split()[:6] == [stored, *["--"] * 4, shown[1][4]], done.stdout
