import sys

import pytest

from training.engine.console import UserError
from training.engine.stores import drivers, open_store


@pytest.fixture
def bucket(minio, monkeypatch):
    for name, value in minio.variables.items():
        monkeypatch.setenv(name, value)
    return minio.bucket()


@pytest.fixture(params=["local", "s3", "driver"])
def location(request, tmp_path, monkeypatch):
    if request.param == "s3":
        return f"s3://{request.getfixturevalue('bucket')}/a b"
    if request.param == "driver":  # fsspec's own stand-in, since none of the clouds runs here
        monkeypatch.setitem(
            drivers.DRIVERS, "gs", drivers.Driver("fsspec.implementations.memory", "MemoryFileSystem")
        )
        return f"gs://{tmp_path.name}/a b"
    return str(tmp_path / "a b")


def test_what_is_put_is_listed_and_fetched(location, tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    store = open_store(location, "train_data")
    assert store.sizes() == {}
    open_store(f"{location}2", "other").put(tmp_path / "file", "beside")
    store.put_folder(tmp_path, ["file"], "x/ü", set())
    assert store.sizes() == {"x/ü/file": 5}
    single = open_store(f"{location}/x/ü/file", "train_data")
    assert single.sizes() == {"": 5}
    assert single.fetch("", tmp_path / "out").read_bytes() == b"12345"
    for _ in range(2):
        store.delete("x/ü/file")
    assert store.sizes() == {}


def test_a_missing_bucket_and_wrong_credentials_are_told_apart(bucket, monkeypatch):
    with pytest.raises(UserError, match=r'train_data: s3://nowhere/a: there is no bucket "nowhere"'):
        open_store("s3://nowhere/a", "train_data").sizes()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(UserError, match=r"access was refused \(SignatureDoesNotMatch\). Save a connection"):
        open_store(f"s3://{bucket}", "train_data").sizes()


def test_of_several_connections_the_closest_is_used(minio, monkeypatch):
    bucket = minio.bucket({"a/b": b"1"})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    for name, prefix, password in [("ALL", "s3://", "wrong"), ("OURS", f"s3://{bucket}", minio.password)]:
        parts = {
            "PREFIX": prefix,
            "ENDPOINT": minio.endpoint,
            "USERNAME": minio.username,
            "PASSWORD": password,
        }
        for part, value in parts.items():
            monkeypatch.setenv(f"RUNYARD_CONNECTION_{name}_{part}", value)
    assert open_store(f"s3://{bucket}/a", "train_data").sizes() == {"b": 1}


@pytest.mark.parametrize("scheme", ["https", "s3a"])
def test_an_unknown_scheme_is_the_users_error(scheme):
    with pytest.raises(UserError, match=f"tokenizer: {scheme}:// is no store. Give a path, or s3://"):
        open_store(f"{scheme}://b/a", "tokenizer")


@pytest.mark.parametrize("url", ["gs://b/a", "oci://b/a", "azure://b/a", "dbfs:/Volumes/a"])
def test_a_missing_driver_names_its_extra(url, monkeypatch):
    scheme = url.partition(":")[0]
    monkeypatch.setitem(sys.modules, drivers.DRIVERS[scheme].module, None)
    with pytest.raises(UserError, match=f'tokenizer: {url}: this store needs .* extra "{scheme}"'):
        open_store(url, "tokenizer")
