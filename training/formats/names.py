"""Tells a data file's format by its name."""

from pathlib import PurePath

FORMATS = {
    **dict.fromkeys([".txt", ".text", ".raw", ".tokens", ".md", ".rst"], "text"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".arrow": "arrow",
}
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zstd")


def format_of(name: PurePath) -> str | None:
    if name.suffix.lower() in COMPRESSED:
        name = name.with_suffix("")
    return FORMATS.get(name.suffix.lower())
