import base64
import io
import os
import shutil
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import pytest
from asgiref.sync import async_to_sync
from django.test import Client

from jobs.accounts.actions import create_token
from jobs.accounts.models import AuditEntry
from jobs.storage.actions import workspaces
from webapp.dav.views import WRITING

ODD_NAMES = ["two words", "café 数据", "<b>&amp;\"'", "100%25 #?;+", "line\nbreak\x01\x1b\r", "back\\slash"]


class Dav:
    def __init__(self, site):
        self.workspace = workspaces.create(site.owner, "bert")
        self.root, self.base = self.workspace.volume.root, f"/api/v1/workspaces/{self.workspace.pk}/dav/"
        self.sign_in(site.owner)

    def sign_in(self, user):
        self.token = create_token(user, f"dav-{os.urandom(4).hex()}")

    def __call__(self, method, path="", body=b"", extra=None, **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        client = Client(enforce_csrf_checks=True)
        return client.generic(method, self.base + quote(path), body, headers=headers, **extra or {})

    def status(self, *arguments, **options):
        return self(*arguments, **options).status_code

    def to(self, method, path, destination, **headers):
        return self.status(method, path, Destination=self.base + quote(destination), **headers)

    def listing(self, path="", body=b"", depth="1"):
        """By path, then by status, the properties' text."""
        answer = self("PROPFIND", path, body, Depth=depth)
        assert answer.status_code == 207
        return {
            unquote(response.findtext("{DAV:}href")).removeprefix(self.base): {
                int(group.findtext("{DAV:}status").split()[1]): {
                    each.tag.removeprefix("{DAV:}"): each.text for each in group.find("{DAV:}prop")
                }
                for group in response.findall("{DAV:}propstat")
            }
            for response in ElementTree.fromstring(answer.content)
        }

    def fill(self, *paths):
        for path in paths:
            self.workspace.volume.write(path, io.BytesIO(path.encode()))

    def files(self):
        found = (path for path in self.root.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.root)): path.read_text() for path in found}


@async_to_sync
async def content(response):
    return b"".join([block async for block in response.streaming_content])


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


@pytest.fixture
def dav(site):
    return Dav(site)


def test_a_file_is_put_listed_read_and_deleted(dav):
    assert dav.status("MKCOL", "src/") == 201
    assert [dav.status("PUT", "src/a.txt", body) for body in (b"old", b"0123456789")] == [201, 204]
    assert list(dav.listing()) == ["", "src/"]
    listed = dav.listing("src")["src/a.txt"][200]
    whole, part = dav("GET", "src/a.txt"), dav("GET", "src/a.txt", Range="bytes=2-4")
    assert (content(whole), part.status_code, content(part)) == (b"0123456789", 206, b"234")
    assert (listed["getcontentlength"], listed["getetag"]) == ("10", whole["ETag"])
    assert listed["getlastmodified"] == whole["Last-Modified"]
    assert whole["Content-Disposition"].startswith("attachment")
    assert dav("HEAD", "src/a.txt")["Content-Length"] == "10"
    assert [dav.status("DELETE", "src/") for _ in range(2)] == [204, 404]
    assert dav.files() == {}
    assert AuditEntry.objects.get(action="workspace.delete_path").detail == "src"


def test_odd_names_survive_a_listing_and_a_move(dav):
    for name in ODD_NAMES:
        assert dav.status("PUT", "draft", name.encode()) == 201
        assert dav.to("MOVE", "draft", name) == 201
    (dav.root / os.fsdecode(b"latin-\xe9")).write_text("written by a job")
    listed = dav.listing()
    assert set(listed) == {"", *ODD_NAMES, "latin-\\xe9"}
    assert listed[ODD_NAMES[2]][200]["displayname"] == ODD_NAMES[2]
    assert [content(dav("GET", name)).decode() for name in ODD_NAMES] == ODD_NAMES
    assert content(dav("GET", "latin-\\xe9")) == b"written by a job"


def test_propfind_answers_what_was_asked(dav):
    dav.fill("a")
    asked = b'<propfind xmlns="DAV:"><prop><getcontentlength/><x xmlns="a&amp;&quot;"/></prop></propfind>'
    assert dav.listing("a", asked) == {"a": {200: {"getcontentlength": "1"}, 404: {'{a&"}x': None}}}
    names = dav.listing("", b'<propfind xmlns="DAV:"><propname/></propfind>', depth="0")
    assert names == {"": {200: {"displayname": None, "getlastmodified": None, "resourcetype": None}}}
    endless = dav("PROPFIND", Depth="infinity")
    assert endless.status_code == 403 and b"propfind-finite-depth" in endless.content


