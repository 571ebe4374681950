from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from jobs import home
from runyard.errors import RunyardError
from webapp.backups import restoring
from webapp.server import commands


class Command(commands.ServerCommand):
    help = "Make a new home from a backup. Name it with --home."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("folder", type=Path, help="what `backup` made")

    def handle(self, *args: Any, folder: Path, **options: Any) -> str:
        try:
            manifest, interrupted = restoring.restore(folder.expanduser().resolve())
        except OSError as error:
            raise RunyardError(f"The restore failed: {error}.") from None
        root, made = home.current().root, datetime.fromtimestamp(manifest.time, UTC)
        lines = [f"Restored {root} as it was on {made:%Y-%m-%d at %H:%M} UTC."]
        if interrupted:
            ids = ", ".join(map(str, sorted(interrupted)))
            lines.append(f"Jobs that were running then: {ids}. They run again if they may, or fail as lost.")
        return "\n".join([*lines, f"Start it with: runyard-server up --home {root}"])
