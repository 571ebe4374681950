"""Divides a location into the pieces that are fetched at once: shards, or bundles of data files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from training.catalog.locations import split_location
from training.engine.console import UserError, say
from training.engine.data import hdf5
from training.engine.data.files import ABOUT_THE_DATA, DataFile, is_clutter
from training.engine.data.records import Row, Tokens
from training.engine.data.sources import Source, Split, group_by_split, open_source
from training.engine.stores import open_store
from training.engine.stores.base import Store, patiently
from training.formats import mds
from training.formats.names import FORMATS, format_of

# Small files are bundled, so that packing leaves few short sequences.
BUNDLE_BYTES = 16 << 20


@dataclass(frozen=True)
class Piece(Split):
    identity: str = ""
    """Changes with the content as far as a listing shows it, but not when the data is moved."""
    holds_documents: bool = False
    """False if it takes a look at the rows to tell."""
    is_masked: bool = False


@dataclass(frozen=True)
class Reading:
    parameter: str
    for_evaluation: bool
    text_column: str | None
    patience: float
    scratch: Path
    masked_length: int | None = None
    """For a run that can use NVIDIA's masked shards: the length of sequence that it wants."""


def find_pieces(location: str, reading: Reading) -> list[Piece]:
    if not split_location(location)[0] and not os.path.exists(os.path.expanduser(location)):
        split = _chosen(open_source(reading.parameter, location, None, reading.text_column), reading)
        return [Piece(split.description, split.read, location)]
    store = open_store(location, reading.parameter)
    sizes = {
        name: size
        for name, size in sorted(store.existing().items())
        if not any(map(is_clutter, PurePosixPath(name).parts))
    }
    if reading.masked_length and (masked := hdf5.shards_among(sizes, location, reading.masked_length)):
        return [
            _masked_shard(store, name, sizes[name], reading) for name in _of_split(store, masked, reading)
        ]
    if not any(".mds" in PurePosixPath(name or location).suffixes for name in sizes) and not _is_mds(sizes):
        return list(_bundles(store, _of_split(store, _data_files(store, sizes), reading), sizes, reading))
    # An index at the top lists the shards of the folders below it too.
    indexes = (
        [mds.INDEX] if mds.INDEX in sizes else [name for name in sizes if name.endswith(f"/{mds.INDEX}")]
    )
    if not indexes:
        raise store.error("", f"give the folder that holds the shards' {mds.INDEX}")
    pieces = [
        piece
        for index in _of_split(store, indexes, reading)
        for piece in _shards(store, index, sizes, reading)
    ]
    if not pieces:
        raise store.error("", "its index lists no samples")
    return pieces


def _is_mds(sizes: dict[str, int]) -> bool:
    """An index whose shards are all missing."""
    return {PurePosixPath(name).name for name in sizes} == {mds.INDEX}


def _chosen(source: Source, reading: Reading) -> Split:
    if len(source.splits) == 1:
        return source.training(None)
    chosen = source.evaluation(None) if reading.for_evaluation else source.splits.get("train")
    if chosen is None:
        found = ", ".join(source.splits)
        raise UserError(f"{reading.parameter}: {source.name} holds {found}. Give the file or folder of one.")
    return chosen


def _of_split(store: Store, names: list[str], reading: Reading) -> list[str]:
    files = [DataFile(Path(name), PurePosixPath(name), None) for name in names]
    groups = group_by_split(files, store.location)
    splits = {split: Split(split, lambda _: ()) for split in groups}
    chosen = groups[_chosen(Source(reading.parameter, store.location, splits), reading).description]
    if len(groups) > 1:
        left_out = " and ".join(split for split, group in groups.items() if group is not chosen)
        say(f"Left out of {store.location} for {reading.parameter}: the files named for {left_out}.")
    return [str(file.name) if file.name.parts else "" for file in chosen]


