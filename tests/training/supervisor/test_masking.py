import base64
import json
import shlex
from contextlib import suppress
from itertools import groupby, pairwise, product
from urllib.parse import quote

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from training.supervisor.launch import Secrets
from training.supervisor.masking import MaskedStream, Masker

TOKEN = "tok-9f27c1e05b7d4a68"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\nQw==\n-----END KEY-----"
WAIT = "until [ -e go ]; do sleep 0.02; done"


def through(masker, pieces):
    stream = MaskedStream(masker)
    return b"".join([*map(stream.feed, pieces), stream.close()])


def all_splits(data):
    for cuts in product([False, True], repeat=len(data) - 1):
        edges = [0, *(index for index, cut in enumerate(cuts, 1) if cut), len(data)]
        yield [data[start:end] for start, end in pairwise(edges)]


def by_the_definition(values, text):
    """Each stretch of characters that lie in some occurrence of some value becomes one star."""
    found = [
        range(at, at + len(value))
        for value in values
        for at in range(len(text))
        if text.startswith(value, at)
    ]
    hidden = [any(at in span for span in found) for at in range(len(text))]
    runs = groupby(zip(hidden, text, strict=True), key=lambda pair: pair[0])
    return "".join("*" if is_hidden else "".join(letter for _, letter in run) for is_hidden, run in runs)


def one_star_each(data):
    return "".join("*" if letter == "*" else "".join(run) for letter, run in groupby(data.decode()))


@settings(max_examples=60)
@given(
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=3),
    st.text("abc", min_size=1, max_size=8),
)
def test_every_split_of_a_short_text_gives_the_same_right_answer(values, text):
    masker = Masker(values)
    (answer,) = {through(masker, pieces) for pieces in all_splits(text.encode())}
    assert one_star_each(answer) == by_the_definition(values, text)


