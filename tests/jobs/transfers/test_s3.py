"""Against a real MinIO. Where a store must misbehave, against a stand-in."""

import json
import random

import pytest

from jobs import hints, tasks
from jobs.runs import actions as job_actions
from jobs.runs.actions import kill
from jobs.scheduler import dispatch, reconcile
from jobs.secrets import connections
from jobs.transfers import actions, progress
from jobs.transfers.remote import s3_files, s3_upload
from runyard.errors import SpecError
from tests.support.file_server import zipped
from tests.support.waiting import wait_for

PART = 5 << 20  # the least that S3 takes
LARGE = random.Random(0).randbytes(2 * PART + 9)
FILES = {"a.txt": b"a", "deep/é +%20?<b>.txt": b"b", "empty": b""}


@pytest.fixture
def bucket(site, minio, network, monkeypatch):
    monkeypatch.setattr(s3_upload, "PART_BYTES", PART)
    network.own_ports.add(minio.port)
    name, keys = minio.bucket(), {"username": minio.username, "password": minio.password}
    connections.create(site.owner, "store", "s3", f"s3://{name}", endpoint=minio.endpoint, **keys)
    return name


@pytest.fixture
def sent(monkeypatch):
    """The key and number of each part that an export sends."""
    parts, send = [], s3_upload.Uploader._send

    def noting(self, method, file, key, part, **options):
        parts.append((key, part.number))
        return send(self, method, file, key, part, **options)

    monkeypatch.setattr(s3_upload.Uploader, "_send", noting)
    return parts


def test_a_folder_or_one_object_is_imported(worker, minio, bucket):
    others = {"data-2/x": b"x", "data/marker/": b"", "packed.zip": zipped(FILES)}
    for key, content in ({f"data/{path}": content for path, content in FILES.items()} | others).items():
        minio.s3.put_object(Bucket=bucket, Key=key, Body=content)
    for key in ("data", "data/", "packed.zip"):
        assert worker.files(worker.imports(f"s3://{bucket}/{key}")) == FILES
    assert worker.files(worker.imports(f"s3://{bucket}/data/deep/é +%20?<b>.txt")) == {"é +%20?<b>.txt": b"b"}
    assert "no files at" in worker.imports(f"s3://{bucket}/dat").error


@pytest.mark.full
def test_a_listing_of_several_pages_is_imported_whole(worker, minio, bucket):
    files = {f"{number}.txt": b"%d" % number for number in range(1050)}
    worker.run(actions.export_results(worker.site.owner, worker.job_with(files), f"s3://{bucket}"))
    assert worker.files(worker.imports(f"s3://{bucket}")) == files


@pytest.mark.parametrize("sizes", [[], [PART, PART, 9], [PART, PART + 5, 4]], ids=["whole", "even", "uneven"])
def test_an_objects_etag_is_verified(worker, minio, bucket, monkeypatch, sizes):
    place = {"Bucket": bucket, "Key": "large"}
    if sizes:
        place["UploadId"], parts = minio.s3.create_multipart_upload(**place)["UploadId"], []
        for number, size in enumerate(sizes, 1):
            body = LARGE[sum(sizes[: number - 1]) :][:size]
            tag = minio.s3.upload_part(**place, PartNumber=number, Body=body)["ETag"]
            parts.append({"PartNumber": number, "ETag": tag})
        minio.s3.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})
    else:
        minio.s3.put_object(**place, Body=LARGE)
    verify = s3_files.S3Object.verify

    def damaged_first(self, file, progress):
        with open(file.name, "r+b") as same:
            same.write(b"rot")
        verify(self, file, progress)

    with monkeypatch.context() as rotting:
        rotting.setattr(s3_files.S3Object, "verify", damaged_first)
        assert "arrived damaged" in worker.refusal(worker.imports(f"s3://{bucket}/large"))
    assert worker.files(worker.imports(f"s3://{bucket}/large")) == {"large": LARGE}


def test_a_dropped_download_resumes(worker, web):
    connections.create(worker.site.owner, "store", "s3", "s3://bucket", endpoint=web.url)
    web.put("/bucket/large", LARGE, cuts=[3 << 20])
    assert worker.files(worker.imports("s3://bucket/large")) == {"large": LARGE}
    assert f"bytes={3 << 20}-" in web.sent("Range")


def test_the_servers_own_aws_settings_are_never_used(worker, minio, network, monkeypatch):
    network.own_ports.add(minio.port)
    name = minio.bucket({"a": b"a"})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.username)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", minio.password)
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    monkeypatch.setenv("AWS_PROFILE", "missing")
    assert f"no host named {name}.s3.amazonaws.com" in worker.refusal(worker.imports(f"s3://{name}"))

    connections.create(worker.site.owner, "public", "s3", f"s3://{name}", endpoint=minio.endpoint)
    assert "answered 403" in worker.refusal(worker.imports(f"s3://{name}"))
    places = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": places,
    }
    minio.s3.put_bucket_policy(Bucket=name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]}))
    assert worker.files(worker.imports(f"s3://{name}")) == {"a": b"a"}


def test_another_teams_connection_is_not_used(worker, bucket):
    transfer = worker.run(actions.import_dataset(worker.site.outsider, "data", f"s3://{bucket}"))
    assert "amazonaws.com" in worker.refusal(transfer)


