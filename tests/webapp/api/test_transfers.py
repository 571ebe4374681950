import pytest

from jobs.transfers import actions
from jobs.transfers.models import Transfer
from tests.support.file_server import zipped

IMPORT = {"dataset": "data", "source": "https://files.test/<b>.txt", "team": "default"}


@pytest.fixture
def post(client):
    def post(user, route, body=None):
        client.force_login(user)
        return client.post(f"/api/v1/{route}", body or {}, content_type="application/json")

    return post


@pytest.mark.parametrize(
    ("who", "statuses"),
    [
        ("owner", [202, 202, 202, 202, 400, 200, 202]),
        ("lead", [202, 404, 202, 202, 400, 200, 202]),
        ("teammate", [202, 404, 202, 202, 400, 403, 403]),
        ("viewer", [403, 404, 403, 403, 403, 403, 403]),
        ("outsider", [400, 404, 404, 404, 404, 404, 404]),
    ],
)
def test_who_may_begin_cancel_and_retry(site, client, post, who, statuses):
    job, upload = site.submit(), site.upload("data", {"a.zip": zipped({"a": b"a"})})
    transfer = actions.import_dataset(site.owner, "data", IMPORT["source"])
    requests = [
        ("imports/", IMPORT),
        (f"uploads/{upload.pk}/unpack/", {}),
        (f"jobs/{job.pk}/to-dataset/", {"dataset": "data"}),
        (f"jobs/{job.pk}/to-model/", {"model": "net"}),
        (f"jobs/{job.pk}/export/", {"url": "s3://no-connection"}),
        (f"transfers/{transfer.pk}/cancel/", {}),
        (f"transfers/{transfer.pk}/retry/", {}),
    ]
    assert [post(getattr(site, who), *request).status_code for request in requests] == statuses
    sees = who != "outsider"
    for prefix in ("/api/v1", ""):
        assert client.get(f"{prefix}/transfers/{transfer.pk}/").status_code == (200 if sees else 404)
        assert ("files.test" in client.get(f"{prefix}/transfers/").text) == sees


def test_the_answer_names_a_page_on_which_text_stays_text(site, client, post):
    answer = post(site.owner, "imports/", IMPORT).json()
    expected = {"kind": "import", "state": "queued", "team": "default", "target": "data", "done_bytes": 0}
    assert answer.items() >= (expected | dict.fromkeys(["total_bytes", "error", "result"])).items()
    Transfer.objects.update(error="<b>")
    for page in (answer["url"], "/transfers/"):
        assert "&lt;b&gt;.txt" in client.get(page).text and "<b>" not in client.get(page).text


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("imports/", IMPORT | {"dataset": "a b"}, "dataset"),
        ("imports/", IMPORT | {"source": "https://files.test/\0"}, "source"),
        *(("imports/", IMPORT | {"encoding": name}, "encoding") for name in ("nope", "zlib", "utf-16")),
        *(("to-model/", {"model": "net", "checkpoint": step}, "checkpoint") for step in ("best", 10**30, [])),
        ("to-model/", {"model": "../net"}, "model"),
        ("to-dataset/", {"dataset": "data", "path": "\ud800"}, "path"),
        ("export/", {"url": "https://files.test/"}, "url"),
    ],
)
def test_bad_input_is_refused_by_field(site, post, route, body, field):
    answer = post(site.owner, route if route == "imports/" else f"jobs/{site.submit().pk}/{route}", body)
    assert (answer.status_code, list(answer.json())) == (400, [field])


def test_huge_ids_find_nothing(site, client, post):
    assert post(site.owner, f"transfers/{10**30}/cancel/").status_code == 404
    assert client.get(f"/transfers/{10**30}/").status_code == 404
    assert client.get(f"/api/v1/transfers/?job={10**30}").status_code == 400
