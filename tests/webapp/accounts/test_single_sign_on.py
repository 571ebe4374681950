import os
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from jobs.accounts.actions import identities
from runyard.errors import RunyardError
from tests.support.oidc import Provider
from tests.support.server import Server
from webapp.oidc import config

SETTINGS = {"ISSUER": "https://id.example/realm/", "CLIENT_ID": "a", "CLIENT_SECRET": "b"}


class Visitor(httpx.Client):
    """A browser without scripts."""

    def __init__(self, server):
        super().__init__(base_url=server.url, trust_env=False, follow_redirects=True, timeout=60)

    def submit(self, path, follow=True, **form):
        self.get("/sign-in/")
        csrf = next(value for name, value in self.cookies.items() if "csrf" in name)
        return self.post(path, data=form, headers={"X-CSRFToken": csrf}, follow_redirects=follow)

    def way_back(self, provider, username, **form):
        return provider.authorize(self.submit("/sso/", follow=False, **form).headers["Location"], username)

    def sign_on(self, provider, username, **form):
        return self.get(self.way_back(provider, username, **form))

    def me(self):
        return self.get("/api/v1/me/").json()


@contextmanager
def switched_on_later(folder):
    with Provider(folder) as provider, Server(folder / "home") as server:
        server.stop()
        server.env |= provider.settings
        server.start()
        provider.register(server)
        yield server, provider


@pytest.fixture(scope="module")
def sso(tmp_path_factory):
    with switched_on_later(tmp_path_factory.mktemp("sso")) as pair:
        yield pair


@pytest.mark.full
def test_a_newcomer_is_in_no_team_until_invited(sso):
    server, provider = sso
    provider.add_user("newcomer")
    with Visitor(server) as visitor:
        assert "Continue with Glewlwyd" in visitor.get("/").text
        assert "You are in no team yet" in visitor.sign_on(provider, "newcomer").text
        assert (visitor.me()["username"], visitor.me()["has_password"]) == ("newcomer", False)
    link = httpx.URL(server.client.invite(role="viewer")["url"]).path
    with Visitor(server) as visitor:
        assert f'name="next" value="{link}"' in visitor.get(link).text
        assert "Join as newcomer<" in visitor.sign_on(provider, "newcomer", next=link).text
        visitor.submit(link)
        assert visitor.me()["teams"] == [{"name": "default", "role": "viewer"}]


@pytest.mark.full
def test_a_matching_name_and_email_take_no_account_over(sso):
    server, provider = sso
    server.manage("shell", "-c", "User.objects.create_superuser('boss', 'boss@example.org')")
    provider.add_user("boss", "boss@example.org")
    with Visitor(server) as visitor:
        assert visitor.sign_on(provider, "boss", next="javascript:void(0)").url.path == "/teams/"
        assert (visitor.me()["username"], visitor.me()["server_admin"]) == ("boss-2", False)
        server.manage("shell", "-c", "User.objects.filter(username='boss-2').update(is_active=False)")
        assert "boss-2 is deactivated" in visitor.sign_on(provider, "boss").text


@pytest.mark.full
def test_an_existing_user_links_an_identity_that_is_free(sso):
    server, provider = sso
    for name in ("operator", "taken"):
        provider.add_user(name)
    with Visitor(server) as visitor:
        visitor.sign_on(provider, "taken")
        visitor.get(server.sign_in_link())
        assert "already signs in as taken" in visitor.sign_on(provider, "taken", process="connect").text
        assert "Linked." in visitor.sign_on(provider, "operator", process="connect").text
    with Visitor(server) as visitor:
        visitor.sign_on(provider, "operator")
        assert visitor.me()["username"] == "admin"
        assert "socialaccount" not in visitor.get("/admin/").text
        assert provider.issuer in visitor.get("/admin/accounts/identity/").text


@pytest.mark.full
def test_an_answer_works_once_and_only_in_the_browser_that_asked(sso):
    server, provider = sso
    provider.add_user("careful")
    with Visitor(server) as asker, Visitor(server) as other:
        answer = asker.way_back(provider, "careful")
        assert "did not succeed" in other.get(answer).text
        forged = httpx.URL(other.way_back(provider, "careful")).copy_set_param("code", "made-up")
        assert "did not succeed" in other.get(forged).text
        request = httpx.URL(other.submit("/sso/", follow=False).headers["Location"])
        for_another_attempt = provider.authorize(request.copy_set_param("nonce", "another"), "careful")
        assert "did not succeed" in other.get(for_another_attempt).text
        assert "username" not in other.me()
        assert asker.get(answer).url.path == "/teams/"
        asker.submit("/sign-out/")
        assert "did not succeed" in asker.get(answer).text


@pytest.mark.full
def test_the_server_outlives_its_provider_and_the_setting(tmp_path):
    with switched_on_later(tmp_path) as (server, provider), Visitor(server) as visitor:
        provider.add_user("early")
        visitor.sign_on(provider, "early")
        provider.stop()
        assert "did not succeed" in visitor.submit("/sso/").text
        server.stop()
        server.env |= dict.fromkeys(provider.settings, "")
        server.start()
        assert (visitor.me()["username"], visitor.submit("/sso/").status_code) == ("early", 404)


def test_allauth_is_not_loaded_while_it_is_off(tmp_path):
    code = "import sys, webapp.asgi, webapp.urls; print(*sys.modules)"
    env = {"PATH": os.environ["PATH"], "RUNYARD_HOME": tmp_path, "DJANGO_SETTINGS_MODULE": "webapp.settings"}
    modules = subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()
    assert "webapp.views.single_sign_on" in modules
    assert not {"allauth", "jwt", "oauthlib"} & set(modules)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"CLIENT_SECRET": ""}, "needs RUNYARD_OIDC_CLIENT_SECRET"),
        ({"ISSUER": "http://id.example"}, "https://"),
        ({"ISSUER": "https://["}, "https://"),
    ],
)
def test_settings_that_cannot_work_are_refused(monkeypatch, change, message):
    for name, value in (SETTINGS | change).items():
        monkeypatch.setenv(f"RUNYARD_OIDC_{name}", value)
    with pytest.raises(RunyardError, match=message):
        config.from_environment()


def test_the_same_subject_at_another_issuer_is_someone_else(site):
    found = [
        identities.user_for(issuer, "1", "new").username for issuer in ("https://a", "https://b", "https://a")
    ]
    assert found == ["new", "new-2", "new"]


@pytest.mark.parametrize(
    ("wanted", "given"),
    [
        ("Admin", "Admin-2"),
        ("café crème@example.org", "cafe-creme"),
        ("../<>", "user"),
        ("x" * 300, "x" * 100),
    ],
)
def test_any_name_becomes_a_free_username(site, wanted, given):
    assert identities.user_for("https://a", "1", wanted).username == given
