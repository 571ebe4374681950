import base64
import datetime
import gzip
import hashlib
import random
import shutil
import ssl
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jobs.accounts.models import AuditEntry
from jobs.secrets import connections
from jobs.transfers import actions
from jobs.transfers.models import Transfer
from runyard.errors import SpecError
from tests.support.file_server import FileServer, zipped

DATA = random.Random(0).randbytes(3000)
ZIP = zipped({"a/b.txt": b"b"})


def test_a_file_becomes_a_version_that_knows_its_origin(worker, web):
    web.put("/files/é <b>.bin", DATA)
    transfer = worker.imports(url := f"{web.url}/files/%C3%A9%20%3Cb%3E.bin")
    assert worker.files(transfer) == {"é <b>.bin": DATA}
    assert worker.version(transfer).origin == url
    assert (transfer.done_bytes, transfer.total_bytes, transfer.done_files) == (3000, 3000, 1)
    assert len(web.requests) == len(worker.stored()) == 1


@pytest.mark.parametrize(
    ("path", "body", "headers", "unpack", "files"),
    [
        ("/a.zip", ZIP, {}, True, {"a/b.txt": b"b"}),
        ("/a.zip", ZIP, {}, False, {"a.zip": ZIP}),
        ("/download", ZIP, {}, True, {"a/b.txt": b"b"}),
        ("/arrays.npz", ZIP, {}, True, {"arrays.npz": ZIP}),
        ("/a.csv.gz", text := gzip.compress(b"a,b"), {}, True, {"a.csv.gz": text}),
        ("/a.csv", text, {"Content-Encoding": "gzip"}, True, {"a.csv.gz": text}),
        ("/", b"x", {"Content-Length": None}, True, {"download": b"x"}),
        ("/empty", b"", {}, True, {"empty": b""}),
        ("/get", b"x", {"Content-Disposition": 'attachment; filename="../../a.txt"'}, True, {"a.txt": b"x"}),
        ("/get", b"x", {"Content-Disposition": "inline; filename*=UTF-8''%C3%A9.txt"}, True, {"é.txt": b"x"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unpacked_and_how_a_file_is_named(worker, web, path, body, headers, unpack, files):
    assert worker.files(worker.imports(web.put(path, body, headers=headers), unpack=unpack)) == files


def test_a_page_served_in_place_of_an_archive_is_refused(worker, web):
    assert "not a zip or tar" in worker.refusal(worker.imports(web.put("/a.zip", b"<html>Sign in")))


def test_it_resumes_for_as_long_as_it_gets_further(worker, web):
    assert worker.files(worker.imports(web.put("/a", DATA, cuts=[500] * 4))) == {"a": DATA}
    assert web.sent("Range") == [None, "bytes=500-", "bytes=1000-", "bytes=1500-", "bytes=2000-"]


@pytest.mark.parametrize("server", [{"ranges": False}, {"headers": {"ETag": None}}])
def test_it_starts_over_where_it_cannot_resume(worker, web, server):
    transfer = worker.imports(web.put("/a", DATA, cuts=[500], **server))
    assert (worker.files(transfer), transfer.done_bytes) == ({"a": DATA}, 3000)


def test_a_retry_goes_on_from_what_had_arrived(worker, web):
    transfer = worker.imports(web.put("/a", DATA, cuts=[700, 0, 0]))
    assert "broke off" in worker.refusal(transfer)
    actions.retry(worker.site.owner, transfer)
    assert worker.files(worker.run(transfer)) == {"a": DATA}
    assert (web.sent("Range")[-1], transfer.done_bytes) == ("bytes=700-", 3000)


def test_two_editions_of_a_file_are_never_joined(worker, web, midway):
    midway(lambda: web.put("/a", DATA[::-1]))
    transfer = worker.imports(web.put("/a", DATA, cuts=[700]))
    assert "changed at the source" in worker.refusal(transfer)

    web.put("/a", DATA, cuts=[700, 0, 0])
    actions.retry(worker.site.owner, transfer)
    assert "broke off" in worker.refusal(worker.run(transfer))
    web.put("/a", DATA[::-1])
    actions.retry(worker.site.owner, transfer)
    assert worker.files(worker.run(transfer)) == {"a": DATA[::-1]}


@pytest.mark.parametrize(
    ("header", "form", "algorithm"),
    [
        ("Content-MD5", "{base64}", "md5"),
        ("Repr-Digest", "sha-256=:{base64}:", "sha256"),
        ("Digest", "SHA-512={base64}", "sha512"),
        ("X-Goog-Hash", "crc32c=AAAAAA==, md5={base64}", "md5"),
        ("X-Checksum-Sha1", "{hex}", "sha1"),
    ],
)
def test_an_offered_checksum_is_verified(worker, web, header, form, algorithm):
    digest = hashlib.new(algorithm, DATA).digest()
    headers = {header: form.format(base64=base64.b64encode(digest).decode(), hex=digest.hex())}
    assert f"its {algorithm} is not" in worker.refusal(
        worker.imports(web.put("/a", DATA[::-1], headers=headers))
    )
    assert not worker.stored()
    assert worker.files(worker.imports(web.put("/a", DATA, headers=headers))) == {"a": DATA}


@pytest.mark.parametrize(
    ("answer", "reason", "requests"),
    [
        ({"status": 404}, "answered 404 Not Found", 1),
        ({"status": 403}, "add a connection", 1),
        ({"status": 503}, "answered 503", 3),
        ({"status": 302, "headers": {"Location": "/a"}}, "more than 10 times", 11),
        ({"status": 302, "headers": {"Location": "ftp://files.test/a"}}, "not a valid http", 1),
    ],
)
def test_a_refusal_is_explained(worker, web, answer, reason, requests):
    assert reason in worker.refusal(worker.imports(web.put("/a", **answer)))
    assert len(web.requests) == requests


@pytest.mark.parametrize("length", [3000, None])
def test_a_full_disk_ends_it_and_frees_the_room(worker, web, settings, monkeypatch, length):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: SimpleNamespace(free=settings.RUNYARD_DISK_RESERVE + 9)
    )
    url = web.put("/a", DATA, headers={"Content-Length": length})
    assert "disk is full" in worker.refusal(worker.imports(url))
    assert not worker.stored()


def test_credentials_in_a_url_are_used_but_never_stored_in_the_database(worker, web):
    web.put("/a", DATA, cuts=[0] * 3)
    transfer = worker.imports(web.url.replace("//", "//me:hush%40@") + "/a?signature=hush#hush")
    assert "hush" not in worker.refusal(transfer)
    actions.retry(worker.site.lead, transfer)
    assert worker.version(worker.run(transfer)).origin == transfer.source == f"{web.url}/a"
    assert web.requests[-1].target == "/a?signature=hush"
    assert web.sent("Authorization")[-1] == "Basic " + base64.b64encode(b"me:hush@").decode()
    assert "hush" not in str([*Transfer.objects.values(), *AuditEntry.objects.values()])
    assert [path.name for path in worker.stored()] == ["a"]


def test_a_connections_credentials_do_not_follow_a_redirect_to_another_host(worker, web, other_web):
    connections.create(worker.site.owner, "files", "https", web.url, password="token")
    web.put("/moved", status=307, headers={"Location": other_web.put("/blob", DATA)})
    url = web.put("/a.bin", status=302, headers={"Location": "/moved"})
    assert worker.files(worker.imports(url)) == {"a.bin": DATA}
    assert (web.sent("Authorization"), other_web.sent("Authorization")) == (["Bearer token"] * 2, [None])


def test_https_checks_the_certificate_against_the_hosts_name(worker, web, network, tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=files.test")
    dates = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).add_extension(
        x509.SubjectAlternativeName([x509.DNSName("files.test")]), critical=False
    )
    pem = serialization.Encoding.PEM
    (both := tmp_path / "tls.pem").write_bytes(
        certificate.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(both)
    network.names = {"files.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}
    with FileServer(tls) as secure:
        network.own_ports.add(secure.server_port)
        secure.put("/a", DATA)
        secure.put("/down", status=302, headers={"Location": web.put("/a", DATA)})
        url = f"https://files.test:{secure.server_port}"
        assert "signed certificate" in worker.refusal(worker.imports(f"{url}/a"))
        monkeypatch.setenv("SSL_CERT_FILE", str(both))
        assert "mismatch" in worker.refusal(worker.imports(f"{url}/a".replace("files", "other")))
        assert "to plain http" in worker.refusal(worker.imports(f"{url}/down"))
        assert worker.files(worker.imports(f"{url}/a")) == {"a": DATA}


@pytest.mark.parametrize(
    "source",
    [
        *("", "/srv/data", "file:///srv/data", "ftp://files.test/a", "https://", "https://[::1/a"),
        *("https://me:hush/x@files.test/a", "https://files.test/a\nb", "https://files.test/\ud800"),
        *("s3://", "s3://me:hush@bucket/a", "s3://bucket/a/../b", "s3://bucket/a?X-Amz-Signature=hush"),
        *("hf://models/a/b", "hf://datasets/a", "hf://datasets/a/b@../c", "hf://datasets/a/b/../c"),
    ],
    ids=ascii,
)
def test_a_source_that_cannot_be_one_is_refused_at_once(site, source):
    with pytest.raises(SpecError, match="source") as refusal:
        actions.import_dataset(site.owner, "data", source)
    assert "hush" not in str(refusal.value) and not Transfer.objects.exists()
