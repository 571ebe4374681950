from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from jobs.accounts import guesses
from jobs.accounts.actions import create_sign_in_link, create_token
from jobs.accounts.models import AuditEntry, PasswordGuess, User
from tests.support.people import PASSWORD, signed_in
from webapp import sign_in

NEW = " a new pass phrase "
CHANGE = "/api/v1/me/password/"


@pytest.fixture
def site(site):
    for user in (site.owner, site.teammate):
        user.set_password(PASSWORD)
        user.save()
    return site


def by_page(password, username="owner", address="192.0.2.1", browser=None):
    form = {"username": username, "password": password}
    return (browser or Client()).post("/sign-in/", form, REMOTE_ADDR=address)


def by_api(password, username="owner", address="192.0.2.1"):
    return signed_in().post(
        "/api/v1/login/", {"username": username, "password": password}, REMOTE_ADDR=address
    )


def let_pass(time):
    PasswordGuess.objects.update(time=F("time") - time)


def attack_from_everywhere():
    for number in range(guesses.PER_ACCOUNT):
        assert by_api("wrong", address=f"198.51.100.{number}").status_code == 401


def test_the_page_signs_in_and_leads_only_to_own_pages(site, client):
    assert "is wrong" in by_page("wrong").text
    form = {"username": "owner", "password": PASSWORD}
    assert client.post("/sign-in/", form | {"next": "/jobs/"}).url == "/jobs/"
    assert client.post("/sign-in/", form | {"next": "https://elsewhere.example/"}).url == "/"
    assert client.get("/api/v1/me/").json()["username"] == "owner"


def test_the_api_gives_a_token_and_no_session(site):
    response = by_api(PASSWORD)
    me = Client().get("/api/v1/me/", headers={"Authorization": f"Bearer {response.json()['token']}"}).json()
    assert (me["username"], bool(me["token"]["expires_at"]), dict(response.cookies)) == ("owner", True, {})


def test_no_password_opens_an_account_that_has_none_or_is_deactivated(site):
    site.owner.is_active = False
    site.owner.save()
    assert (by_api(PASSWORD).status_code, by_api(site.admin.password, "admin").status_code) == (401, 401)
    assert "is wrong" in by_page("", "admin").text


@pytest.mark.parametrize("username", ["owner", "nobody"])
def test_page_and_api_share_one_limit_that_says_how_long_to_wait(site, username):
    doors = [by_page, by_api, by_page, by_api, by_page]
    assert 429 not in [door("wrong", username).status_code for door in doors]
    let_pass(timedelta(minutes=10))
    for door in (by_page, by_api):
        refused = door(PASSWORD, username)
        assert (refused.status_code, "Too many wrong passwords. Try again in" in refused.text) == (429, True)
        assert 0 < int(refused["Retry-After"]) <= 300


def test_the_wait_ends_however_often_one_knocks(site):
    for _ in range(guesses.PER_CLIENT):
        by_api("wrong")
    let_pass(guesses.WINDOW / 2)
    assert {by_api("wrong").status_code for _ in range(10)} == {429}
    let_pass(guesses.WINDOW / 2)
    assert (by_api(PASSWORD).status_code, PasswordGuess.objects.count()) == (201, 0)


def test_one_stranger_shuts_out_neither_the_user_nor_a_neighbour(site):
    for _ in range(2 * guesses.PER_ADDRESS):
        by_api("wrong")
    assert by_api(PASSWORD, address="192.0.2.2").status_code == 201
    assert by_api(PASSWORD, "teammate").status_code == 201


def test_typing_errors_are_forgiven_by_the_right_password(site):
    for _ in range(3):
        assert [by_api(word).status_code for word in ["wrong"] * 4 + [PASSWORD]] == [401] * 4 + [201]


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::{:x}"])
def test_one_address_cannot_try_many_accounts(site, address):
    for number in range(guesses.PER_ADDRESS):
        by_api("wrong", f"user{number}", address.format(number))
    assert by_api(PASSWORD, address=address.format(99)).status_code == 429
    assert by_api(PASSWORD, address="2001:db8:1::1").status_code == 201


