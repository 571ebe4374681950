import gzip
import io
import os
import random
import shutil
import stat
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib
from types import SimpleNamespace

import pytest

from jobs.storage import listings
from jobs.storage.models import Upload
from jobs.transfers import actions
from runyard.errors import Conflict, SpecError
from tests.support import needs
from tests.support.file_server import zipped

FILES = {"train.txt": b"one\n" * 300, "deep/er/é <b>&.txt": b"two", "empty": b""}


def tarred(*members, mode="w", **options):
    """Each member is (name, bytes) or (name, type, link's target)."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode, **options) as archive:
        for name, what, *target in members:
            info = tarfile.TarInfo(name)
            if target:
                info.type, info.linkname = what, target[0]
            else:
                info.size = len(what)
            archive.addfile(info, None if target else io.BytesIO(what))
    return packed.getvalue()


def link(name, target):
    return name, tarfile.SYMTYPE, target


def entry(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def zip_with_raw_name(raw, **fields):
    """As tools write it that do not mark names as UTF-8."""
    return zipped({entry("N" * len(raw), **fields): b"x"}).replace(b"N" * len(raw), raw)


def patched(archive, offset, value):
    """A zip with a field changed in its first member's entry in the index."""
    at = archive.index(b"PK\x01\x02") + offset
    return archive[:at] + value + archive[at + len(value) :]


ORDINARY = {
    **{f"zip-{method}": zipped(FILES, method) for method in (0, 8, 12, 14)},
    **{f"tar-{how}": tarred(*FILES.items(), mode=f"w:{how}") for how in ("", "gz", "bz2", "xz")},
    "gnu": tarred(*FILES.items(), format=tarfile.GNU_FORMAT),
    "dot-slash": tarred(("./", tarfile.DIRTYPE, ""), *((f"./{name}", data) for name, data in FILES.items())),
    "backslashes": zipped({name.replace("/", "\\"): data for name, data in ({"deep/": b""} | FILES).items()}),
    "finder": zipped(FILES | {"__MACOSX/deep/._x": b"fork", "deep/.DS_Store": b"view"}),
    "mac-tar": tarred(("._train.txt", b"\0\5\x16\7fork"), *FILES.items()),
    "two-gzip-streams": b"".join(map(gzip.compress, [(tar := tarred(*FILES.items()))[:700], tar[700:]])),
}


@pytest.mark.parametrize("how", ORDINARY)
def test_an_ordinary_archive_becomes_the_version(worker, how):
    transfer = worker.unpacks(ORDINARY[how])
    assert worker.files(transfer) == FILES
    assert transfer.result == {"kind": "dataset", "name": "data", "version": 1, "files": 3, "size": 1203}
    assert (transfer.done_bytes, transfer.total_bytes) == (len(ORDINARY[how]),) * 2
    assert len(worker.stored()) == 3 and not Upload.objects.exists()


@pytest.mark.parametrize(
    "command",
    [
        "tar -czSf ../packed .",
        "tar -cf - . >../packed",
        "zip -qr - . | cat >../packed",
        "zip -qry ../a.zip . && mv ../a.zip ../packed",
    ],
)
def test_the_systems_own_tools_pack_what_is_read(worker, tmp_path, command):
    needs.program(command.split()[0])
    (folder := tmp_path / "folder").mkdir()
    (folder / "run é.sh").write_bytes(b"true")
    (folder / "run é.sh").chmod(0o4755)
    (folder / "soft").symlink_to("run é.sh")
    os.link(folder / "run é.sh", folder / "hard")
    (folder / "sparse").touch()
    os.truncate(folder / "sparse", 70_000)
    subprocess.run(command, shell=True, cwd=folder, check=True)
    transfer = worker.unpacks((tmp_path / "packed").read_bytes(), kind="model")
    assert worker.files(transfer) == dict.fromkeys(["run é.sh", "soft", "hard"], b"true") | {
        "sparse": bytes(70_000)
    }
    modes = {path.name: path.stat().st_mode for path in worker.version(transfer).volume.root.iterdir()}
    assert [modes[name] & (stat.S_IXUSR | stat.S_ISUID) for name in ("run é.sh", "sparse")] == [
        stat.S_IXUSR,
        0,
    ]


UNICODE_PATH = struct.pack("<HHBL", 0x7075, 5 + 6, 1, zlib.crc32(b"??")) + "日本".encode()


