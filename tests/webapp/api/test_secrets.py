import pytest

from jobs.secrets import actions, connections, vault
from jobs.secrets.models import Secret

JSON = "application/json"


@pytest.fixture
def saved(site):
    return {
        "personal": actions.create(site.owner, "mine", "hidden-1"),
        "shared": actions.create(site.owner, "ours", "hidden-2", team="default"),
        "connection": connections.create(
            site.owner, "c", "s3", "s3://b", username="hidden-3", password="hidden-4"
        ),
    }


@pytest.mark.parametrize(
    ("who", "statuses"),
    [
        ("owner", {"personal": (200, 200), "shared": (200, 200), "connection": (200, 200)}),
        ("lead", {"personal": (404, 404), "shared": (200, 200), "connection": (200, 200)}),
        ("admin", {"personal": (404, 404), "shared": (200, 200), "connection": (200, 200)}),
        ("teammate", {"personal": (404, 404), "shared": (200, 403), "connection": (200, 403)}),
        ("viewer", {"personal": (404, 404), "shared": (200, 403), "connection": (200, 403)}),
        ("outsider", {"personal": (404, 404), "shared": (404, 404), "connection": (404, 404)}),
    ],
)
def test_who_may_see_change_and_delete(site, client, saved, who, statuses):
    client.force_login(getattr(site, who))
    for key, (seen, changed) in statuses.items():
        routes = f"/api/v1/{saved[key]._meta.model_name}s/"
        route = f"{routes}{saved[key].pk}/"
        assert (saved[key].name in [row["name"] for row in client.get(routes).json()["results"]]) == (
            seen == 200
        )
        assert client.get(route).status_code == seen
        assert client.patch(route, {"value": "new"}, JSON).status_code == changed
        assert client.delete(route).status_code == (204 if changed == 200 else changed)
        assert client.get(f"{routes}{10**30}/").status_code == 404
    assert client.post("/api/v1/secrets/rotate-key/").status_code == (200 if who == "admin" else 403)


def test_no_page_or_answer_holds_a_value_or_its_ciphertext(site, client, saved):
    job = site.submit(command="ls s3://b", secrets={"A": "mine", "B": "ours"})
    site.owner.is_superuser = site.owner.is_staff = True
    site.owner.save()
    client.force_login(site.owner)
    routes = ["/secrets/", "/connections/", "/api/v1/secrets/", "/api/v1/connections/"]
    routes += [f"/jobs/{job.pk}/", f"/api/v1/jobs/{job.pk}/", f"/admin/runs/job/{job.pk}/change/"]
    routes += [f"/admin/secrets/{row._meta.model_name}/{row.pk}/change/" for row in saved.values()]
    answers = [client.get(route) for route in routes]
    answers.append(client.post("/api/v1/secrets/", {"name": "new", "value": "hidden-5"}, JSON))
    for answer in answers:
        assert answer.status_code in (200, 201)
        assert b"hidden-" not in answer.content and b"gAAAA" not in answer.content


@pytest.mark.parametrize(
    ("body", "field"),
    [
        *[
            ({"value": value}, "value")
            for value in ("", " \n", "a\0", "\ud800", "é" * 50_001, 7, None, ["a"])
        ],
        *[({"name": name}, "name") for name in ("mine", "a b", "", "x" * 101)],
        ({"name": "ours", "team": "default"}, "name"),
        ({"team": "other"}, "team"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_is_refused_by_field(site, client, saved, body, field):
    client.force_login(site.owner)
    answer = client.post("/api/v1/secrets/", {"name": "new", "value": "v"} | body, JSON)
    assert (answer.status_code, list(answer.json())) == (400, [field])
    assert [vault.reveal(secret) for secret in Secret.objects.all()] == ["hidden-1", "hidden-2"]


def test_a_viewer_cannot_save_for_the_team(site, client):
    client.force_login(site.viewer)
    secret = {"name": "a", "value": "v", "team": "default"}
    connection = {"name": "a", "kind": "git", "prefix": "https://a.example", "password": "v"}
    assert client.post("/api/v1/secrets/", secret, JSON).status_code == 403
    assert client.post("/api/v1/connections/", connection, JSON).status_code == 403
