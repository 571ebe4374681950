"""Names and addresses here are only text: `network` opens sockets to this test's own servers alone."""

import pytest

from jobs.secrets import connections
from jobs.transfers.remote.addresses import is_permitted

PUBLIC = "93.184.216.34"


@pytest.fixture(autouse=True)
def nothing_allowed(network, settings):
    settings.RUNYARD_IMPORT_ALLOW = []


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.7.7"),
        *("100.64.0.1", "192.0.0.99", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1", "2001::1", "2001:db8::1"),
        *("::ffff:127.0.0.1", "::ffff:100.64.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::1"),
    ],
)
def test_an_address_that_is_not_public_is_refused(address):
    assert not is_permitted("files.test", address)


@pytest.mark.parametrize("address", [PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2606:2800:220:1::1"])
def test_a_public_address_is_permitted(address):
    assert is_permitted("files.test", address)


def test_an_admin_allows_names_and_networks(settings):
    settings.RUNYARD_IMPORT_ALLOW = ["Store.test", "10.1.0.0/16", "fd00::1"]
    assert is_permitted("store.test.", "192.168.1.1")
    assert all(is_permitted("a.test", address) for address in ("10.1.2.3", "::ffff:10.1.2.3", "fd00::1"))
    assert not is_permitted("my.store.test", "192.168.1.1") and not is_permitted("a.test", "10.2.0.1")


@pytest.mark.parametrize("host", ["inside.test", "127.0.0.1", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("way", ["direct", "redirect", "s3", "hub"])
def test_no_kind_of_import_connects_to_one(worker, web, other_web, network, monkeypatch, host, way):
    network.names = {"inside.test": ["127.0.0.1"], "public.test": [PUBLIC]}
    inside = f"http://{host}:{web.server_port}"
    other_web.put("/a", status=302, headers={"Location": f"{inside}/a"})
    connections.create(worker.site.owner, "store", "s3", "s3://bucket", endpoint=inside)
    monkeypatch.setenv("HF_ENDPOINT", inside)
    source = {
        "direct": f"{inside}/a",
        "redirect": f"http://public.test:{other_web.server_port}/a",
        "s3": "s3://bucket/a",
        "hub": "hf://datasets/some/thing",
    }[way]
    assert "not a public address. An admin can allow it" in worker.refusal(worker.imports(source))
    assert (network.dialled, web.requests) == ([PUBLIC] * (way == "redirect"), [])


def test_the_address_that_was_checked_is_the_one_connected_to(worker, web, network):
    answers = iter([["10.0.0.1", PUBLIC], ["127.0.0.1"]])
    network.names["fickle.test"] = lambda: next(answers)
    web.put("/a", b"abc", cuts=[1])
    assert "is at 127.0.0.1" in worker.refusal(worker.imports(f"http://fickle.test:{web.server_port}/a"))
    assert (network.dialled, web.sent("Host")) == ([PUBLIC], [f"fickle.test:{web.server_port}"])


def test_an_unknown_host_is_named(worker):
    assert worker.refusal(worker.imports("https://nowhere.test/a")) == "There is no host named nowhere.test."


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_behind_a_proxy_a_name_is_checked_as_far_as_it_resolves_here(
    worker, web, network, monkeypatch, scheme
):
    monkeypatch.setenv("http_proxy", web.url)
    network.names["inside.test"] = ["10.0.0.1"]
    web.put("/bucket/a", b"a")

    def imported_from(host):
        if scheme == "http":
            return worker.imports(f"http://{host}/bucket/a")
        store = connections.create(worker.site.owner, "store", "s3", "s3://bucket", endpoint=f"http://{host}")
        transfer = worker.imports("s3://bucket/a")
        store.delete()
        return transfer

    assert "not a public address" in worker.refusal(imported_from("inside.test"))
    assert worker.files(imported_from("outside.test")) == {"a": b"a"}
    assert {request.target for request in web.requests} == {"http://outside.test/bucket/a"}
