"""The real `datasets` client against a stand-in for the hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

pytestmark = pytest.mark.full

NAME, COMMIT = "someone/fruit", "a" * 40
CARD = """---
configs:
- config_name: apples
  data_files:
  - {split: train, path: apples-train.jsonl}
  - {split: validation, path: apples-validation.jsonl}
- config_name: pears
  data_files:
  - {split: train, path: pears-train.jsonl}
---
"""
FILES = {"README.md": CARD.encode()} | {
    f"{name}.jsonl": "".join(json.dumps({"text": f"{name} number {n}"}) + "\n" for n in range(40)).encode()
    for name in ["apples-train", "apples-validation", "pears-train"]
}
TREE = [{"type": "file", "path": name, "size": len(body), "oid": COMMIT} for name, body in FILES.items()]
# The client would otherwise also ask the dataset viewer, which lives on a host of its own.
PROGRAM = """
import sys, datasets.config
from training.recipes.causal_lm import main
datasets.config.USE_PARQUET_EXPORT = False
sys.exit(main())
"""


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        asked = unquote(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        path = unquote(urlsplit(self.path).path)
        if path.startswith(f"/datasets/{NAME}/resolve/"):
            body = FILES.get(path.rsplit("/", 1)[1])
        elif not path.startswith(f"/api/datasets/{NAME}"):
            body = None
        elif "/paths-info/" in path:
            body = json.dumps([entry for entry in TREE if entry["path"] in asked]).encode()
        elif "/tree/" in path:
            body = json.dumps(TREE).encode() if path.endswith((COMMIT, "main")) else None
        else:
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(404 if body is None else 200)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound" if NAME in path else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body or b"")

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def from_hub(recipe, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    variables |= recipe.variables("run") | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }

    def run(**params):
        command = [sys.executable, "-c", PROGRAM, *recipe.arguments(**params)]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    yield run
    server.shutdown()
    server.server_close()


def test_a_hub_dataset_is_read_by_name_configuration_and_split(from_hub):
    run = from_hub(train_data=NAME, dataset_config="apples")
    assert run.returncode == 0, run.stderr
    assert f"Training data: {NAME}, split train" in run.stdout
    assert f"Evaluation data: {NAME}, split validation" in run.stdout


@pytest.mark.parametrize(
    ("name", "message"), [(NAME, "Set dataset_config"), ("someone/else", "is not a file or folder")]
)
def test_a_hub_dataset_that_cannot_be_loaded_gets_one_line(from_hub, name, message):
    run = from_hub(train_data=name)
    [line] = run.stderr.splitlines()
    assert run.returncode == 1 and message in line