@given(st.lists(st.text("ab", min_size=1, max_size=24), min_size=1, max_size=3), st.data())
def test_long_secrets_that_overlap_are_masked_wherever_the_text_is_cut(values, data):
    parts = [value[:end] for value in values for end in (len(value), len(value) - 1, len(value) // 2)]
    text = "".join(data.draw(st.lists(st.sampled_from([*parts, "c"]), max_size=6)))
    masker, raw = Masker(values), text.encode()
    splits = [[raw[:cut], raw[cut:]] for cut in range(len(raw) + 1)] + [[bytes([byte]) for byte in raw]]
    (answer,) = {through(masker, pieces) for pieces in splits}
    assert one_star_each(answer) == by_the_definition(values, text)


@pytest.mark.parametrize("value", [PEM, PEM + "\n", PEM.replace("\n", "\r\n"), "ab\ncd\nef", "pässwörd ✓"])
def test_lines_and_accents_are_masked_at_every_cut(value):
    masker = Masker([value])
    for printed in (value.strip(), value.strip().replace("\r", ""), " ".join(value.split())):
        raw = f"<{printed}>".encode()
        assert {through(masker, [raw[:cut], raw[cut:]]) for cut in range(len(raw))} == {b"<***>"}


def test_a_long_line_of_a_value_is_masked_alone_and_a_short_one_is_not():
    masker = Masker(['{\n  "private_key": "abcdefgh"\n}'])
    assert masker.text('{\n[rank0] "private_key": "abcdefgh"\n}') == "{\n[rank0] ***\n}"


@pytest.mark.parametrize("write", [json.dumps, repr, shlex.quote, quote, lambda text: quote(text, safe="")])
def test_quoted_forms_are_masked(write):
    value = "pa'ss\"/wö rd\\$"
    assert Masker([value]).text(write(value)).strip("'\"") == "***"


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_base64_is_masked_at_each_alignment(user):
    masked = Masker([TOKEN]).text(base64.b64encode(f"{user}{TOKEN}".encode()).decode())
    assert "***" in masked and len(masked) <= 15


def test_only_what_may_become_a_secret_waits():
    stream = MaskedStream(Masker([TOKEN]))
    assert stream.feed(b"got tok-9f27") == b"got "
    assert stream.feed(b"!\n") == b"tok-9f27!\n"
    assert stream.feed(TOKEN.encode()) == b"***"
    assert stream.feed(b"tok-9") == b""
    assert stream.close() == b"tok-9"


def secrets(**env):
    return Secrets(env, list(env.values()))


def on_disk(replica):
    files = [path for path in replica.spool.folder.rglob("*") if path.is_file()]
    written_by_the_job = replica.spool.scratch / "job/metrics.jsonl"
    contents = []
    for path in set(files) - {written_by_the_job}:
        with suppress(FileNotFoundError):
            contents.append(path.read_text(errors="replace"))
    return "\n".join(contents)


def test_the_job_alone_holds_the_value_and_half_of_it_is_not_shown(each_mode):
    command = f'printf %s "$KEY" > got; printf "key ${{KEY:0:12}}"; {WAIT}; echo "${{KEY:12}}."'
    replica = each_mode.start(command, secrets=secrets(KEY=TOKEN))
    replica.until(lambda: replica.screen() == ["key "])
    assert TOKEN[:12] not in on_disk(replica)
    assert TOKEN not in str(replica.supervisor().environ()) + repr(replica.launch)
    for process in [replica.supervisor(), *replica.processes()]:
        with suppress(psutil.NoSuchProcess):
            assert TOKEN not in str(process.cmdline())
    (replica.results / "go").touch()
    assert replica.succeed() == "key ***.\n"
    assert (replica.results / "got").read_text() == TOKEN


def test_output_that_only_starts_like_a_secret_shows_live_and_is_whole_at_exit(bench):
    command = f"echo tok-9f27c1; printf 'step t'; {WAIT}; printf ok-9f27c1"
    replica = bench.start(command, secrets=secrets(KEY=TOKEN))
    replica.until(lambda: (replica.log(), replica.screen()) == ("tok-9f27c1\n", ["step t"]))
    (replica.results / "go").touch()
    assert replica.succeed() == "tok-9f27c1\nstep tok-9f27c1\n"


def test_colour_inside_a_secret_does_not_hide_it(bench):
    command = (
        'echo "a $KEY" | grep --color=always 27c; printf "\\e[1mbold\\e[0m\\n"; '
        f'printf "b ${{KEY:0:6}}\\e[31m${{KEY:6:8}}"; {WAIT}; echo "${{KEY:14}}"'
    )
    replica = bench.start(command, secrets=secrets(KEY=TOKEN))
    replica.until(lambda: replica.screen()[-1:] == ["b "])
    (replica.results / "go").touch()
    assert replica.succeed() == "a ***\n\x1b[1mbold\x1b[0m\nb ***\n"


def test_more_than_a_pipe_holds_arrives_whole(bench):
    values = {name: "".join(f"{name}{number:04}" for number in range(19_000)) for name in "AB"}
    replica = bench.start('printf %s "$A$B" > got; echo "$A and $B"', secrets=secrets(**values))
    assert replica.succeed() == "*** and ***\n"
    assert (replica.results / "got").read_text() == values["A"] + values["B"]


def test_names_paths_and_excerpts_from_the_metrics_file_are_masked(bench):
    source = """
import json, os
key = os.environ["KEY"]
with open(os.environ["RUNYARD_METRICS"], "a") as file:
    print("x" * 68 + key, file=file)
    for record in [
        {"step": 1, key: 1, "under": {key: 2}}, {"step": 2, key: 3}, {"step": ["y" * 20 + key + "y" * 20]},
        {"step": 3, "_checkpoint": key + ".pt"}, {"z" * 68 + key: "text"},
    ]:
        print(json.dumps(record), file=file)
"""
    replica = bench.python(source, secrets=secrets(KEY=TOKEN))
    replica.succeed()
    assert replica.curves() == {"***": [(1, 1), (2, 3)], "under/***": [(1, 2)]}
    assert [checkpoint["path"] for checkpoint in replica.events("checkpoint")] == ["***.pt"]
    assert ["***" in notice["text"] for notice in replica.events("notice")] == [True] * 3
    assert TOKEN[:8] not in on_disk(replica)


def test_the_exit_message_is_masked(bench):
    record = bench.start(script=f"{TOKEN}.py", secrets=secrets(KEY=TOKEN)).wait()
    assert record.cause == "setup" and "***.py does not exist" in record.message


RANKS = """
import os, time
from torch.distributed.elastic.multiprocessing.errors import record

def meet(name):
    open(name + os.environ["RANK"], "w").close()
    while not (os.path.exists(name + "0") and os.path.exists(name + "1")):
        time.sleep(0.02)

@record
def main():
    key = os.environ["KEY"]
    os.write(1, key[:12].encode())
    meet("half")
    time.sleep(0.3)
    os.write(1, key[12:].encode() + b"\\n")
    meet("whole")
    raise ValueError(key)

main()
"""


@pytest.mark.full
def test_ranks_that_write_by_turns_and_fail_with_the_secret_leave_it_in_no_file(bench):
    replica = bench.start(script="main.py", files={"main.py": RANKS}, processes=2, secrets=secrets(KEY=TOKEN))
    assert replica.wait().exit_code == 1
    assert [replica.log(rank=rank)[:4] for rank in (0, 1)] == ["***\n", "***\n"]
    assert "ValueError: ***" in replica.log()
    assert TOKEN[:12] not in on_disk(replica)