def test_many_addresses_cannot_go_on_guessing_but_the_user_still_gets_in(site):
    known, signed = Client(), signed_in(site.owner)
    by_page(PASSWORD, browser=known)
    known.post("/sign-out/")
    attack_from_everywhere()
    assert by_page(PASSWORD).status_code == 429
    assert by_page(PASSWORD, browser=known).status_code == 302
    assert Client().get(f"/sign-in/{create_sign_in_link(site.owner)}/").url == "/"
    assert signed.post(CHANGE, {"current_password": PASSWORD, "new_password": NEW}).status_code == 204


def test_a_known_browser_has_a_limit_too(site):
    known = Client()
    by_page(PASSWORD, browser=known)
    assert [by_page("wrong", browser=known).status_code for _ in range(6)] == [200] * 5 + [429]


def test_a_browser_is_known_for_its_own_user_only(site):
    browser = Client()
    by_page(PASSWORD, "teammate", browser=browser)
    name = next(name for name in browser.cookies if name.startswith("runyard_browser"))
    browser.cookies[f"{name.rpartition('_')[0]}_{site.owner.pk}"] = browser.cookies[name].value
    attack_from_everywhere()
    assert by_page(PASSWORD, browser=browser).status_code == 429


def test_guesses_under_way_count(site):
    limits = {"counter": 1}
    with (
        guesses.counted(limits, "owner", ""),
        pytest.raises(guesses.TooManyGuesses),
        guesses.counted(limits, "owner", ""),
    ):
        pass


def test_a_reached_limit_is_recorded_once_and_without_what_was_typed(site):
    for _ in range(8):
        by_api("wrong", username="my secret")
    assert list(AuditEntry.objects.values_list("action", "subject")) == [
        ("user.limit_sign_in", "an unknown user")
    ]
    assert "my secret" not in str(list(PasswordGuess.objects.values()))


def test_the_django_admin_takes_no_password_of_its_own(site, client):
    User.objects.update(is_staff=True)
    client.post("/admin/login/", {"username": "owner", "password": PASSWORD})
    assert client.get("/api/v1/me/").status_code == 401
    client.force_login(site.admin)
    assert client.post("/admin/password_change/", {"old_password": "guess"}).url == "/account/"


def test_a_change_ends_other_sessions_and_links_but_not_this_session_or_tokens(site):
    here, there = signed_in(site.owner), signed_in(site.owner)
    link, token = create_sign_in_link(site.owner), create_token(site.owner, "script")
    assert here.post(CHANGE, {"current_password": PASSWORD, "new_password": NEW}).status_code == 204
    assert [browser.get("/api/v1/me/").status_code for browser in (here, there)] == [200, 401]
    assert Client().get(f"/sign-in/{link}/").url == "/sign-in/"
    assert Client().get("/api/v1/me/", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    assert [by_api(word).status_code for word in (PASSWORD, NEW.strip(), NEW)] == [401, 401, 201]


def test_a_change_needs_the_current_password_and_limits_guesses(site):
    api = signed_in(site.owner)
    assert list(api.post(CHANGE, {"new_password": NEW}).json()) == ["current_password"]
    assert list(api.post(CHANGE, {"current_password": PASSWORD, "new_password": "a"}).json()) == [
        "new_password"
    ]
    tries = [api.post(CHANGE, {"current_password": "wrong", "new_password": NEW}) for _ in range(6)]
    assert [response.status_code for response in tries] == [400] * 5 + [429]
    assert int(tries[-1]["Retry-After"]) > 0


def test_the_first_admin_sets_a_password_without_having_one(site):
    api = signed_in(site.admin)
    assert "Current password" not in api.get("/account/").text
    assert api.post(CHANGE, {"new_password": NEW}).status_code == 204
    assert by_api(NEW, "admin").status_code == 201


@pytest.mark.parametrize(("seconds_left", "statuses"), [(60, [204, 400]), (-1, [400, 400])])
def test_a_fresh_sign_in_link_resets_a_forgotten_password_once(site, monkeypatch, seconds_left, statuses):
    monkeypatch.setattr(sign_in, "RESET_SECONDS", seconds_left)
    browser = signed_in()
    browser.get(f"/sign-in/{create_sign_in_link(site.owner)}/")
    assert [browser.post(CHANGE, {"new_password": NEW}).status_code for _ in range(2)] == statuses
