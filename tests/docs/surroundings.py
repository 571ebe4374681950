"""The files, jobs and services that the manual's examples name, all in a scratch folder and on loopback."""

import hashlib
import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.docs import manual
from tests.docs.reader import LAST_JOB, RUNNING_JOB, SQUAD_JOB, Reader
from tests.support import bert, needs, nvml
from tests.support.file_server import FileServer
from tests.support.git import key_pair
from tests.support.server import BIN, Server
from tests.support.trees import write_tree
from tests.support.waiting import wait_for

TEXT = bert.TEXT.encode()
SCRIPT = {"train.py": b"print('trained')\n"}
FILES = SCRIPT | {
    ".gitignore": b".venv\n",
    "corpus/train.txt": TEXT,
    "key.pem": b"not a real key",
    "launch.sh": b"ngc batch run --name imported --commandline 'echo hello' --result /results",
    "notes.txt": b"notes",
    "pytorch_model.bin": b"weights",
    "squad/dev-v1.1.json": bert.squad_file(4),
    "squad/train-v1.1.json": bert.squad_file(4),
    "src/train.py": SCRIPT["train.py"],
    "tokenizer/tokenizer_config.json": b'{"tokenizer_class": "BertTokenizer"}',
    "tokenizer/vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncrate\nholds\n",
    "wiki/train.txt": TEXT,
    "wikitext-2-raw/train.txt": TEXT,
    "wikitext-2-raw/wiki.valid.raw": TEXT,
}
# Leaves what a training run would, in a moment.
EARLIER_RUN = """
cd /results && mkdir -p model shards checkpoint-500 /tmp/debug
echo {} | tee model/config.json shards/train.jsonl checkpoint-500/trainer_state.json state.json
echo '{"step": 500, "train/loss": 2.5, "eval/loss": 2.6}' >> $RUNYARD_METRICS
"""
# What would train for minutes, or start a rank for each of 24 GPUs.
SMALLER = {
    r"(-m training\.recipes\.causal_lm.*?)( --max-steps \d+)?$": r"\1 --max-steps 2",
    r"(?<=fanout torchrun --nproc-per-node )8": "1",
}
WEB_APP = "mkdir api && echo {} > api/status && exec python -m http.server 8888"


@contextmanager
def open_reader(tmp_path, minio, git_server):
    for program in ("curl", "rclone", "fusermount3"):
        needs.program(program)
    folder, elsewhere = _lay_out_files(tmp_path / "work"), tmp_path / "root"
    write_tree(elsewhere, {"srv/data/imagenet/labels.txt": b"cat"})
    write_tree(tmp_path / "user", {".curlrc": b"fail\nnoproxy = *\n"})
    git_server.repository("team/repo", SCRIPT).git("tag", "v1.2")
    with ExitStack() as stack:
        web, patch = stack.enter_context(FileServer()), stack.enter_context(pytest.MonkeyPatch.context())
        _serve_a_hub_dataset(web, "rajpurkar/squad")
        offline = {"HF_ENDPOINT": web.url, "HF_HUB_OFFLINE": "1"}
        settings = {"RUNYARD_IMPORT_ALLOW": "127.0.0.1", "RUNYARD_DATASET_ROOTS": str(elsewhere / "srv/data")}
        gpus = nvml.build(tmp_path, nvml.h100s(8))
        server = stack.enter_context(Server(tmp_path / "home", "--cpus", "16", env=offline | settings | gpus))
        own = {"RUNYARD_HOME": server.home, "RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token}
        own |= {
            "HOME": tmp_path / "user",
            "XDG_STATE_HOME": tmp_path / "state",
            "PATH": f"{BIN}:{os.environ['PATH']}",
        }
        ours = {name: value for name, value in server.env.items() if name.startswith("RUNYARD_")}
        for name, value in (ours | offline | minio.variables | own).items():
            patch.setenv(name, str(value))
        patch.chdir(folder)
        _fill_the_server(server, minio)
        unused = f"127.0.0.1:{web.server_port}"  # for services that a command names and does not call
        places = {
            r"https://runyard\.example\.com|http://10\.0\.0\.5:8000": server.url,
            r"localhost:8000": f"localhost:{server.port}",
            r"https://git\.example\.com": git_server.url,
            r"git@git\.example\.com:": f"ssh://git@{unused}/",
            r"https://store\.example\.com": minio.endpoint,
            r"https://mlflow\.example\.com": f"http://{unused}",
            r"registry\.example\.com": unused,
            r"(?<=[ \"=])/(?=srv/|mnt/|var/|backups?\b|tmp/workspace)": f"{elsewhere}/",
            r"\bKEY_ID\b": minio.username,
            r"\bLINK\b": server.client.invite(team="vision")["url"],
            r"\bUSERNAME\b": "admin",
            r"(?<= )N\b": "2",
        }
        reader = Reader(server, folder, places | SMALLER, minio.password)
        Path("job.yaml").write_text(reader.localised(manual.fences(manual.ROOT / "docs/jobs.md", "yaml")[0]))
        yield reader


def _lay_out_files(folder):
    write_tree(folder, FILES)
    shutil.copytree(manual.ROOT / "examples", folder / "examples")
    (folder / ".venv").symlink_to(sys.prefix)
    key_pair(folder / "deploy_key")
    return folder


def _serve_a_hub_dataset(web, name):
    commit = "c" * 40
    web.put(f"/api/datasets/{name}/revision/main", {"sha": commit})
    checksum = {"oid": hashlib.sha256(TEXT).hexdigest(), "size": len(TEXT)}
    listed = {"type": "file", "path": "train.txt", "size": len(TEXT), "oid": "0" * 40, "lfs": checksum}
    web.put(f"/api/datasets/{name}/tree/{commit}", [listed])
    web.put(f"/datasets/{name}/resolve/{commit}/train.txt", TEXT)


def _fill_the_server(server, minio):
    client = server.client
    client.create_team("vision")
    Path("token.txt").write_text(client.create_token("spare")["token"])
    for bucket in ("corpora", "corpus", "runs"):
        minio.s3.create_bucket(Bucket=bucket)
    minio.s3.put_object(Bucket="corpora", Key="wiki/train.txt", Body=TEXT)
    # With no connection, an s3:// URL would mean AWS.
    login = {"endpoint": minio.endpoint, "username": minio.username, "password": minio.password}
    client.create_connection("every-bucket", "s3", "s3://", **login)

    client.push_dataset("crates", "squad")
    client.push_dataset("tokenizer", "tokenizer")
    squad = {"model": "bert-tiny", "tokenizer": "/input/tokenizer", "max_steps": 1, "batch_size": 2}
    special = {
        RUNNING_JOB: {
            "command": f"({EARLIER_RUN}) && {WEB_APP}",
            "code": {"upload": client.push_code("src")["digest"]},
            "ports": [8888],
            "replicas": 3,
            "run_on": "first",
        },
        SQUAD_JOB: {
            "recipe": "squad",
            "datasets": [{"name": "crates"}, {"name": "tokenizer"}],
            "params": squad,
        },
    }
    for number in range(1, LAST_JOB + 1):
        assert server.submit(**special.get(number, {"command": EARLIER_RUN})) == number
    for number in set(range(1, LAST_JOB + 1)) - special.keys():
        assert server.wait(number)["state"] == "succeeded", server.text(number)
    wait_for(lambda: client.job(RUNNING_JOB)["ports"][0]["answering"] and client.checkpoints(RUNNING_JOB))
    wait_for(lambda: server.state(SQUAD_JOB) != "queued")  # it trains while the first pages are read
    client.drain_node(client.fleet()[0]["name"])
