"""Streams the rows of a file or a `datasets` dataset. Nothing is cached or written beside the data."""

import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow

from training.engine.console import UserError, brief
from training.engine.data.delimited import read_delimited
from training.engine.data.files import DataFile
from training.engine.data.json_rows import read_json
from training.engine.data.lines import read_lines
from training.engine.data.records import Row, choose_columns, to_row

# Some corpora are one endless line, and a tokenizer needs about a hundred bytes per character.
MAX_LINE_LENGTH = 2**20
ROWS_AT_ONCE = 256
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pyarrow.ArrowException,
)


@contextmanager
def reading(file: DataFile | Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise UserError(f"Cannot read {file}: {brief(error)}") from None


def file_rows(file: DataFile, text_column: str | None, quietly: bool) -> Iterator[Row]:
    """`quietly` leaves out remarks on the file, for a look ahead of the real reading."""
    with reading(file):
        if file.format == "text":
            yield from read_lines(file, MAX_LINE_LENGTH, quietly)
        elif file.format == "json":
            yield from read_json(file, text_column, quietly)
        elif file.format in ("csv", "tsv"):
            yield from read_delimited(file, text_column, quietly)
        elif file.format == "parquet":
            yield from _parquet_rows(file, text_column)
        else:
            # Imported late: it is slow to load, and the starter run does without.
            from datasets import Dataset

            load = Dataset.load_from_disk if file.format == "saved" else Dataset.from_file
            yield from dataset_rows(load(str(file.path)), text_column, str(file))


def dataset_rows(dataset: Any, text_column: str | None, name: str) -> Iterator[Row]:
    columns = choose_columns(dataset.column_names, text_column, name)
    return _table_rows(dataset.with_format("arrow", columns=columns).iter(ROWS_AT_ONCE), columns, name)


def _parquet_rows(file: DataFile, text_column: str | None) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile

    with file.open() as raw:
        table = ParquetFile(raw, buffer_size=2**20, pre_buffer=False)
        columns = choose_columns(table.schema_arrow.names, text_column, str(file))
        batches = table.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False)
        yield from _table_rows(batches, columns, str(file))


def _table_rows(batches: Iterable[Any], columns: list[str], name: str) -> Iterator[Row]:
    records = (record for batch in batches for record in batch.to_pylist())
    for number, record in enumerate(records, 1):
        yield to_row(record, columns, f"{name}, row {number}")
