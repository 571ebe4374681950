"""MDS datasets: those that MosaicML's own packages wrote, and new ones."""

import json
from pathlib import Path

import numpy as np

from training.formats import mds

MOSAIC = Path(__file__).parents[1] / "fixtures/mosaic"
WRITTEN = json.loads((MOSAIC / "written.json").read_text())


def token_files(rows, per_shard, compression="zstd"):
    """`{name: content}`."""
    files, entries = {}, []
    for number, start in enumerate(range(0, len(rows), per_shard)):
        samples = [mds.encode_sample(np.array(row)) for row in rows[start : start + per_shard]]
        name, content, entry = mds.write_shard(number, samples, False, compression, 1 << 26)
        files[name] = content
        entries.append(entry)
    return files | {mds.INDEX: mds.write_index(entries)}


def numbered_rows(first, count, length=16):
    """Each begins with its number."""
    return [[first + row, *((row * 7 + column) % 50 for column in range(1, length))] for row in range(count)]
