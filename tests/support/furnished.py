"""A server with something of every kind in it, and all that its API says of those things."""

import json

from tests.support.trees import ODD_NAMES, write_tree

SECRET = "a value that is encrypted"
LOGGING = """
from runyard import track
for step in range(5000):
    track.log({"loss": float("nan") if step == 7 else step % 10 / 4}, step=step)
track.checkpoint("checkpoint-3", 3)
print("\\x1b[31mnaïve\\x1b[0m")
"""
USES_EVERYTHING = {
    "command": 'cat /input/words/a.txt /notes/a.txt /earlier/checkpoint-3/w hello.txt; echo "${#S}"',
    "datasets": [{"name": "words:1"}],
    "workspaces": [{"name": "notes", "mount": "/notes"}],
    "inputs": [{"job": 1, "mount": "/earlier"}],
    "secrets": {"S": "key"},
}
WHAT_IT_PRINTS = f"one\none\nweights\nhello\n{len(SECRET)}\n"
_LISTS = "jobs datasets workspaces models templates secrets connections teams sweeps pipelines"


def furnish(server, folder):
    """Returns the spec of a job that needs most of it."""
    client = server.client
    files = write_tree(folder / "files", {"a.txt": b"one\n"} | dict.fromkeys(ODD_NAMES, b"odd"))
    client.push_dataset("words", files)
    client.create_workspace("notes")
    client.upload_to_workspace("notes", files)
    client.push_dataset("words", write_tree(files, {"b.txt": b"two\n"}))
    client.create_secret("key", SECRET)
    client.create_connection("store", "s3", "s3://bucket", username="name", password="a password")
    client.create_team("other")
    client.share_workspace("notes", "other", mode="ro")
    client.sign_up(client.invite()["url"], "member", "a long password", save=False).close()
    client.save_template("short", {"name": "short", "command": "true", "env": {"X": "no"}})
    saving = "mkdir checkpoint-3; echo weights > checkpoint-3/w; ln -s checkpoint-3 last"
    job = server.run(f'{saving}; python -c "$CODE"', env={"CODE": LOGGING}, labels=["ünï"])
    assert (job["id"], job["state"]) == (1, "succeeded")
    client.create_model("net")
    client.upload_model_version("net", files, job=1)
    server.run("python -c 'import not_there'")
    server.run("echo $N", sweep={"values": {"N": ["1", "2"]}})
    steps = {"first": {"command": "echo 1 > out"}, "second": {"after": "first", "command": "true"}}
    client.wait_for_pipeline(client.start_pipeline({"name": "two", "steps": steps})["id"])
    code = client.push_code(write_tree(folder / "code", {"hello.txt": b"hello\n"}))
    spec = USES_EVERYTHING | {"code": {"upload": code["digest"]}}
    assert server.text(server.run(**spec)["id"]).endswith(WHAT_IT_PRINTS)
    return spec


def answers(server):
    """By route, for the things that can no longer change."""
    found = {}

    def ask(route):
        found[route] = answer_to(server, route)
        return found[route]

    listed = {kind: answer_to(server, f"{kind}/")["results"] for kind in _LISTS.split()}
    for job in listed.pop("jobs"):
        if job["ended_at"]:
            for part in ("", "logs/", "telemetry/", "checkpoints/", "results/"):
                ask(f"jobs/{job['id']}/{part}")
            for name in ask(f"jobs/{job['id']}/metrics/")["names"]:
                ask(f"jobs/{job['id']}/metrics/?name={name}&points=200")
    for kind, rows in listed.items():
        for row in (row for row in rows if row.get("id", True)):  # built-in templates have none
            ask(f"teams/{row['name']}/members/" if kind == "teams" else f"{kind}/{row['id']}/")
    return found


def answer_to(server, route):
    response = server.http.get(f"/api/v1/{route}").raise_for_status()
    text = response.text.replace(server.url, "")
    return json.loads(text) if "json" in response.headers["content-type"] else text
