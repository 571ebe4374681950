from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs import home
from jobs.secrets.rotation import rotate
from runyard.units import count_of
from webapp.server import upgrading


class Command(BaseCommand):
    help = "Encrypt all secrets and connections with a new key. The server may keep running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--lost", action="store_true", help="Go on without the old key. Its values must be entered again."
        )

    def handle(self, *args: Any, lost: bool, **options: Any) -> str:
        current = home.current()
        if not (current.database.exists() or current.uses_postgresql.exists()):
            raise CommandError(f"No server has run from {current.root}. Name its home with --home.")
        upgrading.backlog()  # a newer release may encrypt more than this one knows of
        rotation = rotate(None, lost=lost)
        lines = [
            f"Encrypted {count_of(rotation.encrypted, 'value')} with a new key.",
            f"Back up {current.encryption_keys}.",
        ]
        if rotation.unreadable:
            lines.append(f"{count_of(rotation.unreadable, 'value')} must be entered again.")
        return "\n".join(lines)
