import subprocess

import pytest

from jobs.secrets import connections, git_logins
from runyard.errors import SpecError
from tests.support.git import key_pair

PREFIX = "git@git.example.com:team"


@pytest.fixture
def pair(tmp_path):
    return key_pair(tmp_path / "key")


def keygen(*arguments):
    return subprocess.check_output(["ssh-keygen", *arguments], text=True).strip()


@pytest.mark.parametrize("made_with", [("ed25519",), ("ecdsa", "-m", "PEM"), ("ecdsa", "-m", "PKCS8")])
def test_a_key_is_kept_as_ssh_reads_it_however_it_was_pasted(site, tmp_path, made_with):
    pair = key_pair(tmp_path / "key", *made_with)
    pasted = "\ufeff\n  " + pair.private.strip().replace("\n", " \r\n  ")
    connections.create(site.owner, "c", "git", PREFIX, ssh_key=pasted)
    (tmp_path / "key").write_text(git_logins.login(site.team, "c", "ssh://me@git.example.com/team/a").ssh_key)
    assert keygen("-y", "-f", tmp_path / "key") == pair.public


def test_what_cannot_work_is_refused_with_the_cause(site, pair, tmp_path):
    locked = key_pair(tmp_path / "locked", "ed25519", "-N", "a passphrase", "-a", "1")
    for changes, cause in [
        ({"ssh_key": pair.public}, "ssh_key: This is the public key"),
        ({"ssh_key": locked.private}, "ssh_key: This key has a passphrase"),
        ({"ssh_key": pair.private[:200]}, "ssh_key: Give a whole private key"),
        ({"ssh_key": ""}, "ssh_key: Give a whole private key"),
        ({"password": "token"}, "password: SSH takes a key"),
        ({"host_key": "SHA256:abc"}, "host_key: Give the host's public keys"),
        ({"prefix": "https://git.example.com"}, "ssh_key: A key goes with"),
        ({"prefix": "ssh://me:token@git.example.com"}, "prefix: Write it as in"),
    ]:
        with pytest.raises(SpecError, match=cause):
            connections.create(
                site.owner, "c", "git", **{"prefix": PREFIX, "ssh_key": pair.private} | changes
            )


def test_a_host_key_shows_its_fingerprint_and_stays_with_its_host(site, pair, tmp_path):
    scanned = f"# git.example.com:22 SSH-2.0\r\n[git.example.com]:22 {pair.public}\r\n"
    saved = connections.create(site.owner, "c", "git", PREFIX, ssh_key=pair.private, host_key=scanned)
    assert (saved.prefix, saved.host_key) == ("ssh://git.example.com/team", pair.public)
    assert saved.host_fingerprints == [keygen("-l", "-f", tmp_path / "key.pub").split()[1]]
    with pytest.raises(SpecError, match="ssh_key: Give the credentials again"):
        connections.update(site.owner, saved, prefix="git@other.example.com:")
    again = {"ssh_key": pair.private, "host_key": pair.public}
    assert (
        connections.update(site.owner, saved, prefix="git@git.example.com", **again).host_key == pair.public
    )
    assert connections.update(site.owner, saved, prefix="git@other.example.com:", **again).host_key == ""
