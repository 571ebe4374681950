"""The interactive half of the NGC lab, with the real JupyterLab and TensorBoard."""

import re

import pytest
from playwright.sync_api import expect

from tests.docs import elsewhere
from tests.support import bert
from tests.support.people import newcomer, unique
from tests.support.ports import visitor
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

pytestmark = pytest.mark.full

LAB_COMMAND = (
    "jupyter lab --notebook-dir=/workspace/bert --ip=0.0.0.0 --no-browser --allow-root "
    "--NotebookApp.token='' --NotebookApp.allow_origin='*'"
)
WRITE_EVENTS = """
import sys
from tensorboard.summary import Writer

writer = Writer(sys.argv[1])
for step in range(20):
    writer.add_scalar("pretraining_loss", 1 / (step + 1), step)
writer.close()
"""
# Tries both ports on loopback and on the node's own address, and prints those that answer.
KNOCK = """python - <<'END'
import socket
hosts = ("127.0.0.1", socket.gethostname())
print("open:", [(h, p) for h in hosts for p in (8888, 6006) if not socket.socket().connect_ex((h, p))])
END"""
# JupyterLab would ask its makers' servers for news and versions.
QUIET_JUPYTER = """{"LabApp": {
    "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "news_url": null, "extension_manager": "readonly"
}}"""
# The manual's lab, on a model that learns the test's questions in seconds.
ON_CRATES = {
    "scripts/run_squad.sh": r"timestamp=b max_steps=100 learning_rate=2e-3 \g<0>",
    " &$": " > /dev/null 2>&1 &",  # or TensorBoard might print after the answer
    "TIMESTAMP/checkpoint-120": "a/checkpoint-6",
    "inference.py": "inference.py --init_checkpoint ../SQuAD/b",
    "What food does Harry like": "What is in it",
    'My name is Harry[^"]+': "Crate 2 holds plums and is bad.",
}
QUIETLY = f"mkdir ~/.jupyter; echo '{QUIET_JUPYTER}' > ~/.jupyter/jupyter_lab_config.json; "


def open_port(page, port):
    link = page.locator(f"#open-port-{port}.answering")
    with page.context.expect_page(timeout=90_000) as opened:
        link.click(timeout=90_000)
    return opened.value


def open_terminal(lab):
    """Its text is drawn on a canvas, so only its websocket shows when the prompt is there."""
    frames = []
    lab.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(str(frame))))
    lab.locator(".jp-LauncherCard[title='Start a new terminal session']:visible").click(timeout=90_000)
    wait_for(lambda: lab.wait_for_timeout(20) or any('["stdout"' in frame for frame in frames))
    lab.locator(".jp-Terminal:visible .xterm-screen").click()


def shut_down(lab):
    lab.get_by_role("menuitem", name="File", exact=True).click()
    lab.locator(".lm-Menu").get_by_text("Shut Down", exact=True).click()
    lab.get_by_role("dialog").get_by_role("button", name="Shut Down").click()


def status_of(url, client):
    with visitor(url, client.create_token(unique("token"))["token"]) as http:
        return http.get("/").status_code


def test_the_lab(page, server, tmp_path):
    workspace = unique("bert")
    server.client.create_workspace(workspace)
    files = {
        "bert/pretrain.py": WRITE_EVENTS.encode(),
        "jupyter/jupyter_lab_config.json": QUIET_JUPYTER.encode(),
    }
    server.client.upload_to_workspace(workspace, write_tree(tmp_path / "lab", files))

    page.goto("/jobs/new/")
    page.get_by_role("tab", name="Workspaces").click()
    page.get_by_label("Workspace", exact=True).select_option(workspace)
    page.get_by_label("Workspace mount point").fill("/workspace")
    page.get_by_label("Command", exact=True).check()
    page.get_by_label("Run command").fill(LAB_COMMAND)
    page.get_by_label("Ports", exact=True).fill("8888, 6006")
    page.get_by_label("Variable name").fill("JUPYTER_CONFIG_DIR")
    page.get_by_label("Variable value").fill("/workspace/jupyter")
    page.get_by_label("Job name").fill("bert-pretrain-single-gpu")
    page.get_by_role("button", name="Launch", exact=True).click()
    job = int(page.locator("#job").get_attribute("data-id"))

    lab = open_port(page, 8888)
    expect(lab.locator(".jp-DirListing")).to_contain_text("pretrain.py")
    open_terminal(lab)
    lab.keyboard.type("cd /workspace/bert && python pretrain.py log && tensorboard --logdir log\n")
    board = open_port(page, 6006)
    expect(board.get_by_text("pretraining_loss").first).to_be_visible()

    urls = [port["url"] for port in server.client.job(job)["ports"]]
    assert all(url in server.cli("job", "info", job).stdout for url in urls)
    elsewhere = server.client.create_team(unique("team"))["name"]
    visitors = [
        (server.client, [302, 200]),  # Jupyter sends its visitor on to /lab
        (newcomer(server, elsewhere), [404, 404]),
        (newcomer(server, "default", "viewer"), [403, 403]),
        (newcomer(server, "default"), [403, 403]),
    ]
    for client, statuses in visitors:
        assert [status_of(url, client) for url in urls] == statuses
    for ports in ([], [8888, 6006]):
        assert server.text(server.run(KNOCK, ports=ports)["id"]) == "open: []\n"

    shut_down(lab)
    expect(page.locator("#job-state")).to_have_text("succeeded")


