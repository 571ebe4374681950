import json


def test_check_looks_into_the_folder_and_launches_nothing(server, tmp_path):
    (tmp_path / "train.py").write_text("def (")
    before = [job["id"] for job in server.client.jobs()]
    check = ["job", "run", "--check", "--code", str(tmp_path)]
    done = server.cli(*check, "--", "trian.py", "--font", "/usr/a.txt")
    assert done.returncode == 0, done.stderr
    assert (
        'Warning: script: The script "/code/trian.py" does not exist. Did you mean "train.py"?' in done.stdout
    )
    assert 'Not checked: args.1: "/usr/a.txt"' in done.stdout
    assert done.stdout.endswith("Nothing was launched.\n")
    report = json.loads(server.cli(*check, "--json", "--", "train.py").stdout)
    assert report["warnings"][0]["check"] == "script_syntax"
    refused = server.cli(*check, "--dataset", "no-such-dataset", "--", "train.py")
    assert refused.returncode != 0
    assert "no-such-dataset" in refused.stderr
    assert [job["id"] for job in server.client.jobs()] == before


def test_a_commit_is_checked_once_a_job_has_fetched_it(server, git_server):
    code = {"repository": git_server.repository(files={"train.py": "pass"}).url}
    spec = {"name": "a", "code": code, "script": "trian.py"}
    assert "not fetched" in server.client.check(spec)["unchecked"][0]["message"]
    server.run("true", code=code)
    assert 'Did you mean "train.py"?' in server.client.check(spec)["warnings"][0]["message"]
