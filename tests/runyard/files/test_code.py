"""Which files `--code` takes. Without git they must be the ones that git would take."""

import io
import os
import tarfile

import pytest

from runyard.errors import RunyardError
from runyard.files.code import CodeFolder
from tests.support.git import Repository
from tests.support.trees import ODD_NAMES, write_tree

RULES = {
    ".gitignore": "# a comment\n*.log\n!keep.log\n/top\ndata/\n!data/back\nout/*\n!out/kept\n**/x/*.pt\n"
    "\\#a\n*.py[cod]\nv[^0-9]\n!\nb\\*\nspace \nall/**\n!all/**/\n!all/**/*.py\nlinked/\n",
    "sub/.gitignore": "!again.log\nlocal\n/only-here\n!data/\n",
}
FILES = [
    *("a.py", "a.log", "keep.log", "top", "sub/top", "data/back", "deep/data", "out/a", "out/kept/a", "#a"),
    *("deep/x/a.pt", "deep/x/y/a.pt", "sub/again.log", "sub/b.log", "sub/local/a", "local", "sub/only-here"),
    *(
        "sub/in/only-here",
        "sub/data/a",
        "sub/data/a.log",
        "space",
        "all/a/b.py",
        "all/a/b.txt",
        "a.pyc",
        "v1",
        "va",
        "b*",
        "b",
    ),
    *("keep.log.d/a.log", "folder/keep.log/a.log", *ODD_NAMES),
]


def names(folder):
    return list(CodeFolder(folder).sizes)


@pytest.mark.parametrize("part", ["", "sub"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_the_same_files_are_taken_with_git_and_without(tmp_path, monkeypatch, part, saved):
    repository = Repository(tmp_path)
    repository.write(dict.fromkeys(FILES, "a") | {name: saved(text) for name, text in RULES.items()})
    (tmp_path / "linked").symlink_to("sub")
    by_git = names(tmp_path / part)
    assert {"again.log", "sub/again.log"} & set(by_git) and not {"b.log", "sub/b.log"} & set(by_git)
    monkeypatch.setenv("PATH", "")
    assert names(tmp_path / part) == by_git


def test_outside_a_repository_rules_hold_also_as_powershell_saves_them(tmp_path):
    write_tree(tmp_path, {".gitignore": ".env\r\n".encode("utf-16"), ".env": b"a", "a.py": b"a"})
    os.mkfifo(tmp_path / "pipe")
    folder = CodeFolder(tmp_path)
    assert (list(folder.sizes), folder.commit, folder.dirty) == ([".gitignore", "a.py"], None, None)


def test_tracked_files_and_inner_repositories_are_taken_as_they_are_now(tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"tracked.log": "a", "deleted": "a"})
    commit = repository.commit({".gitignore": "*.log\nignored/\n"})
    assert (CodeFolder(tmp_path).commit, CodeFolder(tmp_path).dirty) == (commit, False)
    (tmp_path / "deleted").unlink()
    repository.write({"ignored/a.py": "a"})
    Repository(tmp_path / "inner").write({".gitignore": "b\n", "a.log": "a", "b": "b"})
    assert names(tmp_path) == [".gitignore", "inner/.gitignore", "inner/a.log", "tracked.log"]
    assert CodeFolder(tmp_path).dirty
    assert (names(tmp_path / "ignored"), CodeFolder(tmp_path / "ignored").commit) == (["a.py"], None)


def test_the_digest_follows_contents_and_modes_and_not_place_or_time(tmp_path):
    one, two = (write_tree(tmp_path / name, {"a": b"a", "b/c": b"c"}) for name in "12")
    os.utime(two / "a", (1, 1))
    digests = [CodeFolder(one).digest(), CodeFolder(two).digest()]
    (two / "a").chmod(0o755)
    (one / "a").write_text("b")
    assert digests[0] == digests[1]
    assert len({digests[0], CodeFolder(one).digest(), CodeFolder(two).digest()}) == 3


def test_links_stay_links_and_nothing_outside_is_read(tmp_path):
    write_tree(tmp_path, {"project/sub/a": b"a", "outside": b"private"})
    (tmp_path / "project/out").symlink_to("../outside")
    (tmp_path / "project/absolute").symlink_to(tmp_path / "project/sub/a")
    (folder := CodeFolder(tmp_path / "project")).pack(packed := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(packed.getvalue())) as archive:
        assert {each.name: each.linkname for each in archive} == {
            "absolute": "sub/a",
            "out": "../outside",
            "sub/a": "",
        }
    assert folder.links_leading_out() == ["out"]


def test_too_much_is_refused_with_what_takes_the_room(tmp_path):
    folder = CodeFolder(write_tree(tmp_path, {"a.py": b"a", "data/b": bytes(900), "data/c": bytes(500)}))
    folder.check_size(1401, 3)
    with pytest.raises(RunyardError, match=r"largest are data/ \(1.4 KiB\), a.py"):
        folder.check_size(1400, 3)
    with pytest.raises(RunyardError, match="3 files, 2 of them in data"):
        folder.check_size(1401, 2)
