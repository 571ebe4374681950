"""Reads a task's rows from GLUE's TSV files or from the hub. No row is ever left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

from training.catalog.glue import HIGHEST_SIMILARITY, TASKS, GlueTask, task_key
from training.engine.console import UserError, say
from training.engine.data.files import DataFile
from training.engine.data.lines import read_lines
from training.engine.data.rows import reading
from training.engine.data.sources import hub_dataset, is_on_the_hub
from training.formats.delimiters import DELIMITERS, LINES_SEARCHED_FOR_HEADER

# Its files have no header.
_COLA_COLUMNS = ["source", "label", "mark", "sentence"]
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    label: float
    """The number of its class, or a similarity."""


def read_splits(parameter: str, location: str, key: str, wanted: tuple[str, ...]) -> dict[str, list[Row]]:
    """`wanted` are the names of GLUE's files. One file is taken for the first of them."""
    task = TASKS[key]
    if is_on_the_hub(parameter, location):
        loaded = hub_dataset(parameter, location, key)
        return {name: _hub_rows(loaded, name, task, f"{parameter}: {location}") for name in wanted}
    if (path := Path(location).expanduser()).is_file():
        return {wanted[0]: read_tsv(path, task)}
    folder = _task_folder(parameter, path, key)
    files = {name: folder / f"{name}.tsv" for name in wanted}
    if missing := [file for file in files.values() if not file.is_file()]:
        raise UserError(f"{parameter}: there is no file {missing[0]}.")
    return {name: read_tsv(file, task) for name, file in files.items()}


def _task_folder(parameter: str, path: Path, key: str) -> Path:
    """The download unpacks into a folder of its own, which a push may have kept."""
    for depth in ("*", "*/*"):
        if found := [
            each for each in sorted(path.glob(depth)) if each.is_dir() and task_key(each.name) == key
        ]:
            return found[0]
    if any(path.glob("*.tsv")) and (task_key(path.name) == key or task_key(path.name) not in TASKS):
        return path
    held = ", ".join(sorted(each.name for each in path.iterdir())[:12]) or "nothing"
    raise UserError(f"{parameter}: there is no folder {path / TASKS[key].title}. {path} holds {held}.")


def read_tsv(path: Path, task: GlueTask) -> list[Row]:
    with reading(path):
        rows = list(_tsv_rows(path, task))
    if not rows:
        raise UserError(f"{path} has no rows.")
    return rows


def _tsv_rows(path: Path, task: GlueTask) -> Iterator[Row]:
    """Quotes do not group: many sentences open one that they never close."""
    numbered = enumerate(read_lines(DataFile(path, PurePath(path.name), "tsv")), 1)
    lines = ((number, line.rstrip("\n").split("\t")) for number, line in numbered if line.strip())
    if not (opening := list(islice(lines, LINES_SEARCHED_FOR_HEADER))):
        return
    wanted = [name.casefold() for name in (*task.texts, task.label)]
    found = next((at for at, (_, cells) in enumerate(opening) if set(wanted) <= set(_names(cells))), None)
    if found is None and task.title != "CoLA":
        raise _no_header(path, opening, wanted, task)
    number, first = opening[found or 0]
    if found:
        say(f"{path}: the header is on line {number}; what stands above it is left out.")
    header, rows = (_COLA_COLUMNS, opening) if found is None else (_names(first), opening[found + 1 :])
    quotes_all = all(cell[:1] == cell[-1:] == '"' for cell in first if cell)
    *texts, label = (header.index(name) for name in wanted)
    for number, cells in chain(rows, lines):
        origin = f"{path}, line {number}"
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            raise UserError(f"{origin}: has {len(cells)} columns, not {len(header)}, with tabs between them.")
        yield Row(
            tuple(_unquoted(cells[column], quotes_all) for column in texts),
            _label(cells[label], task, origin),
        )


def _names(cells: list[str]) -> list[str]:
    names = [cell.strip().strip('"').casefold() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _no_header(
    path: Path, opening: list[tuple[int, list[str]]], wanted: list[str], task: GlueTask
) -> UserError:
    for number, cells in opening:
        for delimiter in DELIMITERS:
            if set(wanted) <= set(_names(cells[0].split(delimiter))):
                return UserError(
                    f"{path}, line {number}: has {delimiter!r} between its columns, not tabs. Save it as TSV."
                )
    number, cells = opening[0]
    missing = next(name for name in wanted if name not in _names(cells))
    return UserError(
        f"{path}, line {number}: has no column {missing!r}, as the tab-separated header of "
        f"{task.title} should. GLUE's test files have no labels."
    )


def _unquoted(cell: str, quotes_all: bool) -> str:
    """Only a spreadsheet or a CSV writer doubles the quotes inside a quoted cell, or quotes every cell."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match and (quotes_all or '""' in match[1]) else cell


def _label(cell: str, task: GlueTask, origin: str) -> float:
    text = cell.strip().strip('"').casefold()
    if (name := re.sub(r"(?<=[0-9])[.,]0+$", "", text)) in task.classes:  # pandas writes 1.0
        return task.classes.index(name)
    if task.classes:
        raise UserError(f"{origin}: the label {cell[:40]!r} is none of {', '.join(task.classes)}.")
    if not re.fullmatch(r"[0-9]+([.,][0-9]*)?", text) or float(text.replace(",", ".")) > HIGHEST_SIMILARITY:
        raise UserError(f"{origin}: the score {cell[:40]!r} is not a number from 0 to 5.")
    return float(text.replace(",", "."))


def _hub_rows(loaded: Any, name: str, task: GlueTask, blamed: str) -> list[Row]:
    split, columns = name.replace("dev", "validation"), [*task.hub_texts, "label"]
    if split not in loaded or not set(columns) <= set(loaded[split].column_names) or not len(loaded[split]):
        raise UserError(f"{blamed} has no split {split} with the columns {', '.join(columns)}.")
    table, rows = loaded[split].select_columns(columns).to_dict(), []
    for number, (*texts, label) in enumerate(zip(*(table[column] for column in columns), strict=True), 1):
        origin = f"{blamed} ({split}), row {number}"
        if not all(isinstance(text, str) for text in texts):
            raise UserError(f"{origin}: has no text.")
        cell = task.classes[label] if label in range(len(task.classes)) else str(label)
        rows.append(Row(tuple(texts), _label(cell, task, origin)))
    return rows
