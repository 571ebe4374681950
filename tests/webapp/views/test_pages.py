import pytest
from django.apps import apps
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from jobs.accounts.actions import create_sign_in_link
from jobs.scheduler.queue import schedule

OUR_MODELS = [model for model in apps.get_models() if model.__module__.startswith("jobs.")]


@pytest.mark.parametrize("path", ["/", "/jobs/", "/api/v1/jobs/", "/datasets/", "/jobs/new/"])
def test_the_number_of_queries_does_not_grow_with_the_rows(client, site, path):
    client.force_login(site.owner)

    def queries_after_adding(names):
        for name in names:
            site.submit()
            site.push(name)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code == 200
        return len(queries)

    assert queries_after_adding("a") == queries_after_adding("bcdef")


def test_lists_show_only_the_users_teams(client, site):
    site.submit(name="ours<i>")
    site.submit(site.outsider, name="theirs")
    client.force_login(site.viewer)
    for path in ("/", "/jobs/"):
        page = client.get(path).content.decode()
        assert "ours&lt;i&gt;" in page
        assert "theirs" not in page
    assert [job["name"] for job in client.get("/api/v1/jobs/").json()["results"]] == ["ours<i>"]


@pytest.mark.parametrize(
    ("target", "landing"), [("/jobs/", "/jobs/"), ("//elsewhere.example/", "/"), ("jobs", "/")]
)
def test_a_sign_in_link_leads_only_to_our_pages_and_works_once(client, site, target, landing):
    link = f"/sign-in/{create_sign_in_link(site.owner)}/?next={target}"
    assert client.get(link).url == landing
    client.logout()
    assert b"has been used" in client.get(link, follow=True).content


def test_signing_in_by_password(client, site):
    site.owner.set_password("correct horse")
    site.owner.save()
    assert b"is wrong" in client.post("/sign-in/", {"username": "owner", "password": "x"}).content
    assert client.post("/sign-in/", {"username": "owner", "password": "correct horse"}).url == "/"


@pytest.mark.parametrize("model", OUR_MODELS, ids=lambda model: model.__name__)
def test_every_model_is_in_the_admin(client, site, model):
    site.push("wiki")
    site.submit()
    schedule()
    client.force_login(site.admin)
    assert admin.site.is_registered(model)
    view = f"admin:{model._meta.app_label}_{model._meta.model_name}"
    assert client.get(reverse(f"{view}_changelist")).status_code == 200
    for row in model.objects.all()[:1]:
        assert client.get(reverse(f"{view}_change", args=[row.pk])).status_code == 200


def test_the_admin_changes_a_jobs_state_only_by_the_kill_action(client, site):
    job = site.submit()
    client.force_login(site.admin)
    assert client.post(f"/admin/runs/job/{job.pk}/change/", {"state": "succeeded"}).status_code == 403
    assert client.post(f"/admin/runs/job/{job.pk}/delete/", {"post": "yes"}).status_code == 403
    client.post("/admin/runs/job/", {"action": "kill", "_selected_action": [job.pk]})
    last = job.events.last()
    assert (last.state, last.reason, last.user) == ("killed", "admin", site.admin)
