import io
import shutil
from types import SimpleNamespace

import pytest

from jobs.runs.models import Job


@pytest.mark.parametrize(
    ("args", "check", "words"),
    [
        ("--data /data/trian.txt", "path_missing", 'Did you mean "/data/train.txt"?'),
        ("--anything=/data/nope", "path_missing", 'add it to the dataset at "/data"'),
        ("+data.files=/data/train.txt,/data/test.txt", "path_missing", '"/data/test.txt" does not'),
        ("--config configs/bsae.yaml", "path_missing", '"/code/configs/base.yaml"?'),
        ("--data-dir /shelf/corpus", "path_missing", "workspace"),
        ("--train_file /results/a.json", "path_missing", "start empty"),
        ("--checkpoint /data/last.pt", "path_missing", "does not exist"),
        ("--data /dta/train.txt", "path_unmounted", 'Did you mean "/data/train.txt"?'),
        ("/home/me/corpus", "path_unmounted", 'under "/code", "/data", "/shelf", "/results"'),
        ("--config ~/mine.yaml", "path_unmounted", "no mount"),
        ("--output_dir /tmp/out", "output_lost", "temporary"),
        ("trainer.saveDir=~/out", "output_lost", "temporary"),
        ("--checkpoint-dir /dev/shm/run", "output_lost", "temporary"),
        ("--output_dir /data/out", "output_read_only", 'dataset at "/data"'),
        ("-o /output", "output_read_only", "add it to the job's outputs"),
    ],
)
def test_a_wrong_path_is_named_with_what_to_do(bench, args, check, words):
    warning = bench.warning(args)
    assert (warning.check, warning.field) == (check, f"args.{args.count(' ')}")
    assert words in warning.message


def test_outputs_decide_what_is_kept(bench):
    assert (
        bench.checks("--out /tmp/run/a --save /output --log-dir ~/l", outputs=["/tmp/run", "/output", "~/l"])
        == []
    )
    assert bench.checks("--out /tmp/run", outputs=["/tmp/run/model"]) == []
    assert bench.checks("--out /keep/b", outputs=["/keep/a"]) == ["output_lost"]
    assert bench.checks("--output_dir out") == bench.checks("--output_dir out", outputs=["out"]) == []
    assert "copy of the code" in bench.warning("--output_dir out", outputs=["logs"]).message
    assert "container" in bench.warning("--output_dir /app/out", image="trainer").message
    assert bench.checks("--output_dir /app/out", image="trainer", outputs=["/app/out"]) == []
    in_image = {"image": "trainer", "code": None, "script": None}
    assert "is kept" in bench.unchecked("--output_dir out", **in_image)
    assert bench.unchecked("--output_dir ./out", outputs=["out"], **in_image) == ""
    read_only = [{"name": "work", "mount": "/shelf", "mode": "ro"}]
    assert "mode rw" in bench.warning("--out /shelf/a", workspaces=read_only).message


@pytest.mark.parametrize(
    ("command", "check"),
    [
        ("wc -l /data/trian.txt", "path_missing"),
        ("python -m pkg.train --data /data/nope", "path_missing"),
        ("python train.py < /data/nope", "path_missing"),
        ("python train.py >/data/log", "output_read_only"),
        ('python train.py --out "$HOME/out" | tee log; echo done', "output_lost"),
    ],
)
def test_paths_of_a_command(bench, command, check):
    warning = bench.warning(command=command)
    assert (warning.check, warning.field) == (check, "command")


def test_paths_of_a_recipe_and_of_requirements(bench):
    assert bench.warning(recipe="causal-lm", params={"train_data": "/data/a"}).field == "params.train_data"
    mix = '{"a": {"path": "/data/web", "proportion": 0.5}, "b": {"path": "/data/webb", "proportion": 0.5}}'
    assert '"/data/web"?' in bench.warning(recipe="pretrain", params={"train_data": mix}).message
    sweep = {"values": {"train_data": ["/data/train.txt", "/data/b"]}}
    assert bench.warning(recipe="causal-lm", sweep=sweep).field == "sweep.values.train_data"
    code = bench.spec["code"] | {"requirements": "requirements.txt"}
    assert bench.warning("", code=code).field == "code.requirements"


def test_inputs_are_seen_as_they_are_mounted(bench):
    job = bench.site.submit()
    job.results.write("model/config.json", io.BytesIO(b"{}"))
    bench.site.push_model("bert", {"config.json": b"{}"})
    assert "has not ended" in bench.unchecked("--x /in/later.pt", inputs=[{"job": job.pk, "mount": "/in"}])
    Job.objects.update(state="succeeded")
    for source, there in [
        ({"job": job.pk}, "model/config.json"),
        ({"job": job.pk, "path": "model"}, "config.json"),
        ({"job": job.pk, "path": "model/config.json"}, "config.json"),
        ({"model": "bert"}, "config.json"),
    ]:
        warning = bench.warning(f"/in/{there} /in/nope.json", inputs=[source | {"mount": "/in"}])
        assert warning.field == "args.1"


def test_without_a_sandbox_a_job_sees_the_nodes_files(bench):
    bench.site.set_hardware(isolation="none")
    assert "node's own files" in bench.unchecked("--data /mnt/corpus --out /mnt/out")
    assert bench.checks("--data /data/nope") == ["path_missing"]


def test_a_nearly_full_disk_is_warned_of(bench, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=300 << 20))
    warning = bench.warning("")
    assert warning.check == "disk_space"
    assert "300" in warning.message
