from jobs.runs.models import Job
from tests.support.people import signed_in

URL = "/api/v1/specs/check/"


def test_warnings_and_the_unchecked_are_listed_apart_and_nothing_is_queued(site):
    spec = {"name": "a", "script": "train.py", "args": ["--data", "/mnt/corpus"]}
    answer = signed_in(site.owner).post(URL, spec).json()
    assert (answer["warnings"][0]["check"], answer["warnings"][0]["field"]) == ("script_missing", "script")
    assert (answer["unchecked"][0]["check"], answer["unchecked"][0]["field"]) == ("path_missing", "args.1")
    assert (Job.objects.count(), site.sent) == (0, [])
    assert signed_in(site.owner).post("/api/v1/jobs/", spec).status_code == 201


def test_it_refuses_what_a_launch_refuses(site):
    for user, spec, status in [
        (site.owner, {"name": "a"}, 400),
        (site.owner, {"name": "a", "command": "ls", "datasets": [{"name": "nope"}]}, 400),
        (site.viewer, {"name": "a", "command": "ls"}, 403),
    ]:
        checked, launched = (signed_in(user).post(url, spec) for url in (URL, "/api/v1/jobs/"))
        assert (checked.status_code, checked.json()) == (status, launched.json())


def test_the_forms_panel_shows_users_text_as_text(site):
    form = {"run": "script", "script": "<b>a.py"}
    page = signed_in(site.owner).post("/jobs/new/preflight/", form, format="multipart").text
    assert "/results/&lt;b&gt;a.py" in page
