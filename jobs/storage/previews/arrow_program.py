"""Prints the start of the Parquet, Arrow or Zstandard file that is its standard input. See columnar.py."""

import json
import mmap
import os
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow
import pyarrow.parquet

MAX_CHARACTERS = 2 << 20

Table = tuple[list[str], Iterator[pyarrow.RecordBatch], int | None]


def main(format: str, memory_limit: int, *numbers: int) -> None:
    _, allowed = resource.getrlimit(resource.RLIMIT_DATA)
    if allowed == resource.RLIM_INFINITY or allowed > memory_limit:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.lseek(0, 0, os.SEEK_SET)
    try:
        if format == "zstd":
            sys.stdout.buffer.write(pyarrow.CompressedInputStream(sys.stdin.buffer, "zstd").read(*numbers))
        else:
            print(json.dumps(_first_rows(format, *numbers)))
    except MemoryError:
        sys.exit(f"its first rows need more than {memory_limit >> 20} MiB of memory")
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))


def _first_rows(format: str, most_rows: int, most_columns: int, longest: int) -> dict[str, Any]:
    columns, batches, total_rows = _parquet(most_columns) if format == "parquet" else _arrow()
    rows: list[list[str]] = []
    room = MAX_CHARACTERS
    for scalars in islice(_rows(batches, most_rows, most_columns), most_rows):
        if room < 0:
            return {"columns": columns, "rows": rows, "total_rows": total_rows, "is_cut": True}
        rows.append([_cell(scalar, longest) for scalar in scalars])
        room -= sum(map(len, rows[-1]))
    return {"columns": columns, "rows": rows, "total_rows": total_rows, "is_cut": False}


def _parquet(most_columns: int) -> Table:
    # With a buffer, pages are read as they are needed. Without one, a whole row group is.
    file = pyarrow.parquet.ParquetFile(sys.stdin.buffer, buffer_size=1 << 16, pre_buffer=False)
    names = file.schema_arrow.names
    chosen = names[:most_columns] if len(names) > most_columns else None
    return names, file.iter_batches(16, columns=chosen, use_threads=False), file.metadata.num_rows


def _arrow() -> Table:
    """Mapped, so that only the pages under the first rows are read, however large a batch is."""
    mapped = mmap.mmap(0, 0, prot=mmap.PROT_READ)
    data, options = pyarrow.py_buffer(mapped), pyarrow.ipc.IpcReadOptions(use_threads=False)
    if mapped[:6] != b"ARROW1":
        stream = pyarrow.ipc.open_stream(data, options=options)
        return stream.schema.names, iter(stream), None
    file = pyarrow.ipc.open_file(data, options=options)
    return file.schema.names, map(file.get_batch, range(file.num_record_batches)), None


def _rows(batches: Iterator[pyarrow.RecordBatch], most_rows: int, most_columns: int) -> Iterator[Any]:
    for batch in batches:
        yield from zip(*batch.slice(0, most_rows).columns[:most_columns], strict=True)


def _cell(scalar: pyarrow.Scalar, longest: int) -> str:
    text = ""
    for piece in _written(scalar, nested=False):
        text += piece
        if len(text) > longest:
            break
    return text[:longest]


def _written(scalar: pyarrow.Scalar, nested: bool = True) -> Iterator[str]:
    if not scalar.is_valid:
        yield "null"
    elif isinstance(scalar, pyarrow.UuidScalar):
        yield str(scalar.as_py())
    elif isinstance(scalar, pyarrow.DictionaryScalar | pyarrow.ExtensionScalar | pyarrow.UnionScalar):
        yield from _written(scalar.value, nested)
    elif isinstance(scalar, pyarrow.StructScalar):
        yield "{"
        for index, field in enumerate(scalar.type):
            yield f"{', ' if index else ''}{json.dumps(field.name, ensure_ascii=False)}: "
            yield from _written(scalar[index])
        yield "}"
    elif isinstance(scalar, pyarrow.ListScalar):
        yield "["
        for index, item in enumerate(scalar.values):
            yield ", " if index else ""
            yield from _written(item)
        yield "]"
    elif isinstance(scalar, pyarrow.BinaryScalar):
        yield _text_or_size(scalar, nested)
    else:
        yield _plain(scalar)


def _text_or_size(scalar: pyarrow.BinaryScalar, nested: bool) -> str:
    """Some writers store text as bytes; other bytes are images, sound and the like."""
    data = scalar.as_buffer().to_pybytes()
    is_text = isinstance(scalar, pyarrow.StringScalar)
    with suppress(UnicodeDecodeError):
        text = data.decode(errors="replace" if is_text else "strict")
        if is_text or "\0" not in text:
            return json.dumps(text, ensure_ascii=False) if nested else text
    return f"<{len(data):,} bytes>"


def _plain(scalar: pyarrow.Scalar) -> str:
    """Arrow's own spelling keeps nanoseconds, and writes a 32-bit 0.1 as 0.1."""
    if pyarrow.types.is_duration(scalar.type):
        return f"{scalar.value} {scalar.type.unit}"
    try:
        return str(scalar.cast(pyarrow.string()))
    except pyarrow.ArrowException:
        return str(scalar)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
