"""Convert text to MDS shards, as text or tokenised and cut into rows."""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import AnyStr

from runyard.units import count_of
from training.catalog.locations import checked_location, split_location
from training.engine import fetching
from training.engine.console import UserError, say
from training.engine.data import packing
from training.engine.stores import open_store
from training.engine.stores.base import Store, patiently
from training.engine.streaming.cutting import cut
from training.engine.streaming.pieces import Piece, Reading, find_pieces
from training.engine.tokenization import load_tokenizer
from training.formats import mds

PATIENCE_SECONDS = 600
# Lines of a running text are joined into samples of about this length.
SAMPLE_CHARACTERS = 1 << 16


def convert(options: argparse.Namespace, scratch: Path) -> None:
    store = open_store(options.target, "target")
    if mds.INDEX in store.sizes():
        raise store.error("", "it holds a dataset already. Choose an empty folder")
    reading = Reading("source", options.split == "validation", options.text_column, PATIENCE_SECONDS, scratch)
    pieces = find_pieces(options.source, reading)
    samples = _token_rows(pieces, options, scratch) if options.tokenizer else _texts(pieces)
    compression = None if options.compression == "none" else options.compression
    limit = int(options.shard_mb * 2**20)
    entries = []
    for number, batch in enumerate(_batches(map(mds.encode_sample, samples), limit)):
        name, content, entry = mds.write_shard(number, batch, not options.tokenizer, compression, limit)
        _put(store, name, content, scratch)
        entries.append(entry)
        say(f"Wrote {name} with {count_of(len(batch), 'sample')}.")
    if not entries:
        raise UserError(f"source: there is no text in {options.source}.")
    _put(store, mds.INDEX, mds.write_index(entries), scratch)
    kind = f"rows of {options.concat_tokens:,} tokens" if options.tokenizer else "documents or runs of lines"
    say(f"{store.location} holds {count_of(sum(entry['samples'] for entry in entries), 'sample')}: {kind}.")


def _texts(pieces: list[Piece]) -> Iterator[mds.Sample]:
    for piece in pieces:
        opening, rows = packing.peek(piece.rows())
        if piece.holds_documents or packing.are_documents(packing.only_text(opening)):
            yield from packing.only_text(rows)
        else:
            yield from map("".join, _batches(packing.as_lines(packing.only_text(rows)), SAMPLE_CHARACTERS))


def _token_rows(pieces: list[Piece], options: argparse.Namespace, scratch: Path) -> Iterator[mds.Sample]:
    origin, length = options.tokenizer, options.concat_tokens
    if split_location(origin)[0]:
        origin = str(fetching.fetch_tokenizer(origin, scratch / "tokenizer", PATIENCE_SECONDS))
    tokenizer = load_tokenizer(origin, "--tokenizer")
    windows = (window for piece in pieces for window in cut(piece, tokenizer, length, len(tokenizer)))
    return (window.ids for window in packing.joined(windows, length) if len(window.ids))


def _batches(items: Iterable[AnyStr], limit: int) -> Iterator[list[AnyStr]]:
    batch: list[AnyStr] = []
    size = 0
    for item in items:
        if batch and size + len(item) > limit:
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += len(item)
    if batch:
        yield batch


def _put(store: Store, name: str, content: bytes, scratch: Path) -> None:
    (scratch / "outgoing").write_bytes(content)
    patiently(partial(store.put, scratch / "outgoing", name), PATIENCE_SECONDS)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="runyard-to-mds",
        description=__doc__,
        epilog="Example: runyard-to-mds corpus/ s3://data/corpus --tokenizer openai-community/gpt2",
    )
    parser.add_argument("source", help="a file, folder or store URL")
    parser.add_argument("target", help="a folder or store URL for the shards")
    parser.add_argument(
        "--tokenizer", metavar="NAME", help="a hub name, folder or store URL; without it, text is kept"
    )
    parser.add_argument("--concat-tokens", type=int, default=2048, metavar="N", help="tokens in a row (2048)")
    parser.add_argument(
        "--split", choices=["train", "validation"], default="train", help="of a folder with several"
    )
    parser.add_argument("--text-column", metavar="NAME", help="the column or key that holds the text (text)")
    parser.add_argument("--compression", choices=[*mds.COMPRESSIONS, "none"], default="zstd")
    parser.add_argument("--shard-mb", type=float, default=64, metavar="N", help="MiB before compression (64)")
    options = parser.parse_args(argv)
    try:
        for location in (options.source, options.target):
            checked_location(location)
    except ValueError as error:
        parser.error(str(error))
    if options.concat_tokens < 2 or not 0 < options.shard_mb <= 2048:
        parser.error("--concat-tokens must be at least 2, and --shard-mb above 0 and at most 2048")
    try:
        with tempfile.TemporaryDirectory(prefix="runyard-mds-") as scratch:
            convert(options, Path(scratch))
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
