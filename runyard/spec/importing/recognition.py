"""Undo what editors and web pages did to a pasted text, and tell which platform it is from."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from runyard.errors import SpecError
from runyard.spec import documents
from runyard.spec.importing import mosaic, ngc_json, scripts, shell
from runyard.spec.importing.draft import Draft, Imported, listed, quoted
from runyard.spec.model import RUN_KEYS, JobSpec

MAX_CHARACTERS = 50_000  # YAML is slow to parse
ACCEPTED = (
    "Give an `ngc batch run`, `ngc base-command job run`, `flexai training run` or `perian job create` "
    "command with its flags, NGC's job JSON, or MosaicML's run YAML."
)
_PRETRAINING = "This is a pretraining file. Take it to the Pretrain page, or to `runyard pretrain -f FILE`."
_PRETRAINING_CALL = (
    "Run this program yourself, with `from runyard import create_pretraining_run` as its import."
)

_SPACES = dict.fromkeys(map(ord, "\xa0\u2002\u2003\u2007\u2009\u202f\u3000"), " ")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\xad"), "")
_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*\n?", re.MULTILINE)
_LOOKS_LIKE_A_FILE = re.compile(
    r'\A\s*[\[{]|^"?(?:name|run_name|image|command|model|compute)"?[ \t]*:|"dockerImageName"', re.MULTILINE
)
_CURLED_VALUE = re.compile(r"(?:[:-] |[\[{]\s{0,40})[“„‘]")


class PretrainingFile(SpecError):
    """It makes a job only by way of the Pretrain page."""

    def __init__(self, text: str) -> None:
        super().__init__({"text": _PRETRAINING})
        self.text = text


def translate(pasted: str | bytes) -> Imported:
    """Raises SpecError, under `text`, if there is no job in it."""
    draft = Draft()
    try:
        text = _tidied(documents.decode(pasted) if isinstance(pasted, bytes) else pasted)
        return _from_any(text, draft)
    except PretrainingFile:
        raise
    except SpecError as error:
        plain = ("text", "spec")
        messages = [
            (message if key in plain else f"{key}: {message}").encode(errors="replace").decode()
            for key, found in error.errors.items()
            for message in found
        ]
        raise SpecError({"text": messages[:20]}) from None


def _tidied(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise SpecError({"text": f"At most {MAX_CHARACTERS:,} characters are read. Give only the job."})
    if re.search("[\0\ud800-\udfff]", text):
        raise SpecError({"text": f"This is not text. {ACCEPTED}"})
    text = re.sub("\r+\n?", "\n", text).translate(_SPACES | _INVISIBLE)
    return re.sub(r"(?<=\\)[ \t]+$", "", text, flags=re.MULTILINE)


def _from_any(text: str, draft: Draft) -> Imported:
    fault = None
    for file in islice(_files(text), 10):
        is_alone = file.split() == _FENCE.sub("", text).split()
        try:
            file, data = _loaded(file)
        except SpecError as error:
            fault = fault or error
            continue
        if imported := _from_file(data, file, draft, is_alone=is_alone):
            return imported
    if not scripts.from_text(text, draft):
        if "create_pretraining_run" in text:
            raise SpecError({"text": _PRETRAINING_CALL})
        raise SpecError({"text": [*(fault.errors["spec"] if fault else ["No job was found."]), ACCEPTED]})
    return draft.finish()


def _files(text: str) -> Iterator[str]:
    """Each part that may be JSON or YAML: the whole, or what Markdown fences hold."""
    parts = _FENCE.split(text)[1::2]
    for part in [*parts, text] if _FENCE.match(text.lstrip()) else [text, *parts]:
        # Terminals show the command that printed it.
        part = textwrap.dedent(re.sub(r"\A\s*\$ .*", "", part))
        if _LOOKS_LIKE_A_FILE.search(part):
            yield part


def _loaded(file: str) -> tuple[str, Any]:
    if _CURLED_VALUE.search(file):
        with suppress(SpecError):
            return shell.straightened(file), documents.load(shell.straightened(file))
    return file, documents.load(file)


def _from_file(data: Any, file: str, draft: Draft, *, is_alone: bool) -> Imported | None:
    if isinstance(data, list) and data and ngc_json.is_job(data[0]):
        if data[1:]:
            draft.warn(f"Only the first of the {len(data)} jobs was read.")
        data = data[0]
    if not isinstance(data, dict):
        return None
    if "model" in data and data.keys() & {"train_data", "train_data_path", "save_folder"}:
        raise PretrainingFile(file)
    if ngc_json.is_job(data):
        ngc_json.from_data(data, draft)
    elif mosaic.is_run(data):
        mosaic.from_data(data, file, draft)
    elif data.keys() & {*RUN_KEYS, "image"} and "name" in data:
        spec = JobSpec.from_dict(data)
        return Imported(spec.to_dict(), [], spec)
    else:
        return None
    if blanks := shell.PLACEHOLDER.findall(str(draft.spec)):
        draft.warn(f"Fill in {listed(map(quoted, blanks))}.")
    if not is_alone:
        draft.warn("Only the first job's JSON or YAML was read, and none of the text around it.")
    return draft.finish()
