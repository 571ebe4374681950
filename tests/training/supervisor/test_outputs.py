import os
import subprocess

import pytest

from tests.support.replicas import open_bench
from tests.support.trees import tarred
from training.supervisor.job_files import JobFiles
from training.supervisor.launch import Code, Mount
from training.supervisor.output_copy import OutputCopy

TRAINER = "mkdir -p {0}; echo '{{}}' > {0}/trainer_state.json"


def files_in(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_text().strip()
        for path in folder.rglob("*")
        if path.is_symlink() or not path.is_dir()
    }


def notices(replica):
    return [event["text"] for event in replica.events("notice")]


def test_outputs_reach_the_results_also_after_a_failure(sandbox):
    command = """
        mkdir -p results/deep /out/run /opt/ml/model; echo a > results/deep/a; echo b > /output-checkpoint/b
        echo c > /tmp/c.txt; echo d > /out/run/c.txt; echo e > ~/e; echo f > /opt/ml/model/f
        echo g > /results/g; exit 3
    """
    outputs = ["./results/", "/output-checkpoint", "/tmp/c.txt", "/out/run/c.txt", "~/e", "/opt/ml/model"]
    replica = sandbox.start(
        command,
        mounts=[sandbox.mount("/shared", writable=True)],
        workdir="/shared",
        outputs=[*outputs, "/results/g", "results", "absent", "/unused"],
    )
    assert replica.wait().exit_code == 3
    assert replica.log() == ""
    assert files_in(replica.results) == {
        "results/deep/a": "a",
        "output-checkpoint/b": "b",
        "c.txt": "c",
        "c-2.txt": "d",
        "e": "e",
        "model/f": "f",
        "g": "g",
    }
    assert notices(replica) == [
        "The output /shared/absent did not exist when the job ended, so it was not copied.",
        "The job wrote nothing to its output /unused.",
    ]
    assert not (replica.results / "unused").exists()


def test_without_a_sandbox_a_variable_or_argument_leads_to_the_output(bench, tmp_path):
    replica = bench.start(
        f"echo a > $OUT/a; echo b > b; echo c > {tmp_path}/c",
        env={"OUT": "/output-checkpoint"},
        mounts=[bench.mount("/shared", writable=True)],
        workdir="/shared",
        outputs=["/output-checkpoint", "b", f"{tmp_path}/c"],
    )
    replica.succeed()
    assert files_in(replica.results) == {"output-checkpoint/a": "a", "b": "b", "c": "c"}
    assert notices(replica) == []


def test_whole_checkpoints_among_the_outputs_of_a_killed_job_count(sandbox):
    command = [TRAINER.format("/tmp/run/checkpoint-5"), TRAINER.format("/output-checkpoint/checkpoint-7")]
    command += ["mkdir /tmp/run/checkpoint-6", "touch /tmp/run/checkpoint-6/model.bin", "sleep 600"]
    replica = sandbox.start("; ".join(command), outputs=["/tmp/run", "/output-checkpoint"])
    replica.until(lambda: replica.events("checkpoint"))
    assert replica.stop().wait().cause == "stopped"
    assert [(event["step"], event["path"]) for event in replica.events("checkpoint")] == [
        (7, "output-checkpoint/checkpoint-7"),
        (5, "run/checkpoint-5"),
    ]


def test_an_announced_checkpoint_in_an_output_is_named_by_its_place_in_the_results(sandbox):
    source = (
        "from runyard.track import checkpoint\ncheckpoint('/out/a.pt', 0); checkpoint('/tmp/run/b.pt', 1)"
    )
    replica = sandbox.python(source, outputs=["/out", "/tmp/run"])
    replica.succeed()
    assert [event["path"] for event in replica.events("checkpoint")] == ["out/a.pt", "run/b.pt"]


