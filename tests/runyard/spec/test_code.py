import json

import pytest
from typer.testing import CliRunner

from runyard import JobSpec
from runyard.cli.main import app
from runyard.errors import SpecError
from runyard.spec import flags

URL = "https://git.example.com/team/repo"


def with_code(**code):
    return JobSpec.from_dict({"name": "a", "command": "true", "code": code})


def dry_run(*words):
    return CliRunner().invoke(app, ["job", "run", "-n", "a", "--team", "t", "--dry-run", "--json", *words])


@pytest.mark.parametrize(
    "url",
    [
        *(URL, "http://[::1]:3000/a.git", "git://git.example.com/a", "git@git.example.com:team/a.git"),
        *("ssh://git@git.example.com:2222/~me/a", "/srv/git/a b", "file:///srv/git/a"),
    ],
)
def test_the_usual_spellings_of_a_repository_are_taken(url):
    assert with_code(repository=url).code.repository == url


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("--upload-pack=true", 'cannot start with "-"'),
        ("ext::true", "run a program"),
        ("../a", "use --code"),
        ("fd::3", "run a program"),
        ("https://me:hunter2@git.example.com/a", "git connection"),
        ("ssh://me:hunter2@git.example.com/a", "git connection"),
        *((url, "Write it as in") for url in ("ssh://-option/a", "git@-option:a", "git@git.example.com:-a")),
        *((url, "Write it as in") for url in ("ftp://git.example.com/a", f"{URL}?hunter2", f"{URL}#")),
    ],
)
def test_options_transports_and_credentials_are_refused_and_not_repeated(url, cause):
    with pytest.raises(SpecError, match=f"code.repository: .*{cause}") as refused:
        with_code(repository=url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("revision", ["-b", "main~1", "a:b", "a b", "a*", "a..b", "+a", "a@{1}"])
def test_a_revision_is_a_plain_name(revision):
    with pytest.raises(SpecError, match=r"code\.revision"):
        with_code(repository=URL, revision=revision)


@pytest.mark.parametrize("revision", ["3.10", "0012345", "123e456", "no"])
def test_a_revision_that_looks_like_a_number_stays_as_written(revision):
    text = f"name: a\ncommand: ls\ncode:\n  repository: {URL}\n  revision: {revision}\n"
    assert JobSpec.from_yaml(text).code.revision == revision


def test_code_has_one_source_and_its_place_to_itself():
    for code, cause in [
        ({"repository": URL, "upload": "0" * 64}, "not both"),
        ({"revision": "main"}, "goes with a repository"),
        ({"upload": "../a"}, "digest"),
        ({"repo": URL}, "repository"),
    ]:
        with pytest.raises(SpecError, match=cause):
            with_code(**code)
    with pytest.raises(SpecError, match="/code"):
        JobSpec.from_dict({"name": "a", "command": "ls", "code": {"repository": URL}, "results": "/code/out"})


def test_other_code_drops_the_revision_and_keeps_the_requirements():
    base = {"code": {"repository": URL, "revision": "v1", "requirements": "r.txt"}}
    assert flags.override(base, {"code": {"revision": "v2"}})["code"] == base["code"] | {"revision": "v2"}
    assert flags.override(base, {"code": {"upload": "a"}})["code"] == {"upload": "a", "requirements": "r.txt"}


def test_the_first_word_after_the_dashes_names_the_script_and_the_rest_stay_as_they_are():
    rest = ["--name", "a b", "", "--", "--help", "1e-4", "b.py"]
    spec = json.loads(
        dry_run("--repository-url", URL, "--repository-revision", "v1", "--", "a/b.py", *rest).stdout
    )
    assert (spec["script"], spec["args"]) == ("a/b.py", rest)
    assert spec["code"] == {"repository": URL, "revision": "v1"}
    assert json.loads(dry_run("--script", "c.py", "--", "b.py").stdout)["args"] == ["b.py"]


def test_a_folder_goes_without_a_repository(tmp_path):
    result = dry_run("--code", str(tmp_path), "--repository", URL, "-c", "ls")
    assert result.exit_code == 2 and "--code goes without" in result.output