@pytest.mark.parametrize(
    ("archive", "encoding", "name"),
    [
        (zip_with_raw_name("données".encode()), "", "données"),
        (zip_with_raw_name("Größe ø.txt".encode("cp850")), "", "Größe ø.txt"),
        (zip_with_raw_name("café.txt".encode("cp1252")), "", "café.txt"),
        (zip_with_raw_name("表\\データ".encode("cp932")), "cp932", "表/データ"),
        (zip_with_raw_name(b"??", extra=UNICODE_PATH), "", "日本"),
        (tarred(("café", b"x"), format=tarfile.GNU_FORMAT, encoding="latin-1"), "", "café"),
        (tarred(("a\\b", b"x")), "", "a\\b"),
        (tarred(("._mine", b"x")), "", "._mine"),
        (tarred(("BZh", b"x")), "", "BZh"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_are_read_as_they_were_meant(worker, archive, encoding, name):
    assert worker.files(worker.unpacks(archive, encoding=encoding)) == {name: b"x"}


@pytest.mark.parametrize(("name", "encoding"), [("данные", "cp866"), ("数据", "gbk"), ("データ", "cp932")])
def test_names_in_an_unknown_encoding_are_not_guessed(worker, name, encoding):
    assert '"encoding"' in worker.refusal(worker.unpacks(zip_with_raw_name(name.encode(encoding))))


def test_a_guess_at_an_encoding_is_reported(worker):
    archive = zip_with_raw_name("Größe".encode("cp850"))
    assert 'as Western European, as in "Größe"' in worker.unpacks(archive).note
    assert worker.unpacks(archive, encoding="cp850").note == ""


def test_links_inside_become_plain_files(worker):
    members = [link("latest", "v/2"), link("v/2/b", "../../top"), ("v/2/a", b"a"), ("top", b"t")]
    members += [link("chain", "latest/a"), ("v/hard", tarfile.LNKTYPE, "./top")]
    assert worker.files(worker.unpacks(tarred(*members))) == {
        **dict.fromkeys(["v/2/a", "latest/a", "chain"], b"a"),
        **dict.fromkeys(["top", "v/2/b", "latest/b", "v/hard"], b"t"),
    }


GOOD = ("good", b"fine")
TWO = tarred(GOOD, ("second", b"x" * 2000))
GZIPPED = gzip.compress(TWO)
ZIP = zipped({"a": b"hello" * 50}, zipfile.ZIP_STORED)
REFUSED = {
    "dots": (tarred(GOOD, ("a/../../out", b"x")), "leads outside"),
    "absolute": (zipped({"/out": b"x"}), "leads outside"),
    "backslash-dots": (zipped({"..\\out": b"x"}), "leads outside"),
    "drive": (zipped({"C:\\out": b"x"}), "leads outside"),
    "link-up": (tarred(GOOD, link("a/l", "../../out")), "leads outside"),
    "link-absolute": (tarred(GOOD, link("l", "/out")), "leads outside"),
    "link-by-link": (tarred(GOOD, link("a/up", ".."), link("l", "a/up/../out")), "leads outside"),
    "hard-link": (tarred(GOOD, ("a/l", tarfile.LNKTYPE, "../out")), "leads outside"),
    "zip-link": (zipped({entry("l", external_attr=0o120777 << 16): "../out"}), "leads outside"),
    "through-link": (tarred(link("l", "d"), ("d/a", b"a"), ("l/b", b"b")), "shares its name"),
    "dangling": (tarred(GOOD, link("l", "nothing")), "not in the archive"),
    "circle": (tarred(GOOD, link("a", "b"), link("b", "a")), "circle"),
    "folder-circle": (tarred(GOOD, link("a/x", "../b"), link("b/y", "../a")), "circle"),
    "fifo": (tarred(GOOD, ("pipe", tarfile.FIFOTYPE, "")), "special file"),
    "device": (tarred(GOOD, ("disk", tarfile.BLKTYPE, "")), "special file"),
    "twice": (tarred(GOOD, ("./good", b"other")), 'two members named "good"'),
    "file-as-folder": (tarred(GOOD, ("good/a", b"x")), "needs a folder"),
    "long-name": (tarred(("n" * 300, b"x")), "too long"),
    "encrypted": (patched(ZIP, 8, b"\1\0"), "encrypted"),
    "deflate64": (patched(ZIP, 10, b"\x09\0"), "Deflate64"),
    "zip-cut": (ZIP[:-30], "cut short or damaged"),
    "zip-index-swallowed": (patched(zipped(FILES), 32, b"\xff\0"), "missing from its index"),
    "zip-flipped": (ZIP.replace(b"hello", b"jello", 1), "CRC"),
    "bzip2-zip-flipped": (patched(zipped({"a": b"a"}, zipfile.ZIP_BZIP2), 16, b"\0\0"), "CRC"),
    "zip-understates": (patched(zipped({"a": bytes(9000)}), 24, struct.pack("<L", 5)), "CRC"),
    "tar-cut-in-a-file": (TWO[:2000], "cut short or damaged"),
    "tar-cut-between-files": (TWO[:1024], "cut short or damaged"),
    "tar-bad-header": (TWO.replace(b"second", b"sekond"), "cut short or damaged"),
    "tar-blank-header": (TWO[:1024] + bytes(512) + TWO[1536:], "cut short or damaged"),
    "gzip-cut": (GZIPPED[:-4], "cut short or damaged"),
    "gzip-wrong-sum": (GZIPPED[:-8] + bytes(4) + GZIPPED[-4:], "CRC"),
    "gzip-of-text": (gzip.compress(b"text"), "not a zip or tar"),
    "huge-header": (tarred(("n" * (9 << 20), b""), mode="w:gz", compresslevel=1), "too large"),
    "no-files": (zipped({"folder/": b""}), "no files"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_archive_is_refused_and_leaves_nothing(worker, tmp_path, fault):
    archive, reason = REFUSED[fault]
    error = worker.refusal(transfer := worker.unpacks(archive))
    assert error.startswith('Cannot unpack "data.zip". ') and reason in error
    assert not worker.stored() and not Upload.objects.exists() and not list(tmp_path.rglob("out"))
    with pytest.raises(Conflict, match="Upload it again"):
        actions.retry(worker.site.owner, transfer)


@pytest.mark.full
def test_damage_anywhere_gives_the_right_files_or_a_clear_error(worker):
    chance = random.Random(0)
    for how in ("zip-8", "zip-12", "zip-14", "tar-gz", "tar-xz"):
        for _ in range(40):
            damaged = bytearray(ORDINARY[how])
            damaged[chance.randrange(8, len(damaged))] ^= 1 << chance.randrange(8)
            transfer = worker.unpacks(bytes(damaged))
            assert transfer.error.startswith("Cannot unpack") or worker.files(transfer) == FILES


@pytest.mark.parametrize(
    "archive",
    [
        zipped({"a": bytes(600), "b": bytes(401)}),
        tarred(("a", bytes(501)), link("b", "a")),
        zipped({"a": b"a", "__MACOSX/a": bytes(1000)}),
    ],
    ids=["files", "links", "litter"],
)
def test_expansion_stops_at_the_limit(worker, settings, archive):
    settings.RUNYARD_ARCHIVE_LIMIT = 1000
    assert "limit of 1000 B" in worker.refusal(worker.unpacks(archive))
    assert worker.unpacks(zipped({"a": bytes(1000)})).state == "succeeded"


def test_members_are_counted(worker, monkeypatch):
    monkeypatch.setattr(listings, "MAX_FILES", 2)
    assert "more than 2 members" in worker.refusal(worker.unpacks(zipped(FILES)))


def test_a_member_is_never_expanded_whole_in_memory(worker):
    archive = zipped({"a": bytes(32 << 20)}, zipfile.ZIP_BZIP2)
    tracemalloc.start()
    transfer = worker.unpacks(archive)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert transfer.result["size"] == 32 << 20 and peak < 16 << 20


def test_on_a_full_disk_the_archive_is_kept_for_a_retry(worker, settings, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr(
            shutil, "disk_usage", lambda _: SimpleNamespace(free=settings.RUNYARD_DISK_RESERVE + 100)
        )
        transfer = worker.unpacks(zipped({"small": b"a"} | FILES))
    assert "disk is full" in worker.refusal(transfer)
    assert [path.name for path in worker.stored()] == ["data.zip"]
    actions.retry(worker.site.owner, transfer)
    assert worker.files(worker.run(transfer)) == {"small": b"a"} | FILES


@pytest.mark.parametrize(
    ("files", "reason"), [({"a.zip": ZIP, "b.zip": ZIP}, "holds several"), ({"a.zip": b"text"}, "not a zip")]
)
def test_an_upload_that_is_not_one_archive_is_refused_at_once(site, files, reason):
    with pytest.raises(SpecError, match=reason):
        actions.unpack_upload(site.owner, site.upload("data", files))


def test_a_model_keeps_the_number_and_job_that_its_upload_named(worker):
    upload, job = worker.site.upload("net", {"a.zip": ZIP}, kind="model"), worker.site.submit()
    Upload.objects.update(number=7, job_id=job.pk)
    version = worker.version(worker.run(actions.unpack_upload(worker.site.owner, upload)))
    assert (version.number, version.job_id) == (7, job.pk)


def test_asking_twice_unpacks_once(site):
    upload = site.upload("data", {"a.zip": ZIP})
    assert actions.unpack_upload(site.owner, upload) == actions.unpack_upload(site.owner, upload)