def test_links_lead_only_to_what_the_job_could_see(sandbox, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("the server's")
    command = f"""
        mkdir /tmp/run /tmp/second; cd /tmp/run; echo a > a; echo b > /tmp/second/b; mkfifo pipe
        ln -s /tmp/run/a latest; ln -s /data/file given; ln -s {outside}/file host
        ln -s {outside} /tmp/linked; ln -s {outside} /results/second; ln -s loop /tmp/loop
    """
    outputs = ["/tmp/run", "/tmp/linked", "/tmp/linked/file", "/tmp/second", "/tmp/loop"]
    replica = sandbox.start(command, mounts=[sandbox.mount("/data")], outputs=outputs)
    replica.succeed()
    assert files_in(replica.results) == {
        "run/a": "a",
        "run/latest": "a",
        "run/given": "content",
        "second": str(outside),
        "second-2/b": "b",
    }
    assert os.listdir(outside) == ["file"]
    assert notices(replica)[0] == (
        f"Of the output /tmp/run this was not copied: run/host (a link to {outside}/file), "
        "run/pipe (It is not an ordinary file)."
    )
    assert len(notices(replica)) == len(outputs)


def test_a_checkpoint_that_was_copied_in_part_does_not_count(sandbox):
    command = TRAINER.format("/tmp/checkpoint-5") + "; ln -s /nowhere /tmp/checkpoint-5/model.bin"
    replica = sandbox.start(command, outputs=["/tmp/checkpoint-5"])
    replica.succeed()
    assert os.listdir(replica.results) == ["checkpoint-5.partial"]
    assert replica.events("checkpoint") == []


def test_outputs_are_fetched_from_a_container_also_after_a_kill(each_runtime, podman, tmp_path):
    (outside := tmp_path / "outside").write_text("the server's")
    command = f"""
        {TRAINER.format("results/checkpoint-5")}; ln -s {outside} results/host; echo a > "a b:c"
        echo c > /out/c; echo b > /shared/b; ln -s "a b:c" latest; ln -s {outside} linked; mkfifo pipe
        echo up; sleep 600
    """
    replica = each_runtime.start(
        command,
        image=podman.image("writing", {"app/results/shipped": "s"}, workdir="/app"),
        workdir="",
        mounts=[each_runtime.mount("/shared", writable=True)],
        outputs=["./results", "a b:c", "/shared/b", "latest", "linked", "pipe", "/out", "absent"],
    )
    assert replica.until_printed("up\n").stop().wait().cause == "stopped"
    assert files_in(replica.results) == {
        "results/checkpoint-5/trainer_state.json": "{}",
        "results/shipped": "s",
        "a b:c": "a",
        "b": "b",
        "latest": "a",
        "out/c": "c",
    }
    assert [event["path"] for event in replica.events("checkpoint")] == ["results/checkpoint-5"]
    assert notices(replica)[-1].startswith("The output /app/absent did not exist")
    assert podman.containers() == []


def test_an_output_never_replaces_a_result(sandbox):
    command = "mkdir model /var/tmp/model; echo own > model/w; echo output > /var/tmp/model/w"
    replica = sandbox.start(command, outputs=["/var/tmp/model"])
    replica.succeed()
    assert files_in(replica.results) == {"model/w": "own", "model-2/w": "output"}
    assert notices(replica) == ["The output /var/tmp/model is model-2, as its own name was taken."]


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=6m", "small", disk]):
        pytest.skip("needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_an_output_needs_no_room_for_a_copy_and_a_job_that_loses_one_fails(small_disk, tmp_path):
    (tmp_path / "workspace").mkdir()
    with open_bench(small_disk, "namespaces") as bench:
        fits = bench.start("head -c 4M /dev/zero > /tmp/model", outputs=["/tmp/model"])
        fits.succeed()
        mounts = [Mount(str(tmp_path / "workspace"), "/shared", True, "")]
        record = bench.start("head -c 4M /dev/zero > /shared/m", mounts=mounts, outputs=["/shared/m"]).wait()
    assert (fits.results / "model").stat().st_size == 4 << 20
    assert (record.cause, record.exit_code) == ("lost", 0) and "m (No space left on device)" in record.message


@pytest.mark.parametrize(
    ("outputs", "kept"),
    [
        ([], {"code/out/model": "m", "code/notes": "new"}),
        (["outt"], {"code/out/model": "m", "code/notes": "new"}),
        (["out"], {"out/model": "m"}),
    ],
)
def test_what_is_written_among_the_code_is_kept_unless_the_outputs_choose(each_mode, tmp_path, outputs, kept):
    (archive := tmp_path / "code.tar.gz").write_bytes(tarred({"helper.py": b"", "notes": b"older"}))
    command = "mkdir out __pycache__; echo m > out/model; echo new > notes; touch __pycache__/helper.pyc"
    job = each_mode.start(command, code=Code("/code", archive=str(archive)), workdir="/code", outputs=outputs)
    job.succeed()
    assert files_in(job.results) == kept


def test_no_room_for_a_files_folder_counts_as_a_loss(small_disk, tmp_path):
    subprocess.run(["mount", "-o", "remount,nr_inodes=1", small_disk], check=True)
    (tmp_path / "model").touch()
    results = os.open(small_disk, os.O_RDONLY)
    copy = OutputCopy(JobFiles([Mount(str(tmp_path), "/code", True, "")]), results, "/results", "/scratch")
    copy.run("/code/model", "code/model")
    os.close(results)
    assert (copy.faults, copy.storage_failed) == (["model (No space left on device)"], True)
