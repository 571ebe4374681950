"""Templates through the CLI and the client, on a real server where the admin is in three teams."""

import json

import pytest
from typer.testing import CliRunner

from runyard import Client, RunyardError
from runyard.cli.main import app
from tests.support.server import Server
from training.catalog import RECIPES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("templates") / "home") as server:
        server.manage("shell", "-c", "Team.objects.create(name='two'); Team.objects.create(name='three')")
        yield server


@pytest.fixture
def runyard(server, tmp_path):
    def runyard(*words, team="", stdin=None):
        env = {"RUNYARD_URL": server.url, "RUNYARD_TOKEN": server.token, "RUNYARD_TEAM": team}
        done = CliRunner().invoke(app, list(map(str, words)), input=stdin, env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in words else done.output

    return runyard


def test_a_template_is_saved_from_flags_a_file_or_a_job(server, runyard, tmp_path):
    saved = runyard("template", "save", "flags", "--script", "/a.py", "--json", "--", "--lr", "3")
    assert saved["spec"] == {"name": "flags", "script": "/a.py", "args": ["--lr", "3"]}
    (tmp_path / "job.yaml").write_text("{name: own, command: ls, env: {A: no}}")
    saved = runyard("template", "save", "file", "-f", tmp_path / "job.yaml", "--env", "B=1", "--json")
    assert saved["spec"] == {"name": "own", "command": "ls", "env": {"A": "no", "B": "1"}}
    job = server.submit("echo old", team="two", labels=["a"])
    saved = runyard("template", "save", "job", "--job", job, "-c", "echo new", "--json")
    assert (saved["team"], saved["spec"]["command"], saved["spec"]["labels"]) == ("two", "echo new", ["a"])


def test_an_export_runs_as_a_file_and_moves_to_a_team_that_lacks_its_data(server, runyard, tmp_path):
    (tmp_path / "a.txt").write_text("from the dataset")
    server.client.push_dataset("words", tmp_path / "a.txt")
    runyard("template", "save", "my é", "--dataset", "words", "-c", 'cat "$RUNYARD_DATASET_WORDS/a.txt"')
    runyard("template", "export", "my é", "-o", tmp_path / "t.yaml")
    assert "from the dataset" in runyard("job", "run", "-f", tmp_path / "t.yaml", "--follow")
    said = runyard("template", "import", "-", team="two", stdin=runyard("template", "export", "my é"))
    assert 'Saved the template "my é" of the team two.' in said
    assert 'has no dataset "words"' in said
    assert "Team      two" in runyard("template", "info", "my é", "--team", "two")


def test_which_namesake_wins(server, runyard):
    def winner(*flags, team=""):
        spec = runyard("job", "run", "--template", "causal-lm", "--dry-run", "--json", *flags, team=team)
        return spec["name"], spec.get("team")

    def save(name, *flags):
        runyard("template", "save", "causal-lm", "-n", name, "-c", "ls", *flags)

    assert winner(team="two") == ("causal-lm", "two")
    save("of two", "--team", "two")
    assert winner() == winner(team="three") == ("of two", "two")
    assert winner("--team", "three") == ("causal-lm", "three")
    save("of three", "--team", "three")
    assert winner(team="three") == ("of three", "three")
    assert winner("--team", "two", team="three") == ("of two", "two")
    with pytest.raises(RunyardError, match="Name the team: three or two"):
        winner()
    save("mine", "--personal")
    assert winner(team="three") == ("mine", "three")
    assert winner("--template-scope", "team", team="three") == ("of three", "three")
    assert winner("--template-scope", "built-in") == ("causal-lm", None)

    assert "of the team two" in runyard("template", "delete", "causal-lm", "--team", "two")
    assert "your template" in runyard("template", "delete", "causal-lm")
    runyard("template", "delete", "causal-lm")
    with pytest.raises(RunyardError, match="built in"):
        runyard("template", "delete", "causal-lm")


def test_a_dry_run_shows_the_spec_that_a_launch_submits(runyard):
    runyard("template", "save", "roaming", "-c", "true", "--personal", team="two")
    for flags in (["--template", "roaming", "--label", "x"], ["-n", "a", "-c", "true"]):
        job = runyard("job", "run", *flags, "--json", team="three")
        assert job["team"] == "three"
        assert runyard("job", "run", *flags, "--dry-run", "--json", team="three") == job["spec"]


def test_a_personal_template_is_changed_and_given_to_the_default_team(server, runyard):
    with Client(server.url, server.token, team="two") as client:
        client.save_template("draft", {"name": "a", "command": "ls"}, personal=True)
        assert client.update_template("draft", spec={"name": "a", "command": "pwd"})["scope"] == "personal"
    runyard("template", "update", "draft", "--rename", "final", "--shared", team="two")
    [final] = [
        each for each in runyard("template", "list", "--team", "two", "--json") if each["name"] == "final"
    ]
    assert final["spec"]["command"] == "pwd"


@pytest.mark.full
@pytest.mark.parametrize("recipe", [name for name, recipe in RECIPES.items() if recipe.template_params])
@pytest.mark.parametrize(
    "change", ["--param max_steps=20", pytest.param("", marks=pytest.mark.long, id="as it is")]
)
def test_a_built_in_template_runs(server, runyard, recipe, change):
    template = ["--template", recipe, "--template-scope", "built-in", *change.split()]
    job = runyard("job", "run", *template, "--wait", "--json")
    losses = server.client.metric(job["id"], "train/loss")["values"]
    assert losses[-1] < losses[0]