def test_an_export_sends_only_what_has_changed(worker, minio, bucket, sent):
    job = worker.job_with(files := FILES | {"model/large": LARGE})

    def export():
        sent.clear()
        transfer = worker.run(actions.export_results(worker.site.teammate, job, f"s3://{bucket}/out"))
        assert (transfer.state, transfer.error, transfer.result) == ("succeeded", "", None)
        assert (transfer.done_bytes, transfer.done_files) == (len(LARGE) + 2, 4)
        assert minio.contents(bucket) == {f"out/{path}": content for path, content in files.items()}
        return sorted(sent)

    assert export()[-3:] == [("out/model/large", number) for number in (1, 2, 3)]
    (job.results.root / "a.txt").write_bytes(b"A")
    files["a.txt"] = b"A"
    assert export() == [("out/a.txt", 1)]
    assert not worker.stored()


def test_an_export_leaves_out_links_that_lead_outside_and_says_so(worker, minio, bucket, tmp_path):
    job = worker.job_with({"part/a": b"a", "other": b"o"})
    (tmp_path / "private").write_text("private")
    (job.results.root / "part/out").symlink_to(tmp_path / "private")
    transfer = worker.run(actions.export_results(worker.site.owner, job, f"s3://{bucket}", "part"))
    assert minio.contents(bucket) == {"a": b"a"} and '"part/out"' in transfer.note


def test_an_export_picks_up_its_parts_after_a_crash(worker, minio, bucket, sent, monkeypatch):
    transfer = actions.export_results(worker.site.owner, worker.job_with({"large": LARGE}), f"s3://{bucket}")

    def first_then_crash(self, work, items):
        for item in list(items)[:1]:
            work(item)
            raise SystemExit

    with monkeypatch.context() as crashing, pytest.raises(SystemExit):
        crashing.setattr(progress.Progress, "in_parallel", first_then_crash)
        tasks.transfer()
    assert worker.run(transfer).state == "succeeded"
    assert sorted(number for _, number in sent) == [1, 2, 3] and minio.contents(bucket) == {"large": LARGE}


@pytest.mark.parametrize("rewritten", [LARGE[::-1], b""], ids=["other-bytes", "emptied"])
def test_a_file_that_changes_under_an_export_leaves_no_parts(
    worker, minio, bucket, midway, monkeypatch, rewritten
):
    monkeypatch.setattr(progress, "PARALLEL_REQUESTS", 1)
    job = worker.job_with({"large": LARGE})
    midway(lambda: (job.results.root / "large").write_bytes(rewritten))
    transfer = worker.run(actions.export_results(worker.site.owner, job, f"s3://{bucket}"))
    assert 'changed or deleted "large"' in worker.refusal(transfer)
    assert minio.contents(bucket) == {}
    assert "Uploads" not in minio.s3.list_multipart_uploads(Bucket=bucket, Prefix="large")


def test_an_export_passes_the_address_guard(worker, bucket, settings, network):
    settings.RUNYARD_IMPORT_ALLOW = []
    transfer = worker.run(actions.export_results(worker.site.owner, worker.job_with(FILES), f"s3://{bucket}"))
    assert "not a public address" in worker.refusal(transfer) and not network.dialled


def test_an_export_needs_a_connection(worker, bucket):
    with pytest.raises(SpecError, match="url: The team default has no connection that covers s3://else/"):
        actions.export_results(worker.site.owner, worker.job_with(FILES), "s3://else")
    with pytest.raises(SpecError, match="export_results: The team default has no connection"):
        hints.submitting.send(None, team=worker.site.team, spec={"export_results": "s3://else"})
    actions.check_spec(worker.site.team, {"export_results": f"s3://{bucket}/runs"})


def ended(site, **spec):
    """Its supervisor has run and gone before the server first looks, as if that had been down."""
    job = site.submit(**spec)
    tasks.schedule()
    tasks.launch(job.replica().pk)
    wait_for(lambda: dispatch.poll([job.replica()])[0][1].exit)
    replica = job.replica()
    for _ in range(2):
        reconcile.follow([replica])
    return job


def test_a_job_that_ends_is_exported_once(worker, minio, bucket):
    job = ended(worker.site, command="printf x > out; exit 3", export_results=f"s3://{bucket}/runs/")
    assert worker.run(job.transfers.get()).state == "succeeded"
    assert minio.contents(bucket) == {f"runs/job-{job.pk}/out": b"x"}
    assert job.events.last().message == f"The results were exported to s3://{bucket}/runs/job-{job.pk}/."


def test_a_failed_export_shows_in_the_jobs_history(worker, minio, bucket):
    job = ended(worker.site, command="printf x > out", export_results=f"s3://{bucket}")
    minio.s3.delete_bucket(Bucket=bucket)
    transfer = worker.run(job.transfers.get())
    job.refresh_from_db()
    assert (job.state, job.events.last().state) == ("succeeded", "")
    assert f"(transfer {transfer.pk}) failed: " in job.events.last().message
    assert "bucket does not exist" in job.events.last().message


def test_a_job_that_never_ran_is_not_exported(site, bucket):
    job_actions.kill(site.owner, job := site.submit(export_results=f"s3://{bucket}"))
    actions.export_ended_job(job)
    assert not job.transfers.exists()


def test_a_job_that_is_killed_between_attempts_is_exported(worker, bucket):
    job = ended(worker.site, command="printf x > out; exit 3", retries=1, export_results=f"s3://{bucket}")
    assert not job.transfers.exists()
    kill(job.owner, job)
    assert worker.run(job.transfers.get()).state == "succeeded"
