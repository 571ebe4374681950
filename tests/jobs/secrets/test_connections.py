import pytest
from django.core.exceptions import PermissionDenied

from jobs.accounts.models import AuditEntry, Team
from jobs.secrets import connections
from jobs.secrets.connections import Access
from jobs.secrets.models import Connection
from runyard.errors import SpecError

KEYS = {"username": "the-key-id", "password": "the-secret-key"}
HOST = ("https", "https://a.example")


@pytest.mark.parametrize(
    ("kind", "prefix", "inside", "outside"),
    [
        (
            "s3",
            "s3://data",
            ["s3://data", "s3://data/", "s3://data/a b/é?.txt"],
            ["s3://data-private", "s3://data.x/y", "s3://x/data", "https://data", "data"],
        ),
        ("s3", "s3://data/in", ["s3://data/in/a"], ["s3://data/inner", "s3://data/IN", "s3://data/in?x"]),
        ("s3", "s3://", ["s3://any/thing"], ["hf://any/thing"]),
        (
            *HOST,
            ["https://a.example", "HTTPS://A.example:443/x?y#z", "https://a.example?x"],
            [
                *("https://a.example.evil", "https://a.example@evil", "https://a.example:443@evil"),
                *("https://evil\\@a.example", "https://a.example\\.evil", "https://evil#@a.example"),
                *("http://a.example", "https://a.example:8443", "https://b.a.example", "https://[::1"),
                *("https://a.example\n.evil", "https://evil/https://a.example", "https://", ""),
            ],
        ),
        (
            "https",
            "https://a.example/team",
            ["https://a.example/team/x", "https://a.example/team?x"],
            [
                f"https://a.example/team{end}"
                for end in ("2", "/../x", "/%2e%2E/x", "/..%2fx", "/..;/x", ".git")
            ],
        ),
        (
            "git",
            "https://a.example/team/code",
            ["https://a.example/team/code.git", "https://a.example/team/code.git@v1#egg=x"],
            ["https://a.example/team/code.github", "https://a.example/team/code2.git"],
        ),
        (
            "huggingface",
            "hf://datasets/us",
            ["hf://datasets/us/x@main"],
            ["hf://us/x", "hf://datasets/use/x"],
        ),
        (
            "registry",
            "r.example/us/app",
            ["r.example/us/app:21"],
            ["r.example/us/app2", "r.example:1/us/app"],
        ),
    ],
)
def test_a_prefix_matches_only_at_a_boundary(kind, prefix, inside, outside):
    saved = [Connection(kind=kind, prefix=prefix)]
    assert [url for url in inside + outside if connections.best_match(saved, url)] == inside


def test_the_longest_prefix_of_the_own_team_wins(site):
    connections.create(site.owner, "all", "s3", "s3://data/", **KEYS)
    connections.create(site.owner, "raw", "s3", "s3://data/raw", endpoint="http://store:9000/", **KEYS)
    connections.create(site.outsider, "theirs", "s3", "s3://data/raw/x", **KEYS)
    found = connections.for_url(site.team, "s3://data/raw/x/1")
    assert found == Access("s3", "s3://data/raw", "http://store:9000", "", **KEYS)
    assert "the-" not in repr(found)
    assert connections.for_url(site.team, "s3://data/rawer").prefix == "s3://data"
    assert connections.for_url(Team.objects.get(name="other"), "s3://data/raw") is None
    assert "the-" not in str([*Connection.objects.values(), *AuditEntry.objects.values()])


@pytest.mark.parametrize("change", [{"endpoint": "https://b.example"}, {"endpoint": ""}, {"prefix": "s3://"}])
def test_saved_credentials_never_follow_a_new_place(site, change):
    saved = connections.create(site.owner, "c", "s3", "s3://data", endpoint="https://a.example", **KEYS)
    before = connections.for_url(site.team, "s3://data")
    for half in ({}, {"username": "other"}, {"password": "other"}):
        with pytest.raises(SpecError):
            connections.update(site.lead, saved, **change, **half)
        assert connections.for_url(site.team, "s3://data") == before
    connections.update(site.lead, saved, **change, username="new-id", password="new-key")
    after = {**vars(before), **change, "username": "new-id", "password": "new-key"}
    assert connections.for_url(site.team, "s3://data") == Access(**after)


def test_other_changes_keep_the_credentials_and_need_a_manager(site):
    saved = connections.create(site.owner, "c", "s3", "s3://data", **KEYS)
    connections.update(site.owner, saved, prefix="s3://data/", region="eu-west-1")
    assert connections.for_url(site.team, "s3://data") == Access("s3", "s3://data", "", "eu-west-1", **KEYS)
    for action in (connections.update, connections.delete):
        with pytest.raises(PermissionDenied):
            action(site.teammate, saved)


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"name": "taken"}, "name"),
        ({"name": "a b"}, "name"),
        ({"kind": "ftp"}, "kind"),
        ({"prefix": "https://A.example:443/taken/"}, "prefix"),
        ({"prefix": "https://me:hunter2@a.example"}, "prefix"),
        ({"prefix": "https://a.example/?token=hunter2"}, "prefix"),
        ({"prefix": "https://"}, "prefix"),
        ({"prefix": "s3://data"}, "prefix"),
        ({"prefix": "https://a.example/\ud800"}, "prefix"),
        ({"endpoint": "https://b.example"}, "endpoint"),
        ({"kind": "s3", "prefix": "s3://b", "endpoint": "store:9000"}, "endpoint"),
        ({"kind": "s3", "prefix": "s3://b", "region": "a/b"}, "region"),
        ({"kind": "s3", "prefix": "s3://b"}, "username"),
        ({"username": "a:b"}, "username"),
        ({"password": ""}, "password"),
        ({"password": "hunter2\nhost=x"}, "password"),
    ],
)
def test_bad_input_names_its_field_and_repeats_no_credential(site, given, field):
    connections.create(site.owner, "taken", "git", "https://a.example/taken", password="x")
    sound = {"name": "c", "kind": "git", "prefix": "https://a.example", "password": "hunter2"}
    with pytest.raises(SpecError) as raised:
        connections.create(site.owner, **sound | given)
    assert list(raised.value.errors) == [field]
    assert "hunter2" not in str(raised.value)
    assert Connection.objects.count() == 1
