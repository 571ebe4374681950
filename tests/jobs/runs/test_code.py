"""What submission makes of a repository, against real git servers."""

import socket
from ipaddress import ip_network

import pytest
from django.db import connection

from jobs.registry.models import ModelVersion
from jobs.runs import code, repositories, templates
from jobs.runs.models import Job, Template
from jobs.runs.resolution import resolve
from jobs.secrets import connections
from runyard import JobSpec
from runyard.errors import RunyardError, SpecError
from tests.support.git import GitServer, Repository, key_pair
from tests.support.replicas import free_port
from webapp.lineage import lineage_of


def submit(site, url, revision=None, user=None):
    return site.submit(user, code={"repository": url, "revision": revision})


def commit_of(site, url, revision=None):
    job = submit(site, url, revision)
    assert job.state == "queued", job.message
    return job.resolved["code"].get("commit")


def failure(site, url, revision=None, user=None):
    job = Job.objects.get(pk=submit(site, url, revision, user).pk)
    assert (job.state, job.reason, job.phase) == ("failed", "setup", "code")
    return job.message


def spec_of(url):
    return JobSpec.from_dict({"name": "a", "command": "true", "code": {"repository": url}})


def save_token(site, server, path="/private", **changes):
    login = {"username": server.username, "password": server.token} | changes
    return connections.create(site.owner, "host", "git", server.url + path, **login)


def test_each_kind_of_revision_is_pinned_to_its_commit(site, git_server):
    repository = git_server.repository()
    first, second = repository.commit({"a": "1"}), repository.commit({"a": "2"})
    repository.git("tag", "-a", "v1.0", "-m", "Release")
    third = repository.commit({"a": "3"})
    repository.git("branch", "old/main")
    repository.git("branch", "beef")
    repository.git("update-ref", "refs/pull/7/head", first)
    last = repository.commit({"a": "4"})
    wanted = {
        None: last,
        "main": last,
        "old/main": third,
        "beef": third,
        "v1.0": second,
        "refs/pull/7/head": first,
        first: first,
        second[:7].upper(): second,
        first[:7]: None,
    }
    assert {revision: commit_of(site, repository.url, revision) for revision in wanted} == wanted


def test_a_wrong_url_or_revision_makes_a_job_that_has_failed_and_says_why(site, git_server):
    url, closed = git_server.repository(files={"a": "a"}).url, f"http://127.0.0.1:{free_port()}/a"
    assert failure(site, url, "mian") == f'{url} has no branch, tag or commit "mian". Did you mean "main"?'
    assert failure(site, f"{url}x") == f"There is no repository at {url}x."
    assert failure(site, closed).startswith(f"{closed} could not be read: Failed to connect")
    assert "is empty" in failure(site, git_server.repository("empty").url)
    assert "needs an SSH key" in failure(site, closed.replace("http", "ssh"))


