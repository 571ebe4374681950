import io
import zipfile

import pytest
from django.core.management import call_command

from tests.support.server import strict_json
from webapp.bodies import MAX_BODY_BYTES


def test_the_schema_is_valid_and_complete(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/jobs/{job_id}/logs/" in (tmp_path / "schema.yaml").read_text()


def test_submitting_answers_201_and_the_job(server):
    response = server.http.post("/api/v1/jobs/", json={"name": "a", "command": "true", "ports": [18888]})
    job = response.json()
    assert response.status_code == 201
    assert (job["state"], job["reason"], job["exit_code"], job["diagnosis"]) == ("queued", None, None, None)
    assert job["ports"] == [
        {"port": 18888, "url": f"http://18888-{job['id']}.localhost:{server.port}/", "answering": False}
    ]
    history = [event["state"] for event in server.wait(job["id"])["history"]]
    assert history == ["queued", "starting", "running", "succeeded"]


def test_yaml_is_taken_as_written_and_given_back_unchanged(server):
    body = "name: 3.10\ncommand: echo $X $tag\nenv: {X: no, tag: 3.10}\n"
    job = server.http.post("/api/v1/jobs/", content=body, headers={"Content-Type": "application/yaml"}).json()
    assert server.wait(job["id"])["spec"] == {
        "name": "3.10",
        "command": "echo $X $tag",
        "env": {"X": "no", "tag": "3.10"},
    }
    assert server.text(job["id"]) == "no 3.10\n"


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (b'{"name": "a", "command": "ls", "instance": "x"}', "instance"),
        (b'{"name": "a", "command": "ls", "datasets": [{"name": "a", "mount": "b"}]}', "datasets"),
        (b'{"name": "a", "comand": "ls"}', "comand"),
        (b'{"name": "a", "command": "ls", "detail": 1}', "detail"),
        (b'{"name": "a", "command": "ls", "env": {"\\ud800": "1"}}', "env"),
        (b'{"name": "a", "command": "ls", "\\ud800": 1}', "spec"),
        (b"{", "spec"),
        (b"", "spec"),
    ],
)
def test_a_bad_spec_gets_400_by_field(server, body, key):
    response = server.http.post("/api/v1/jobs/", content=body)
    assert (response.status_code, list(response.json())) == (400, [key])


def test_pages_of_jobs_follow_one_another(server):
    ids = [server.submit("true", name="paged") for _ in range(3)]
    first = server.http.get("/api/v1/jobs/?name=paged&limit=2").json()
    second = server.http.get(first["next"]).json()
    assert [job["id"] for job in first["results"] + second["results"]] == ids[::-1]
    assert second["next"] is None


def test_non_finite_values_are_strict_json(server):
    code = "for n, v in enumerate(['1', 'nan', 'inf', '-inf', '0.5']): track.log({'loss': float(v)}, step=n)"
    job = server.run(f'python -c "from runyard import track\n{code}"')["id"]
    assert server.http.get(f"/api/v1/jobs/{job}/metrics/").json() == {"names": ["loss"]}
    series = strict_json(server.http.get(f"/api/v1/jobs/{job}/metrics/?name=loss").text)
    assert (series["count"], series["steps"]) == (5, [0, 1, 2, 3, 4])
    assert series["values"] == [1, "NaN", "Infinity", "-Infinity", 0.5]
    assert len(server.client.metric(job, "loss", points=2)["steps"]) == 2
    assert server.http.get(f"/api/v1/jobs/{job}/metrics/?name=los").status_code == 404


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("replica=0&attempt=1", 200),
        ("replica=1", 404),
        ("attempt=2", 404),
        ("cursor=3", 400),
        ("rank=x", 400),
    ],
)
def test_log_queries(server, query, status):
    job = server.run("echo hi")["id"]
    response = server.http.get(f"/api/v1/jobs/{job}/logs/?{query}", headers={"Accept": "text/plain"})
    assert response.status_code == status


def test_results_are_downloads_that_never_leave_their_folder(server):
    make = "mkdir checkpoint-7; echo '<script>' > page.html; echo w > checkpoint-7/w"
    job = server.run(f"{make}; ln -s ../../../secret.key key")["id"]
    base = f"/api/v1/jobs/{job}"
    page = server.http.get(f"{base}/results/page.html")
    assert (page.text, page.headers["Content-Type"]) == ("<script>\n", "application/octet-stream")
    assert page.headers["Content-Disposition"].startswith("attachment")
    assert (server.results(job) / "key").exists()
    for path in (
        "results/key",
        "results/%2e%2e/%2e%2e/%2e%2e/secret.key",
        "results.zip?path=..",
        "results/?path=..",
    ):
        assert server.http.get(f"{base}/{path}").status_code == 404
    archive = zipfile.ZipFile(io.BytesIO(server.http.get(f"{base}/results.zip").content))
    assert {name: archive.read(name) for name in archive.namelist()} == {
        f"job-{job}-results/checkpoint-7/w": b"w\n",
        f"job-{job}-results/page.html": b"<script>\n",
    }
    assert [(one["step"], one["path"]) for one in server.client.checkpoints(job)] == [(7, "checkpoint-7")]


def test_an_announced_checkpoint_is_recorded(server):
    job = server.run(
        "echo w > best.pt; python -c \"from runyard import track; track.checkpoint('best.pt', 40)\""
    )
    (checkpoint,) = server.client.checkpoints(job["id"])
    assert (checkpoint["step"], checkpoint["path"], checkpoint["downloadable"]) == (40, "best.pt", True)


@pytest.mark.parametrize(
    "path", ["/api/v1/jobs/99999999999999999999999/", "/api/v1/nothing/", "/api/v1/jobs/1"]
)
def test_an_api_path_that_leads_nowhere_answers_in_json(server, path):
    response = server.http.post(path) if path.endswith("1") else server.http.get(path)
    assert response.status_code == 404
    assert response.json()["detail"]


def test_only_a_signed_in_users_file_may_be_large(server):
    large = b"x" * (5 << 20)
    file = f"/api/v1/workspaces/{server.client.create_workspace('large')['id']}/files/a"
    assert server.http.put(file, content=large).status_code == 204
    refused = server.http.put(file, content=large, headers={"Authorization": ""})
    assert refused.status_code == 401
    for body in (large, iter([large])):
        assert server.http.post("/api/v1/jobs/", content=body).status_code == 413
    padded = b'{"name": "nothing to run"}'.ljust(MAX_BODY_BYTES)
    answer = server.http.post("/api/v1/login/", content=padded, headers={"Content-Type": "application/json"})
    assert "password" in answer.json(), "a body within the limit is read"


def test_a_made_up_page_cursor_is_not_found(server):
    assert server.http.get("/api/v1/jobs/?cursor=cD1hYmM=").status_code == 404