def test_bad_requests_are_refused_and_change_nothing(dav):
    dav.fill("a", "d/b")
    entities = b'<!DOCTYPE p [<!ENTITY e "x">]><propfind xmlns="DAV:"><allprop/></propfind>'
    cases = [
        (400, "PROPFIND", "a", b"<unclosed", {}),
        (400, "PROPFIND", "a", entities, {}),
        (400, "PROPFIND", "a", b'<?xml version="1.0" encoding="nope"?><a/>', {}),
        (400, "PROPFIND", "a", b"", {"Depth": "2"}),
        (413, "PROPFIND", "a", b" " * 100_000, {}),
        (404, "PROPFIND", "a/b", b"", {}),
        (404, "GET", "x" * 5000, b"", {}),
        (400, "GET", "../a", b"", {}),
        (400, "PUT", "nul\0", b"x", {}),
        (400, "PUT", "x" * 300, b"x", {}),
        (400, "PUT", "a", b"x", {"Content-Range": "bytes 0-0/9"}),
        (405, "PUT", "d", b"x", {}),
        (409, "PUT", "missing/a", b"x", {}),
        (409, "PUT", "a/b", b"x", {}),
        (412, "PUT", "a", b"x", {"If-None-Match": "*"}),
        (412, "PUT", "a", b"x", {"If-Match": '"older"'}),
        (405, "MKCOL", "d", b"", {}),
        (409, "MKCOL", "x/y", b"", {}),
        (415, "MKCOL", "x", b"<a/>", {}),
        (403, "DELETE", "", b"", {}),
        (400, "DELETE", "d", b"", {"Depth": "0"}),
        (400, "MOVE", "a", b"", {}),
        (400, "MOVE", "a", b"", {"Destination": "http://[/"}),
        (400, "MOVE", "a", b"", {"Destination": dav.base + "%E9"}),
        (404, "MOVE", "x", b"", {"Destination": dav.base + "a"}),
        (405, "LOCK", "a", b"", {}),
    ]
    assert [(dav.status(*case[1:4], **case[4]), *case[1:]) for case in cases] == cases
    assert dav.files() == {"a": "a", "d/b": "d/b"}


@pytest.mark.parametrize("method", ["MOVE", "COPY"])
def test_a_destination_is_replaced_only_when_that_is_allowed_and_safe(dav, method):
    dav.fill("a", "d/b", "d/e/c", "old/x")
    before = dav.files()
    assert dav.to(method, "a", "d/b", Overwrite="F") == 412
    assert dav.to(method, "a", "missing/a") == 409
    pairs = [("a", "a"), ("d", "d/e/f"), ("d/e", "d"), ("d", ""), ("", "x")]
    assert [dav.to(method, *pair) for pair in pairs] == [403] * len(pairs)
    assert dav.files() == before
    assert dav.to(method, "d/", "old/") == 204
    kept = {"d/b": "d/b", "d/e/c": "d/e/c"} if method == "COPY" else {}
    assert dav.files() == {"a": "a", "old/b": "d/b", "old/e/c": "d/e/c", **kept}


@pytest.mark.parametrize("method", ["MOVE", "COPY"])
def test_a_destination_outside_the_workspace_is_refused(dav, site, method):
    other = workspaces.create(site.owner, "other")
    dav.fill("a")
    outside = [
        f"/api/v1/workspaces/{other.pk}/dav/a",
        f"{dav.base}../../{other.pk}/dav/a",
        f"{dav.base}%2e%2e/a",
        f"{dav.base.rstrip('/')}x/a",
        f"http://elsewhere.invalid{dav.base}b",
    ]
    assert [dav.status(method, "a", Destination=each) for each in outside] == [403] * len(outside)
    assert (dav.files(), other.volume.entries()) == ({"a": "a"}, [])
    assert dav.status(method, "a", Destination=f"http://testserver{dav.base}b") == 201


def test_a_copy_shares_nothing_with_its_source_and_depth_0_leaves_out_the_contents(dav):
    dav.fill("d/a")
    assert [dav.to("COPY", "d", "empty", Depth="0"), dav.to("COPY", "d/a", "b")] == [201, 201]
    (dav.root / "d/a").write_text("changed in place")
    assert dav.files() == {"d/a": "changed in place", "b": "d/a"} and (dav.root / "empty").is_dir()


def test_scripts_are_executable(dav):
    dav.fill("tool", "plain")
    (dav.root / "tool").chmod(0o755)
    for path, body in [
        ("tool", b"no first line"),
        ("plain", b"#!/bin/sh"),
        ("new", b"#!/bin/sh"),
        ("note", b"#"),
    ]:
        dav("PUT", path, body)
        assert (dav.root / path).read_bytes() == body
    dav.to("COPY", "tool", "copy")
    assert {entry.name for entry in dav.workspace.volume.entries() if entry.executable} == {
        "tool",
        "new",
        "copy",
    }


