"""Folders as dictionaries of paths and bytes."""

import io
import tarfile

ODD_NAMES = [
    "a b.txt",
    "é/naïve 数据.txt",
    "<img src=x onerror=alert(1)>.html",
    "100%25 #1?.txt",
    "q\"'&\\.txt",
    " edge ",
]


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read_tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tarred(files):
    """A gzipped tar. A key may be a TarInfo."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