def test_a_host_that_never_answers_is_given_up_on(site, monkeypatch):
    monkeypatch.setattr(repositories, "PATIENCE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "did not answer" in failure(site, f"http://127.0.0.1:{silent.getsockname()[1]}/a")


def test_a_refused_address_is_not_contacted(site, git_server, monkeypatch):
    monkeypatch.setattr(repositories, "_REFUSED_NETWORKS", [ip_network("127.0.0.1")])
    assert "leads to 127.0.0.1" in failure(site, git_server.repository(files={"a": "a"}).url)
    assert git_server.requests == []


def test_a_token_serves_its_own_team_and_a_wrong_one_is_named(site, git_server):
    repository = git_server.repository("private/repo")
    commit = repository.commit()
    saved = save_token(site, git_server, password="wrong")
    assert failure(site, repository.url).endswith('refused the credentials of the connection "host".')
    connections.update(site.owner, saved, username=git_server.username, password=git_server.token)
    job = submit(site, repository.url)
    assert job.resolved["code"]["commit"] == commit
    assert "save a git connection" in failure(site, repository.url, commit, user=site.outsider)
    connections.delete(site.owner, saved)
    with pytest.raises(RunyardError, match='The connection "host" was deleted'):
        code.for_launch(job, spec_of(repository.url))


def test_a_token_follows_a_redirect_on_its_host_and_no_further(site, git_server, tmp_path):
    commit = git_server.repository("private/new").commit()
    save_token(site, git_server)
    with GitServer(tmp_path / "other") as other:
        public = other.repository("open").commit({"b": "b"})
        git_server.redirects = {
            "/private/old": "/private/new",
            "/private/opened": f"{other.url}/open",
            "/private/left": other.repository("private/repo", {"a": "a"}).url,
            "/private/loop": "/private/loop",
        }
        assert commit_of(site, f"{git_server.url}/private/old") == commit
        assert commit_of(site, f"{git_server.url}/private/opened") == public
        assert f"(moved to {other.url}/private/repo) is private" in failure(
            site, f"{git_server.url}/private/left"
        )
        assert "redirects too often" in failure(site, f"{git_server.url}/private/loop")
    assert {request.login for request in other.requests} == {None}


def test_the_operators_git_settings_and_passwords_are_not_used(site, git_server, tmp_path, monkeypatch):
    url = git_server.repository("private/repo", {"a": "a"}).url
    git_server.token = "plain"
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login reader password plain\n")
    helper = "!echo username=reader; echo password=plain; true"
    (tmp_path / ".gitconfig").write_text(f'[credential]\nhelper = "{helper}"\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / ".gitconfig"))
    assert "is private" in failure(site, url)


@pytest.mark.full
def test_an_ssh_host_is_trusted_at_first_and_refused_once_its_key_differs(site, ssh_server, tmp_path):
    commit, url = Repository(tmp_path / "repo").commit(), f"{ssh_server.url}{tmp_path}/repo"
    stranger = key_pair(tmp_path / "stranger")
    saved = connections.create(
        site.owner, "ssh", "git", ssh_server.url, ssh_key=ssh_server.key.replace("\n", "\r\n")
    )
    assert commit_of(site, url) == commit
    saved.refresh_from_db()
    assert saved.host_key == ssh_server.host_key
    assert "There is no repository" in failure(site, f"{url}x")
    connections.update(site.owner, saved, host_key=stranger.public)
    assert 'a key other than the one saved in the connection "ssh"' in failure(site, url)
    connections.update(site.owner, saved, host_key=ssh_server.host_key, ssh_key=stranger.private)
    assert "refused the credentials" in failure(site, url)
    assert list((site.submit().results.root.parents[2] / "tmp").iterdir()) == []


def test_a_path_is_taken_only_under_the_roots(site, settings, tmp_path):
    roots, outside = tmp_path / "git", Repository(tmp_path / "git-other")
    commit = Repository(roots / "a b").commit()
    outside.commit()

    def refusal(url):
        with pytest.raises(SpecError) as refused:
            submit(site, str(url))
        return refused.value.errors["code.repository"][0]

    assert "RUNYARD_REPOSITORY_ROOTS" in refusal(roots / "a b")
    settings.RUNYARD_REPOSITORY_ROOTS = [str(roots)]
    assert commit_of(site, f"{roots}/a b") == commit_of(site, (roots / "a b").as_uri()) == commit
    assert "There is no repository" in failure(site, f"{roots}/none")
    (roots / "link").symlink_to(outside.folder)
    (roots / "suffix.git").symlink_to(outside.folder)
    outside.git("worktree", "add", "-q", str(roots / "worktree"))
    outside.git("clone", "-q", "--shared", ".", str(roots / "borrower"))
    for name in ("../git-other", "link", "suffix", "worktree", "borrower"):
        assert f"must lie under {roots}" in refusal(roots / name)
    settings.RUNYARD_REPOSITORY_ROOTS = [str(tmp_path)]
    assert "own files" in refusal(settings.RUNYARD_HOME / "mirrors")


def test_previews_and_templates_ask_no_host(site, git_server):
    spec = spec_of(git_server.repository(files={"a": "a"}).url)
    resolve(site.owner, spec)
    assert templates.obstacles(site.owner, templates.save_template(site.owner, "t", spec)) == []
    assert git_server.requests == []


def test_a_launch_that_saves_a_template_asks_the_host_outside_its_transaction(site, git_server, monkeypatch):
    spec, look_up, depths = spec_of(git_server.repository(files={"a": "a"}).url), repositories.look_up, []

    def watched(*arguments):
        depths.append(len(connection.atomic_blocks))
        return look_up(*arguments)

    monkeypatch.setattr(repositories, "look_up", watched)
    templates.submit_and_save_template(site.owner, spec, "t")
    assert depths == [len(connection.atomic_blocks)]
    with pytest.raises(SpecError, match="already has"):
        templates.submit_and_save_template(site.owner, spec, "t")
    assert (Job.objects.count(), Template.objects.count()) == (1, 1)


def test_a_model_knows_the_commit_of_its_job(site, git_server):
    repository = git_server.repository()
    commit = repository.commit()
    lineage = lineage_of(ModelVersion(job_id=submit(site, repository.url).pk))
    assert lineage.commits == [{"repository": repository.url, "commit": commit}]
