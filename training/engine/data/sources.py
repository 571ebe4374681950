"""Turns `train_data` and `eval_data` into the splits to read."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from training.catalog.locations import BUILT_IN_TEXT
from training.engine.console import UserError, brief, say
from training.engine.data.files import DataFile, find_files
from training.engine.data.records import Row
from training.engine.data.rows import dataset_rows, file_rows
from training.engine.pretrained import could_be_hub_name
from training.formats.names import FORMATS, format_of

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "eval", "evaluation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Split:
    description: str
    read: Callable[[bool], Iterable[Row]]

    def rows(self, quietly: bool = False) -> Iterator[Row]:
        """From the start each time, without the blank ones."""
        for row in self.read(quietly):
            if row.strip() if isinstance(row, str) else len(row.ids):
                yield row


@dataclass(frozen=True)
class Source:
    parameter: str
    name: str
    splits: dict[str, Split]

    def training(self, wanted: str | None) -> Split:
        if wanted is None and len(self.splits) == 1:
            return next(iter(self.splits.values()))
        return self._named(wanted or "train", "train_split")

    def evaluation(self, wanted: str | None) -> Split | None:
        if wanted:
            return self._named(wanted, "eval_split")
        by_meaning = {SPLIT_WORDS.get(name.lower()): split for name, split in self.splits.items()}
        return by_meaning.get("validation") or by_meaning.get("test")

    def evaluation_or_only(self, wanted: str | None) -> Split:
        if wanted is None and len(self.splits) == 1:
            return next(iter(self.splits.values()))
        return self.evaluation(wanted) or self._named("validation", "eval_split")

    def _named(self, wanted: str, parameter: str) -> Split:
        if wanted in self.splits:
            return self.splits[wanted]
        for name, split in self.splits.items():
            if _meaning(name) == _meaning(wanted):
                return split
        raise UserError(
            f"{self.parameter}: {self.name} has no split {wanted!r}. "
            f"Set {parameter} to one of: {', '.join(self.splits)}."
        )


def open_source(parameter: str, name: str, config: str | None, text_column: str | None) -> Source:
    if name == BUILT_IN_TEXT:
        splits = {"train": Split("Python's own documentation", _python_docs)}
    elif is_on_the_hub(parameter, name):
        splits = _hub_splits(parameter, name, config, text_column)
    else:
        splits = _local_splits(parameter, Path(name).expanduser(), text_column)
    return Source(parameter, name, splits)


def _meaning(split: str) -> str:
    return SPLIT_WORDS.get(split.lower(), split.lower())


def _python_docs(quietly: bool) -> list[Row]:
    from pydoc_data.topics import topics

    # Many topics repeat whole sections of others, which would put the held-out text in the training data.
    paragraphs = dict.fromkeys(part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return [line for paragraph in paragraphs for line in paragraph.split("\n")]


def hub_dataset(parameter: str, name: str, config: str | None) -> Any:
    """Its splits by name."""
    import datasets

    datasets.disable_progress_bars()
    say(f"Fetching {name} from the hub.")
    try:
        return datasets.load_dataset(name, config)
    # The hub client and each file format raise their own kinds.
    except Exception as error:
        hint = " Set dataset_config." if "Config name is missing" in str(error) else ""
        raise UserError(
            f"{parameter}: {name} is not a file or folder, and loading it from the hub failed.{hint} "
            f"{brief(error)}"
        ) from None


def is_on_the_hub(parameter: str, name: str) -> bool:
    """False for a path that exists, and an error for what can be neither."""
    if (path := Path(name).expanduser()).exists():
        return False
    if could_be_hub_name(name) and not format_of(path):
        return True
    advice = " A job sees only its mounts: add the data as a dataset and mount that."
    in_a_job = "RUNYARD_JOB_ID" in os.environ
    raise UserError(f"{parameter}: there is no file or folder {name}.{advice if in_a_job else ''}")


def _hub_splits(parameter: str, name: str, config: str | None, text_column: str | None) -> dict[str, Split]:
    def read(split: str, quietly: bool) -> Iterator[Row]:
        return dataset_rows(loaded[split], text_column, f"{name} ({split})")

    loaded = hub_dataset(parameter, name, config)
    return {str(split): Split(f"{name}, split {split}", partial(read, split)) for split in loaded}


def _local_splits(parameter: str, path: Path, text_column: str | None) -> dict[str, Split]:
    def read(files: list[DataFile], quietly: bool) -> Iterator[Row]:
        for file in files:
            yield from file_rows(file, text_column, quietly)

    found = find_files(path)
    if unknown := [file for file in found if not file.format]:
        say(f"Left out of {path}, being of no known format: {_listing(unknown)}")
    files = [file for file in found if file.format]
    if not files:
        raise UserError(f"{parameter}: {path} holds no data files ({', '.join(FORMATS)}).")
    if files[0].path == path and not files[0].member:
        return {_split_of(files[0]) or "train": Split(str(path), partial(read, files))}
    return {
        name: Split(f"{_listing(group)} in {path}", partial(read, group))
        for name, group in group_by_split(files, path).items()
    }


def group_by_split(files: list[DataFile], path: Path | str) -> dict[str, list[DataFile]]:
    groups: dict[str, list[DataFile]] = {}
    for file in files:
        groups.setdefault(_split_of(file) or "", []).append(file)
    if unnamed := groups.pop("", []):
        # Beside train.txt, all.txt or vocab.txt is no training data. Among many files, a name with
        # "train" in it is chance.
        if "train" in groups and len(unnamed) <= len(files) / 2:
            say(f"Left out of {path}, being named for no split: {_listing(unnamed)}")
        else:
            groups["train"] = [file for file in files if _split_of(file) in (None, "train")]
    return groups


def _split_of(file: DataFile) -> str | None:
    if file.format == "saved" and (file.path.parent / "dataset_dict.json").exists():
        return file.path.name
    # Folders come first: train/test_cases.txt is training data.
    for part in file.name.parts:
        words = re.findall("[a-z]+", part.lower())
        if len(splits := {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}) == 1:
            return splits.pop()
    return None


def _listing(files: list[DataFile]) -> str:
    names = ", ".join(str(file.name) for file in files[:5])
    return names if len(files) <= 5 else f"{names} and {len(files) - 5:,} more"
