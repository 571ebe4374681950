"""Reads questions in SQuAD 1.1's nested form, or in the hub's flat one. No question is ever left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from training.engine.console import UserError
from training.engine.data.files import DataFile, find_files
from training.engine.data.json_rows import json_records
from training.engine.data.rows import reading
from training.engine.data.sources import group_by_split, hub_dataset, is_on_the_hub


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    context: str
    answers: tuple[str, ...] = ()
    start: int = -1
    """The first answer's place in the context, in characters."""
    origin: str = ""


class QuestionSource:
    def __init__(self, parameter: str, location: str) -> None:
        self.description = f"{parameter}: {location}"
        self._splits: dict[str, Any]
        if is_on_the_hub(parameter, location):
            self._splits = dict(hub_dataset(parameter, location, None))
            return
        path = Path(location).expanduser()
        files = [file for file in find_files(path) if file.format in ("json", "parquet")]
        if not files:
            raise UserError(f"{self.description} holds no .json, .jsonl or .parquet file.")
        self._splits = group_by_split(files, path)

    @property
    def is_divided(self) -> bool:
        return len(self._splits) > 1

    def read(self, *names: str) -> list[Question]:
        """The first of these splits that there is, or the only one."""
        chosen = next((name for name in names if name in self._splits), None)
        if chosen is None and self.is_divided:
            raise UserError(f"{self.description} holds {', '.join(self._splits)}. Give the file of one.")
        split = self._splits[chosen or next(iter(self._splits))]
        records = _file_records(split) if isinstance(split, list) else _numbered(self.description, split)
        if not (questions := [each for origin, record in records for each in _questions(record, origin)]):
            raise UserError(f"{self.description} has no questions.")
        return questions


def _numbered(name: str, rows: Any) -> Iterator[tuple[str, Any]]:
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _file_records(files: list[DataFile]) -> Iterator[tuple[str, Any]]:
    from pyarrow.parquet import read_table

    for file in files:
        with reading(file):
            if file.format == "json":
                yield from json_records(file, "data", quietly=False)
                continue
            with file.open() as raw:
                yield from _numbered(str(file), read_table(raw).to_pylist())


def _questions(record: Any, origin: str) -> Iterator[Question]:
    if not isinstance(record, dict) or "paragraphs" not in record:
        yield _question(record, _field(record, "context", str, origin), origin)
        return
    for number, paragraph in enumerate(_field(record, "paragraphs", list, origin), 1):
        place = f"{origin}, paragraph {number}"
        context = _field(paragraph, "context", str, place)
        for index, entry in enumerate(_field(paragraph, "qas", list, place), 1):
            yield _question(entry, context, f"{place}, question {index}")


def _question(entry: Any, context: str, origin: str) -> Question:
    text, answers = _field(entry, "question", str, origin), entry.get("answers")
    if isinstance(answers, dict):
        columns = [_field(answers, name, list, origin) for name in ("text", "answer_start")]
        answers = [{"text": answer, "answer_start": start} for answer, start in zip(*columns, strict=False)]
    if not answers or not isinstance(answers, list):
        raise UserError(f"{origin}: has no answer. Unanswerable questions, as in SQuAD 2.0, are not taken.")
    texts = tuple(_field(answer, "text", str, origin) for answer in answers)
    start = _field(answers[0], "answer_start", int, origin)
    return Question(str(entry.get("id", origin)), text, context, texts, start, origin)


def _field(record: Any, name: str, kind: type, origin: str) -> Any:
    value = record.get(name) if isinstance(record, dict) else None
    if not isinstance(value, kind) or (isinstance(value, str) and not value.strip()):
        wanted = {str: "text", list: "a list", int: "a whole number"}[kind]
        raise UserError(f"{origin}: should have {wanted} under {name!r}, as in SQuAD 1.1.")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise UserError(f"{origin}: {name!r} has half of a UTF-16 surrogate pair.")
    return value
