import time
from base64 import b64decode

from hypothesis import given
from hypothesis import strategies as st

from jobs.agent.dataset_cache import DatasetCache
from jobs.agent.outgoing import Outgoing
from jobs.executors import mirror
from tests.support.trees import read_tree, write_tree
from tests.support.waiting import wait_for
from training.supervisor.spool import ExitRecord, Spool

LINES = st.lists(st.binary(max_size=90).map(lambda line: line.replace(b"\n", b"") + b"\n"), max_size=12)
MISHAPS = st.lists(
    st.sampled_from(["fine", "request lost", "answer lost", "doubled", "copy cut"]), max_size=25
)


@given(LINES, st.sampled_from([b"", b"torn"]), MISHAPS)
def test_the_copy_ends_up_whole_whatever_befalls_the_requests(tmp_path_factory, lines, tail, mishaps):
    source, copy = (Spool(tmp_path_factory.mktemp("spool")) for _ in range(2))
    source.log.write_bytes(b"".join(lines) + tail)
    outgoing, known, record = Outgoing(source), mirror.sizes(copy), ExitRecord("exit", 0, time.time())
    for mishap in [*mishaps, *["fine"] * 60]:
        sent = outgoing.read(known, 64, record)
        pieces = {"log": (sent["log"]["offset"], b64decode(sent["log"]["data"]))} if "log" in sent else {}
        if mishap == "copy cut" and pieces and copy.log.exists() and not copy.exit.exists():
            copy.log.write_bytes(copy.log.read_bytes()[:-3])
        for _ in range({"request lost": 0, "doubled": 2}.get(mishap, 1)):
            mirror.receive(copy, mirror.Upload(pieces, exit=record if "exit" in sent else None))
        known = known if "lost" in mishap else mirror.sizes(copy)
    assert copy.read_exit() == record
    assert (copy.log.read_bytes() if copy.log.exists() else b"") == b"".join(lines)


def test_the_cache_evicts_what_was_used_longest_ago_and_never_what_is_mounted(tmp_path):
    cache = DatasetCache(tmp_path / "cache", limit_bytes=20)
    a, b, c = (str(write_tree(tmp_path / name, {"file": name.encode() * 10})) for name in "abc")

    def fetch(source, *in_use):
        return wait_for(lambda: cache.ready(source, 10, in_use))

    first, second = fetch(a), fetch(b)
    assert read_tree(cache.entry(a, 10)) == {"file": b"a" * 10} and first != a
    assert fetch(c, first, second) == c
    assert fetch(c, first) == str(cache.entry(c, 10))
    assert [cache.entry(each, 10).exists() for each in (a, b)] == [True, False]
