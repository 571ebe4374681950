import resource

from tests.support.replicas import need_linux, read_records

NESTED_BARS = """
import os, time
from tqdm import tqdm
for epoch in tqdm(range(2), desc="outer", mininterval=0):
    for step in tqdm(range(500), desc="inner", mininterval=0, miniters=1, leave=False):
        while (epoch, step) == (1, 250) and not os.path.exists("go"):
            time.sleep(0.02)
"""


def test_nested_tqdm_bars_are_live_on_the_screen_and_leave_one_line(bench):
    replica = bench.python(NESTED_BARS)
    replica.until(lambda: any("250/500" in line for line in replica.screen()))
    assert [line[:5] for line in replica.screen()] == ["outer", "inner"]
    (replica.results / "go").touch()
    (line,) = replica.succeed().splitlines()
    assert line.startswith("outer: 100%")
    assert replica.screen() == []


def test_fifty_megabytes_with_no_reader_are_stored_whole_in_small_records(bench):
    replica = bench.start("seq -f '%099.0f' 500000")
    assert replica.succeed() == "".join(f"{number:099}\n" for number in range(1, 500_001))
    assert max(map(len, replica.spool.log.read_bytes().splitlines())) <= 65536


def test_a_giant_line_does_not_grow_the_supervisor(bench):
    replica = bench.start("head -c 60000000 /dev/zero | tr '\\0' x; touch written; sleep 600")
    replica.until((replica.results / "written").exists)
    assert replica.supervisor().memory_info().rss < 50e6
    replica.stop().wait()
    assert replica.log().count("x") == 60_000_000


def limit_file_size(replica, size):
    """To the supervisor, as a disk that fills in the middle of a record. The job is not limited."""
    need_linux()
    replica.supervisor().rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_output_that_a_full_disk_refused_is_stored_once_there_is_room(bench):
    replica = bench.start("echo ready; until [ -e go ]; do sleep 0.02; done; seq 50000; sleep 600")
    limit_file_size(replica.until_printed("ready"), 50_000)
    (replica.results / "go").touch()
    (notice,) = replica.until(lambda: replica.events("notice"))
    assert "could not be stored" in notice["text"]
    limit_file_size(replica, resource.RLIM_INFINITY)
    replica.until_printed("\n50000\n")
    assert replica.log().split() == ["ready", *map(str, range(1, 50_001))]


def test_a_disk_that_stays_full_neither_stops_the_job_nor_tears_a_record(bench):
    replica = bench.start("echo ready; until [ -e go ]; do sleep 0.02; done; seq 2000000")
    limit_file_size(replica.until_printed("ready"), 50_000)
    (replica.results / "go").touch()
    assert replica.succeed().startswith("ready\n1\n2\n")
    assert replica.wait().dropped_bytes > 14_000_000
    assert len(read_records(replica.spool.log)) == len(replica.spool.log.read_bytes().splitlines())