def test_the_built_in_template_opens_in_the_jobs_folder_and_runs_a_notebook(page, server):
    spec = server.client.template("jupyterlab")["spec"]
    job = server.client.submit(spec | {"command": QUIETLY + spec["command"]})["id"]
    page.goto(f"/jobs/{job}/")
    lab = open_port(page, 8888)
    lab.locator(".jp-LauncherCard[data-category=Notebook]").click(timeout=90_000)
    expect(lab.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    lab.locator(".jp-Cell .cm-content").click()
    lab.keyboard.type("from runyard import track; track.log(dict(answer=6 * 7))")
    lab.keyboard.press("Shift+Enter")
    wait_for(lambda: server.client.metric_names(job) == ["answer"])
    assert (server.results(job) / "Untitled.ipynb").exists()
    shut_down(lab)
    expect(page.locator("#job-state")).to_have_text("succeeded")


def test_one_click_opens_tensorboard_on_a_finished_job(page, server):
    job = server.run(f"python - \"$RUNYARD_RESULTS/events\" <<'END'{WRITE_EVENTS}END")["id"]
    server.submit("sleep 600", instance="cpu.4")
    page.goto(f"/jobs/{job}/")
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="TensorBoard").click()
    expect(opened.value.get_by_text("pretraining_loss").first).to_be_visible(timeout=90_000)
    assert re.match(server.cli("job", "tensorboard", job).stdout.strip(), opened.value.url)
    page.goto(f"/jobs/{server.client.open_tensorboard(job)['id']}/")
    expect(page.locator("#job-state")).to_have_text("running")
    expect(page.locator("#exec-command")).to_have_count(0)


def test_a_forgotten_tab_does_not_keep_the_job_alive(page, server):
    spec = server.client.template("jupyterlab")["spec"]
    job = server.client.submit(spec | {"command": QUIETLY + spec["command"], "idle_timeout": "25s"})["id"]
    page.goto(f"/jobs/{job}/")
    expect(open_port(page, 8888).locator(".jp-Launcher")).to_be_visible()
    expect(page.locator("#job-state")).to_contain_text("idle", timeout=200_000)


@pytest.mark.timeout(900)
def test_the_bert_lab_from_pretraining_on_two_replicas_to_an_answer(page, server, tmp_path):
    workspace, squad, model = unique("bert"), unique("squad"), unique("model")
    server.client.create_workspace(workspace)
    files = dict.fromkeys(["train-v1.1.json", "dev-v1.1.json"], bert.squad_file())
    server.client.push_dataset(squad, write_tree(tmp_path / "squad", files))
    spec = server.client.template("bert-lab")["spec"]
    spec |= {
        "workspaces": [{"name": workspace, "mount": "/workspace/mount"}],
        "replicas": 2,
        "run_on": "first",
    }
    spec |= {"datasets": [{"name": squad, "mount": "/input/squad"}], "command": QUIETLY + spec["command"]}
    job = server.client.submit(spec)["id"]
    page.goto(f"/jobs/{job}/")
    lab = open_port(page, 8888)
    expect(lab.locator(".jp-DirListing")).to_contain_text("inference.py")
    open_terminal(lab)
    commands = [
        "export num_gpus=1 max_seq_length=32 train_batch_size=8",
        "export train_steps=4 train_steps_phase2=2 max_seq_length_phase2=48",
        "timestamp=a scripts/run_pretraining_multinode.sh",
        *elsewhere.lines(elsewhere.IN_THE_LAB, ON_CRATES),
    ]
    script = "\n".join(["set -e", *commands])
    lab.keyboard.type(f"({script}) > $RUNYARD_RESULTS/.out 2>&1; mv $RUNYARD_RESULTS/{{.,}}out\n")
    wait_for((out := server.results(job) / "out").exists, timeout=600)
    assert "2 processes" in out.read_text() and out.read_text().endswith("Answer: plums\n"), out.read_text()
    assert len(server.client.traces(job)) == 1
    wait_for(lambda: all(port["answering"] for port in server.client.job(job)["ports"]))
    shut_down(lab)

    server.client.download_workspace(workspace, tmp_path / "tuned", path="SQuAD/b/model")
    [config] = (tmp_path / "tuned").rglob("config.json")
    server.client.upload_model_version(model, config.parent)
    page.goto(f"/models/{server.client.model(model)['id']}/")
    page.get_by_label("Context").fill("Crate 3 holds figs and is bad.")
    page.get_by_label("Question").fill("What is in it?")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#answer b")).to_have_text("figs", timeout=120_000)
    page.locator("#answer").get_by_role("link").click()
    expect(page.locator("#try-it")).to_be_visible()
    asked = ["--question", "What is in it?", "--context", "Crate 1 holds pears and is bad."]
    assert server.cli("ask", "--job", page.url.split("/")[-2], *asked).stdout == "pears\n"