def _data_files(store: Store, sizes: dict[str, int]) -> list[str]:
    def is_data(path: PurePosixPath) -> bool:
        if all(str(path.with_name(name)) in sizes for name in ("state.json", "dataset_info.json")):
            return path.match("data-*.arrow")  # written by save_to_disk
        if path.suffix.lower() == ".zip":  # beside its unpacked copy it would count twice
            return not any(name.startswith(f"{path.with_suffix('')}/") for name in sizes)
        return bool(format_of(path)) and not ABOUT_THE_DATA.fullmatch(path.name)

    if not (names := [name for name in sizes if not name or is_data(PurePosixPath(name))]):
        raise store.error("", f"it holds neither MDS shards nor data files ({', '.join(FORMATS)})")
    unknown = [
        name for name in sizes.keys() - names if not ABOUT_THE_DATA.fullmatch(PurePosixPath(name).name)
    ]
    if unknown:
        say(f"Left out of {store.location}, being no data files: {len(unknown):,}, such as {min(unknown)}")
    return names


def _bundles(store: Store, names: list[str], sizes: dict[str, int], reading: Reading) -> Iterator[Piece]:
    def read(bundle: list[str], quietly: bool) -> Iterator[Row]:
        for name in bundle:
            with _fetched(store, name, reading) as path:
                try:
                    source = open_source(reading.parameter, str(path.absolute()), None, reading.text_column)
                    for row in _chosen(source, reading).rows(quietly):
                        yield (
                            row
                            if isinstance(row, str)
                            else Tokens(row.ids, row.labels, f"{store.parameter}: {store.url(name)}")
                        )
                except UserError as error:
                    raise UserError(str(error).replace(str(path.absolute()), store.url(name))) from None

    bundle: list[str] = []
    size = 0
    for name in names:
        bundle.append(name)
        size += sizes[name]
        if size >= BUNDLE_BYTES or name == names[-1]:
            identity = " ".join(f"{each}:{sizes[each]}" for each in bundle)
            yield Piece(store.url(bundle[0]), partial(read, bundle), identity)
            bundle, size = [], 0


def _shards(store: Store, index: str, sizes: dict[str, int], reading: Reading) -> Iterator[Piece]:
    def read(shard: mds.Shard, file: mds.ShardFile, column: int, quietly: bool) -> Iterator[Row]:
        with _fetched(store, folder + file.name, reading) as path, _blaming(store, folder + file.name):
            content = path.read_bytes()
        with _blaming(store, folder + file.name):
            for number, sample in enumerate(mds.read_samples(shard, file, content, column)):
                origin = f"{store.parameter}: {store.url(folder + file.name)}, sample {number}"
                yield sample if isinstance(sample, str) else Tokens(sample, sample, origin)

    folder = index.removesuffix(mds.INDEX)
    with _fetched(store, index, reading) as path, _blaming(store, index):
        shards = [(shard, shard.column(reading.text_column)) for shard in mds.read_index(path.read_bytes())]
    for shard, column in shards:
        # A folder that Streaming has used as its cache may hold only the decompressed file.
        file = shard.raw if not shard.packed or folder + shard.packed.name not in sizes else shard.packed
        if (name := folder + file.name) not in sizes:
            raise store.error(folder + (shard.packed or file).name, "the index lists it, but it is missing")
        with _blaming(store, name):
            mds.check_size(file, sizes[name])
        if shard.samples:
            identity = f"{shard.samples} {shard.raw} {shard.columns[column]}"
            yield Piece(store.url(name), partial(read, shard, file, column), identity, holds_documents=True)


def _masked_shard(store: Store, name: str, size: int, reading: Reading) -> Piece:
    def read(quietly: bool) -> Iterator[Row]:
        with _fetched(store, name, reading) as path:
            yield from hdf5.read_pairs(path, f"{store.parameter}: {store.url(name)}")

    return Piece(store.url(name), read, f"{name}:{size}", is_masked=True)


@contextmanager
def _fetched(store: Store, name: str, reading: Reading) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=reading.scratch) as folder:
        yield patiently(partial(store.fetch, name, Path(folder)), reading.patience)


@contextmanager
def _blaming(store: Store, name: str) -> Iterator[None]:
    try:
        yield
    except (mds.MdsError, OSError) as error:
        raise store.error(name, str(error)) from None
