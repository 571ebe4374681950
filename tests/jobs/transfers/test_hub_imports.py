"""Against a stand-in for the hub on loopback."""

import hashlib

import pytest

from jobs.secrets import connections

COMMIT = "c" * 40
API, FILES = "/api/datasets/some/fruit", f"/datasets/some/fruit/resolve/{COMMIT}"
URL = "hf://datasets/some/fruit"
APPLES, PEARS = b"apples" * 100, b"pears" * 100


def listed(path, content, large=False):
    oid = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    lfs = {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}}
    return {"type": "file", "path": path, "size": len(content), "oid": oid} | (lfs if large else {})


@pytest.fixture
def hub(web, other_web, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", web.url)
    monkeypatch.setenv("HF_TOKEN", "the-servers-own")
    top = [listed(".gitattributes", b""), listed("é #1.txt", APPLES), {"type": "directory", "path": "data"}]
    data = [listed("data/pears.parquet", PEARS, large=True)]
    for revision in ("main", "refs/convert/parquet"):
        web.put(f"{API}/revision/{revision}", {"sha": COMMIT})
    web.put(f"{API}/tree/{COMMIT}?recursive=true", top, headers={"Link": f'<{web.url}/page-2>; rel="next"'})
    web.put("/page-2", data)
    web.put(f"{API}/tree/{COMMIT}", top)
    web.put(f"{API}/tree/{COMMIT}/data", data)
    web.put(f"{FILES}/é #1.txt", APPLES)
    web.put(f"{FILES}/data/pears.parquet", status=302, headers={"Location": other_web.put("/cdn", PEARS)})
    return web


def test_a_repository_is_read_at_one_commit_without_the_servers_token(worker, hub, other_web):
    other_web.put("/cdn", PEARS, cuts=[100])
    transfer = worker.imports(URL)
    assert worker.files(transfer) == {"é #1.txt": APPLES, "data/pears.parquet": PEARS}
    assert worker.version(transfer).origin == f"{URL}@{COMMIT}"
    assert set(hub.sent("Authorization")) == {None}
    assert other_web.sent("Range") == [None, "bytes=100-"]


@pytest.mark.parametrize("part", ["/data", "/data/pears.parquet", "@refs/convert/parquet/data/"])
def test_a_folder_a_file_or_a_revision_can_be_chosen(worker, hub, part):
    assert worker.files(worker.imports(URL + part)) == {"pears.parquet": PEARS}


def test_the_teams_token_goes_to_its_endpoint_alone(worker, hub, other_web, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", other_web.url)
    connections.create(worker.site.owner, "hub", "huggingface", URL, endpoint=hub.url, password="ours")
    assert worker.imports(URL).state == "succeeded"
    assert (set(hub.sent("Authorization")), other_web.sent("Authorization")) == ({"Bearer ours"}, [None])


def test_both_kinds_of_hash_and_the_size_are_verified(worker, hub, other_web):
    other_web.put("/cdn", PEARS[::-1])
    assert "its sha256 is not" in worker.refusal(worker.imports(f"{URL}/data"))
    other_web.put("/cdn", PEARS + b"more")
    assert "more than the 500 bytes" in worker.refusal(worker.imports(f"{URL}/data"))
    hub.put(f"{FILES}/é #1.txt", APPLES[::-1])
    assert "its git hash is not" in worker.refusal(worker.imports(f"{URL}/é #1.txt"))


def test_what_is_not_there_is_explained(worker, hub):
    assert 'revision "v9"' in worker.refusal(worker.imports(f"{URL}@v9"))
    assert "no files at" in worker.refusal(worker.imports(f"{URL}/no/thing"))
    hub.put(f"{API}/revision/main", b"<html>")
    assert "does not answer as" in worker.refusal(worker.imports(URL))


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        (["../out"], "not a path inside"),
        (["a/b", "a//b"], "both be named"),
        (["a", "a/b"], "file and a folder"),
    ],
)
def test_names_that_no_folder_can_hold_are_refused_before_any_download(worker, hub, paths, reason):
    hub.put(f"{API}/tree/{COMMIT}?recursive=true", [listed(path, b"x") for path in paths])
    assert reason in worker.refusal(worker.imports(URL))
    assert len(hub.requests) == 2
