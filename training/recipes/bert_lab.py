"""Copies the scripts of `examples/bert` to where a job can edit and keep them, and prints that folder."""

import os
import shutil
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent
# In a wheel; in a checkout; and where a checkout lends them to a container.
_SOURCES = (_HERE / "bert_examples", *(folder / "examples/bert" for folder in list(_HERE.parents)[1:3]))


def main() -> int:
    mounted = [path for name, path in sorted(os.environ.items()) if name.startswith("RUNYARD_WORKSPACE_")]
    if not (home := next((path for path in mounted if os.access(path, os.W_OK)), None)):
        home = os.environ.get("RUNYARD_RESULTS", ".")
        print(
            "No workspace is mounted to write in, so the scripts go to this job's results.", file=sys.stderr
        )
    source, target = next(filter(Path.is_dir, _SOURCES)), Path(home).absolute() / "bert"
    for file in source.rglob("*"):
        copy = target / file.relative_to(source)
        if file.is_file() and "__pycache__" not in file.parts and not copy.exists():  # edits stay
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            copy.chmod(0o755 if file.suffix == ".sh" else 0o644)
    print(target)
    return 0


if __name__ == "__main__":
    sys.exit(main())
