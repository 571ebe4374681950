import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from runyard import SpecError, create_pretraining_run
from tests.support.shards import MOSAIC
from tests.support.trackers import Mlflow

pytestmark = pytest.mark.full


def test_the_editor_shows_problems_and_the_estimate_as_one_types(page):
    page.goto("/pretrain/")
    expect(page.locator("#estimate")).to_contain_text("293 of 16 × 128 tokens")
    page.get_by_role("button", name="llama-7b").click()
    expect(page.locator("#estimate")).to_contain_text("6.74B")
    expect(page.locator("#outlook")).to_contain_text("It will not fit")
    editor = page.get_by_label("Pretraining file")
    editor.fill(text := "\n" + editor.input_value().replace("600000tok", "<b>6"))
    expect(page.locator("#problems")).to_contain_text("training_duration Give a number and a unit")
    page.goto("/connections/")
    page.goto("/pretrain/")
    expect(page.locator("#problems")).to_contain_text("training_duration")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was launched")
    expect(editor).to_have_value(text)


def test_a_file_opened_in_the_editor_runs_and_its_page_shows_the_generations(page, server):
    page.goto("/pretrain/")
    text = page.get_by_label("Pretraining file").input_value().replace("600000tok", "2ba")
    page.locator("#file").set_input_files(
        {"name": "a.yaml", "mimeType": "text/yaml", "buffer": text.encode("utf-16")}
    )
    expect(page.locator("#estimate")).to_contain_text("2 of 16")
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url("**/jobs/*/")
    job = server.client.wait(int(page.url.split("/")[-2]), 200)
    assert job["state"] == "succeeded", server.text(job["id"])
    page.get_by_role("tab", name="Charts").click()
    expect(page.get_by_role("cell").filter(has_text="The statement")).to_have_count(2)
    page.get_by_role("link", name="Open in Pretrain").click()
    expect(page.get_by_label("Pretraining file")).to_have_value(re.compile(r"prompts:\n    - The statement"))
    expect(page.locator("#estimate")).to_contain_text("2 of 16")


@pytest.mark.timeout(600)
def test_one_call_trains_from_a_bucket_with_the_teams_connection_and_logs_to_mlflow(server, minio, tmp_path):
    bucket = minio.bucket(
        {f"data/{path.name}": path.read_bytes() for path in (MOSAIC / "text-zstd").iterdir()}
    )
    login = {"endpoint": minio.endpoint, "username": minio.username, "password": minio.password}
    server.client.create_connection("pretraining", "s3", f"s3://{bucket}", **login)
    file = {
        "model": "dbrx-tiny",
        "train_data_path": [f"s3://{bucket}/data"],
        "save_folder": f"s3://{bucket}/runs",
    }
    file["env"] = {"AWS_EC2_METADATA_DISABLED": "true"}
    with pytest.raises(SpecError, match="training_duration"):
        create_pretraining_run(**file, training_duration="4 days", client=server.client)
    with Mlflow(tmp_path / "mlflow") as mlflow:
        run = create_pretraining_run(
            **file,
            name="called",
            training_duration="4ba",
            eval={"data_path": f"s3://{bucket}/data", "prompts": ["It is"]},
            experiment_tracker={
                "mlflow": {"experiment_path": "/Users/team/trial", "tracking_uri": mlflow.url}
            },
            parameters={"checkpoint_every": 2, "max_length": 16},
            client=server.client,
        )
        assert run.wait(300)["state"] == "succeeded", "".join(run.logs())
        assert f"Sent checkpoint-4 to s3://{bucket}/runs/called\n" in run.logs()
        run_id = (server.results(run.id) / ".mlflow-run").read_text().strip()
        for name in ("train/loss", "eval/loss", "eval/perplexity"):
            ours = run.metrics()[name]
            assert mlflow.series(run_id, name) == pytest.approx(
                dict(zip(ours["steps"], ours["values"], strict=True))
            )
        query = {"run_id": run_id, "path": "generations/step-4.json"}
        generations = httpx.get(f"{mlflow.url}/get-artifact", params=query, trust_env=False).json()
        assert generations == {"prompt 1": next(server.client.texts(run.id))["text"]}

    done = server.cli("pretrain", "-f", "-", "--wait", stdin=json.dumps(file | {"name": "called"}))
    assert done.returncode == 1 and "has another run's checkpoints" in done.stdout


def test_a_run_can_be_stopped_and_the_example_is_accepted(server):
    with pytest.warns(UserWarning, match="It will not fit"):
        run = create_pretraining_run("llama-7b", "/missing", "saved", client=server.client)
    run.stop()
    assert run.wait(60)["state"] == run.state == "killed"
    done = server.cli(
        "pretrain", "-f", str(MOSAIC.parents[2] / "examples/pretrain.yaml"), "--dry-run", "--json"
    )
    assert json.loads(done.stdout)["estimate"]["steps"] == 98
