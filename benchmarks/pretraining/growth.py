"""The pretrain recipe's peak memory over one pass through some data, and through ten times as much."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from transformers import GPT2Config

from training.formats import mds

SHARDS, ROWS, LENGTH, VOCABULARY = 8, 4096, 64, 64


def peak_bytes(shards: int) -> int:
    with tempfile.TemporaryDirectory(prefix="runyard-benchmark-") as name:
        folder = Path(name)
        config = GPT2Config(
            n_layer=1, n_embd=8, n_head=1, vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0
        )
        config.save_pretrained(folder / "model")
        _write_shards(folder / "data", shards)
        flags = {"model": folder / "model", "train-data": folder / "data", "results": folder / "results"}
        command = [sys.executable, "-m", "training.recipes.pretrain", "--training-duration=1ep"]
        command += [f"--max-length={LENGTH}", *(f"--{flag}={path}" for flag, path in flags.items())]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise RuntimeError("The recipe failed.")
    return 1024 * usage.ru_maxrss


def _write_shards(folder: Path, count: int) -> None:
    folder.mkdir()
    entries = []
    for number in range(count):
        rows = np.random.RandomState(number).randint(VOCABULARY, size=(ROWS, LENGTH))
        name, content, entry = mds.write_shard(number, [*map(mds.encode_sample, rows)], False, "zstd", 2**26)
        (folder / name).write_bytes(content)
        entries.append(entry)
    (folder / mds.INDEX).write_bytes(mds.write_index(entries))
