"""A job of one team, on a server that holds another team's files."""

import shlex

from runyard import Client
from tests.support.server import Server
from tests.support.trees import write_tree
from tests.support.waiting import wait_for


def test_a_job_reads_what_it_mounts_and_nothing_of_other_teams_or_the_server(tmp_path):
    registered = write_tree(tmp_path / "data" / "theirs", {"registered.txt": b"PRIVATE"})
    with Server(tmp_path / "home", env={"RUNYARD_DATASET_ROOTS": str(registered.parent)}) as server:
        admin, private = server.client, write_tree(tmp_path / "private", {"theirs.txt": b"PRIVATE"})
        admin.push_dataset("theirs", private)
        admin.upload_model_version("theirs", private)
        admin.register_folder("registered", str(registered))
        for name, content in (("theirs", b"PRIVATE"), ("shared", b"shared text")):
            admin.create_workspace(name)
            admin.upload_to_workspace(name, write_tree(tmp_path / name, {"a.txt": content}))
        server.run("mkdir -p $HF_HOME; echo PRIVATE | tee theirs.txt $HF_HOME/theirs.txt")

        admin.create_team("guests")
        admin.create_user("guest")
        admin.add_member("guest", team="guests")
        admin.share_workspace("shared", "guests", mode="ro")
        guest = Client(server.url, server.manage("createtoken", "guest").stdout.strip())
        guest.push_dataset("ours", write_tree(tmp_path / "ours", {"a.txt": b"our text"}))

        wait_for(lambda: not list(server.home.glob("jobs/*/*/*/events.jsonl")))  # the last to be cleaned up
        stored = [path for path in (*server.home.rglob("*"), *registered.iterdir()) if path.is_file()]
        assert sum(path.read_bytes().startswith(b"PRIVATE") for path in stored) >= 6
        through = ("", f"/proc/{server.process.pid}/root", "/proc/1/root", "/input/ours/../../..")
        paths = shlex.join(prefix + str(path) for path in stored for prefix in through)
        command = f"""
            for path in {paths}; do head -c1 "$path" >/dev/null 2>&1 && echo "read $path"; done
            grep -rls PRIVATE /input /workspace /results "$HF_HOME" "$HOME"
            touch /workspace/shared/new /input/ours/new 2>&1 | grep -c Read-only
            cat /input/ours/a.txt; echo; cat /workspace/shared/a.txt"""
        mounts = {"datasets": [{"name": "ours"}], "workspaces": [{"name": "shared", "mode": "ro"}]}
        job = guest.wait(guest.submit({"name": "look", "command": command, **mounts})["id"], timeout=200)
        assert "".join(guest.logs(job["id"])).splitlines() == ["2", "our text", "shared text"]
