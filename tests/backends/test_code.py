"""Jobs with code, on a real server."""


def test_a_job_runs_in_a_writable_checkout_of_the_commit_that_was_pinned(server, git_server):
    repository = git_server.repository(
        files={"lib.py": "WORD = 'first'", "sub/main.py": "from lib import *; print(WORD)"}
    )
    commit = repository.git("rev-parse", "HEAD")
    job = server.run(
        "pwd; git rev-parse HEAD; touch new && python sub/main.py", code={"repository": repository.url}
    )
    assert job["state"] == "succeeded", (job, server.text(job["id"]))
    assert server.text(job["id"]).endswith(f"/code\n{commit}\nfirst\n")
    assert job["resolved"]["code"] == {"repository": repository.url, "revision": "main", "commit": commit}
