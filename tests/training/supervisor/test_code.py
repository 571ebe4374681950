"""The code phase in a real supervisor, against real git servers."""

import json
import socket
from dataclasses import asdict

import pytest

from tests.support.git import GitServer
from tests.support.replicas import MODES, open_bench, survivors
from training.supervisor.checkout import absolute_url
from training.supervisor.git import LOGIN_KEY, Login
from training.supervisor.launch import Code, Secrets


@pytest.fixture
def plain(tmp_path):
    with open_bench(tmp_path, "none") as bench:
        yield bench


def start(bench, url, commit, command="cat a", login=None):
    code = Code("/code", repository=url, commit=commit, mirrors=str(bench.folder / "mirrors"))
    secrets = Secrets(set_up={LOGIN_KEY: json.dumps(asdict(login))} if login else {})
    return bench.start(command, code=code, workdir="/code", secrets=secrets)


def printed(replica):
    return replica.succeed().removeprefix(replica.log(phase="code"))


@pytest.mark.parametrize("mode", MODES)
def test_a_second_launch_asks_no_host_and_has_none_of_the_first_ones_changes(mode, tmp_path, git_server):
    repository = git_server.repository()
    commit = repository.commit({"a": "pinned\n"})
    repository.commit({"a": "later\n"})
    spoil = "cat a; chmod -R u+w .; for file in a .git/objects/pack/*; do echo spoilt > $file; done"
    with open_bench(tmp_path, mode) as bench:
        assert printed(start(bench, repository.url, commit, spoil)) == "pinned\n"
        git_server.requests.clear()
        second = start(bench, repository.url, commit, "cat a; git rev-parse HEAD; git status --short")
        assert printed(second) == f"pinned\n{commit}\n"
    assert git_server.requests == []


@pytest.mark.full
def test_an_abbreviated_commit_is_spelt_out_and_an_unknown_one_fails_the_phase(plain, git_server):
    repository = git_server.repository()
    old, new = repository.commit({"a": "old\n"}), repository.commit({"a": "new\n"})
    assert printed(start(plain, repository.url, new)) == "new\n"
    replica = start(plain, repository.url, old[:7])
    assert printed(replica) == "old\n"
    assert replica.events("resolved")[0]["values"] == {"code": {"commit": old}}
    for unknown in ("1234567", "1" * 40):
        record = start(plain, repository.url, unknown).wait()
        message = f'{repository.url} has no branch, tag or commit "{unknown}".'
        assert (record.cause, record.phase, record.message) == ("setup", "code", message)


@pytest.mark.full
def test_a_host_that_sends_only_tips_still_yields_an_older_commit(plain, git_server):
    git_server.protocol, repository = 0, git_server.repository()
    old, _ = repository.commit({"a": "old\n"}), repository.commit({"a": "new\n"})
    assert printed(start(plain, repository.url, old)) == "old\n"


@pytest.mark.full
def test_launches_share_a_mirror_at_once_and_mend_a_damaged_one(plain, git_server):
    repository = git_server.repository()
    commits = [repository.commit({"a": f"{number}\n"}) for number in range(3)]
    replicas = [start(plain, repository.url, commit) for commit in commits]
    assert [printed(replica) for replica in replicas] == ["0\n", "1\n", "2\n"]
    [mirror] = plain.folder.glob("mirrors/*/")
    (mirror / "shallow.lock").touch()
    assert printed(start(plain, repository.url, repository.commit({"a": "3\n"}))) == "3\n"
    for pack in mirror.glob("objects/pack/*.pack"):
        pack.unlink()
    assert printed(start(plain, repository.url, commits[0])) == "0\n"
    (mirror / "HEAD").write_bytes(bytes(20))
    assert printed(start(plain, repository.url, repository.commit({"a": "4\n"}))) == "4\n"


def test_a_kill_ends_a_fetch_that_hangs(plain):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        replica = start(plain, f"http://127.0.0.1:{silent.getsockname()[1]}/a", "1" * 40)
        silent.settimeout(60)
        with silent.accept()[0]:
            fetching = replica.processes()
            assert replica.stop().wait().cause == "stopped"
            assert fetching and survivors(fetching) == []


@pytest.mark.full
def test_submodules_come_with_the_token_only_under_its_prefix(plain, git_server, tmp_path):
    login = Login("host", f"{git_server.url}/private/team", git_server.username, git_server.token)
    main, sibling, beyond = (
        git_server.repository(f"private/{path}") for path in ("team/a", "team/b", "else/c")
    )
    with GitServer(tmp_path / "other") as other:
        public, closed = other.repository("open"), other.repository("private/team/d")
        sibling.add_submodule("deep er", public.url, public.commit({"a": "public\n"}))
        main.add_submodule("lib/b", "../b", sibling.commit({"a": "sibling\n"}))
        main.add_submodule("beyond", "../../else/c", beyond.commit({"a": "beyond\n"}))
        main.add_submodule("closed", closed.url, closed.commit({"a": "closed\n"}))
        main.add_submodule("local", str(beyond.folder), beyond.git("rev-parse", "HEAD"))
        command = "cat lib/b/a 'lib/b/deep er/a'; find beyond closed local -type f; git status --short"
        replica = start(plain, main.url, main.commit(), command, login)
        assert printed(replica) == "sibling\npublic\n"
    assert [
        event["text"].split()[2] for event in replica.events("notice") if "submodule" in event["text"]
    ] == [*("beyond", "closed", "local")]
    elsewhere = [*other.requests, *(each for each in git_server.requests if "/else/" in each.target)]
    assert {request.login for request in elsewhere} == {None}


def test_lfs_pointers_are_pointed_out(plain, git_server):
    repository = git_server.repository()
    commit = repository.commit({".gitattributes": "*.pt filter=lfs\n", "a": "", "b.pt": "", "c/d.pt": ""})
    replica = start(plain, repository.url, commit)
    replica.succeed()
    assert any("only a pointer for b.pt and 1 more" in event["text"] for event in replica.events("notice"))


@pytest.mark.parametrize(
    ("parent", "url", "expected"),
    [
        ("https://a.example/team/a.git/", "../b.git", "https://a.example/team/b.git"),
        ("git@a.example:team/a", "../../else/b", "git@a.example:else/b"),
        ("ssh://git@a.example:2222/a", "./b", "ssh://git@a.example:2222/a/b"),
        ("https://a.example/a", "../../b.example/b", ""),
        ("/srv/a", "../b", ""),
    ],
)
def test_a_relative_submodule_stays_on_its_parents_host(parent, url, expected):
    assert absolute_url(parent, url) == expected


def test_a_login_covers_what_lies_under_its_prefix():
    login = Login("a", "ssh://a.example/team")
    under = ["git@a.example:team/a.git", "ssh://me@A.example:22/team/a", "git@a.example:team.git"]
    beside = ["git@a.example:team2/a", "git@a.example:team/%2e%2e/a", "ssh://a.example:2/team/a"]
    assert [url for url in [*under, *beside, "https://a.example/team/a"] if login.covers(url)] == under
