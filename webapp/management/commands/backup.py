from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from runyard.errors import RunyardError
from runyard.units import count_of, format_bytes
from webapp.backups import saving
from webapp.backups.folder import BackupFolder
from webapp.server import commands


class Command(commands.ServerCommand):
    help = "Copy the database, keys and files into a new folder. The server and its jobs may keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("folder", type=Path, help="a new or empty folder outside the home")

    def handle(self, *args: Any, folder: Path, **options: Any) -> str:
        folder = folder.expanduser().resolve()
        try:
            gaps = saving.save(folder)
        except OSError as error:
            raise RunyardError(f"No backup was made: {error}.") from None
        if gaps:
            summary = f"The backup in {folder} can be restored, but has {count_of(len(gaps), 'gap')}:"
            raise RunyardError("\n  ".join([summary, *gaps]))
        size = sum(part.stat().st_size for part in BackupFolder(folder).parts())
        return f"Backed up {format_bytes(size)} to {folder}. It holds the keys to all secrets; keep it safe."