def test_a_file_time_can_be_set_but_no_other_property(dav):
    def patch(*elements):
        body = f'<propertyupdate xmlns="DAV:"><set><prop>{"".join(elements)}</prop></set></propertyupdate>'
        return dav("PROPPATCH", "a", body.encode()).content.decode()

    dav("PUT", "a", b"x", **{"X-OC-Mtime": "1000"})
    answer = patch("<lastmodified>2000</lastmodified>", '<colour xmlns="x">red</colour>')
    assert "403 Forbidden" in answer and "424 Failed" in answer
    assert int((dav.root / "a").stat().st_mtime) == 1000
    assert "200 OK" in patch("<lastmodified>2000</lastmodified>")
    assert int((dav.root / "a").stat().st_mtime) == 2000


class LostConnection(io.BytesIO):
    def read(self, size=-1):
        if self.tell() > 2:
            raise ConnectionError("the connection was lost")
        return super().read(min(size, 10))

    readline = read


def test_a_put_that_is_cut_short_leaves_the_old_file_even_when_rclone_clears_up_after_it(dav):
    dav.fill("a")
    rclone = {"User-Agent": "rclone/v1.60.1"}
    assert dav.status("PUT", "a", b"x" * 100, {"wsgi.input": LostConnection(b"x" * 100)}, **rclone) == 409
    assert dav.status("DELETE", "a", **rclone) == 409
    assert dav.files() == {"a": "a"}
    assert dav.status("DELETE", "a", **rclone) == 204


def test_a_full_disk_loses_nothing(dav, settings):
    dav.fill("a", "d/b", "old/c")
    before = dav.files()
    settings.RUNYARD_DISK_RESERVE = 2 * shutil.disk_usage(dav.root).total
    assert [dav.status("PUT", "a", b"new"), dav.to("COPY", "d", "old")] == [507, 507]
    assert dav.files() == before


def test_links_lead_nowhere_outside_and_a_linked_folder_can_only_be_read(dav, tmp_path):
    (tmp_path / "secret").write_text("secret")
    dav.fill("step-2/weights", ".runyard-0123456789ab.part")
    links = {"latest": "step-2", "step-2/top": "..", "best": "step-2/weights", "out": tmp_path}
    for name, target in links.items():
        (dav.root / name).symlink_to(target)
    os.mkfifo(dav.root / "pipe")
    assert set(dav.listing()) == {"", "step-2/", "latest/", "best"}
    assert set(dav.listing("latest")) == {"latest/", "latest/weights"}
    assert content(dav("GET", "latest/weights")) == b"step-2/weights"
    assert [dav.status("GET", "out/secret"), dav.status("GET", "pipe"), dav.to("COPY", "out", "x")] == [
        404
    ] * 3
    assert [dav.status("PUT", "out/secret", b"x"), dav.status("DELETE", "out/secret")] == [409, 404]
    assert [dav.status("DELETE", "latest/weights"), dav.to("MOVE", "best", "step-2/weights")] == [403, 403]
    assert dav.status("DELETE", "latest") == 204
    assert (tmp_path / "secret").read_text() == "secret"
    assert (dav.root / "step-2/weights").read_text() == "step-2/weights"


@pytest.mark.parametrize(
    ("person", "share", "reads", "writes"),
    [
        ("teammate", None, 404, 404),
        ("outsider", "rw", 404, 404),
        ("teammate", "ro", 207, 403),
        ("viewer", "rw", 207, 403),
    ],
)
def test_only_those_who_may_change_a_workspace_write_to_it(dav, site, person, share, reads, writes):
    dav.fill("a")
    if share:
        workspaces.share(site.owner, dav.workspace, mode=share)
    dav.sign_in(getattr(site, person))
    assert dav.status("PROPFIND", Depth="1") == reads
    assert {dav.to(method, "a", "b") for method in WRITING} == {writes}
    assert reads == 404 or "PUT" not in dav("OPTIONS")["Allow"]
    assert dav.files() == {"a": "a"}


def test_a_token_is_a_password_for_webdav_clients_only(dav):
    challenge = dav("OPTIONS", Authorization="")
    assert (challenge.status_code, challenge["WWW-Authenticate"]) == (401, 'Basic realm="Runyard"')
    assert dav("OPTIONS", Authorization=basic(dav.token))["DAV"] == "1"
    assert {dav.status("OPTIONS", Authorization=each) for each in (basic("é"), basic("x"), "Basic é=")} == {
        401
    }
    assert Client().get("/api/v1/workspaces/", headers={"Authorization": basic(dav.token)}).status_code == 401
    for sign in ({"User-Agent": "Mozilla/5.0"}, {"Sec-Fetch-Site": "cross-site"}, {"Origin": "null"}):
        answer = dav("GET", Authorization=basic(dav.token), **sign)
        assert (answer.status_code, answer["WWW-Authenticate"]) == (401, "Bearer")


def test_a_signed_in_browser_cannot_be_made_to_write(dav, site):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(site.owner)
    assert {browser.generic(method, dav.base + "a").status_code for method in WRITING} == {403}
