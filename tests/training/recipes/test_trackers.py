import math
import socket

import pytest

from tests.support.trackers import WANDB_OFFLINE, Mlflow, offline_run
from training.engine.trackers import feed

KEY = "0123456789abcdef" * 2 + "01234567"


@pytest.fixture
def setenv(monkeypatch, tmp_path):
    def setenv(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    setenv(
        RUNYARD_JOB_NAME="first try", HOME=str(tmp_path), NO_PROXY="127.0.0.1", WANDB_ERROR_REPORTING="false"
    )
    return setenv


@pytest.fixture
def silent_server():
    """It takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("env", "trackers"),
    [
        ({"WANDB_PROJECT": "p"}, []),
        ({"WANDB_API_KEY": KEY}, ["wandb"]),
        ({"WANDB_API_KEY": KEY, "WANDB_MODE": "disabled"}, []),
        ({"WANDB_MODE": "offline", "MLFLOW_TRACKING_URI": "http://a"}, ["wandb", "mlflow"]),
    ],
)
def test_variables_choose_the_trackers(env, trackers):
    assert feed.wanted(env) == trackers


def test_wandb_gets_the_jobs_name_parameters_and_every_point(train, setenv):
    setenv(**WANDB_OFFLINE, WANDB_API_KEY=KEY, WANDB_PROJECT="demo")
    run = train(log_every=1)
    logged = offline_run(run.results)
    assert (logged.run.display_name, logged.run.project, logged.config["max_steps"]) == (
        "first try",
        "demo",
        6,
    )
    assert {row["_step"]: row["train/loss"] for row in logged.history} == run.series("train/loss")
    assert [each.exit_code for each in logged.exits] == [0]
    assert not [
        path for path in run.results.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


@pytest.mark.full
def test_a_run_that_wandb_does_not_answer_is_kept_offline(train, setenv, silent_server):
    setenv(WANDB_API_KEY=KEY, WANDB_BASE_URL=silent_server, WANDB_INIT_TIMEOUT="1")
    run = train(log_every=1)
    assert [row["_step"] for row in offline_run(run.results).history] == [1, 2, 3, 4, 5, 6]


def test_a_tracker_that_hangs_is_left_behind(train, setenv, silent_server, monkeypatch):
    setenv(MLFLOW_TRACKING_URI=silent_server)
    monkeypatch.setattr(feed, "PATIENCE_SECONDS", 0.5)
    run = train()
    assert run.checkpoints() == [6]
    assert "MLflow did not catch up" in run.out


def test_an_address_that_is_no_server_is_reported(setenv, tmp_path, capfd):
    setenv(MLFLOW_TRACKING_URI="sqlite:///runs.db")
    feed.Feed(tmp_path, {}).close("finished")
    assert "without MLflow: MLFLOW_TRACKING_URI must be the http" in capfd.readouterr().out


@pytest.mark.full
def test_mlflow_gets_what_was_logged_while_it_was_down_and_a_resumed_run(train, setenv, tmp_path):
    mlflow = Mlflow(tmp_path / "mlflow")
    setenv(MLFLOW_TRACKING_URI=mlflow.url, MLFLOW_EXPERIMENT_NAME="demo")
    early = feed.Feed(tmp_path, {})
    for step in range(1500):
        early.log(step, {"loss": math.nan if step == 7 else step / 2})
    with mlflow:
        early.close("killed")
        early_id = (tmp_path / ".mlflow-run").read_text().strip()
        assert mlflow.series(early_id, "loss") == {step: step / 2 for step in range(1500)} | {7: "NaN"}
        assert mlflow.get("runs/get", run_id=early_id)["run"]["info"]["status"] == "KILLED"

        train(log_every=1, max_steps=3)
        run = train(log_every=1)
        (url,) = {record["_link"]["url"] for record in run.records if "_link" in record}
        experiment = mlflow.get("experiments/get-by-name", experiment_name="demo")["experiment"]
        place, _, run_id = url.rpartition("/")
        assert place == f"{mlflow.url}/#/experiments/{experiment['experiment_id']}/runs"
        logged = mlflow.get("runs/get", run_id=run_id)["run"]
        assert (logged["info"]["run_name"], logged["info"]["status"]) == ("first try", "FINISHED")
        assert {"key": "batch_size", "value": "4"} in logged["data"]["params"]
        assert mlflow.series(run_id, "train/loss") == run.series("train/loss")
