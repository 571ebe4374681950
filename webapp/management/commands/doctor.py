import json
import sys
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from webapp.doctor import report
from webapp.server import commands


class Command(commands.ServerCommand):
    help = "Check this machine and the settings, and say how to mend each fault. Exits with 1 on a failure."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON")

    def handle(self, *args: Any, as_json: bool, **options: Any) -> None:
        rows = []
        for subject in report.CHECKS:
            for result in report.results_of(subject):
                rows.append({"subject": subject, **asdict(result)})
                if not as_json:
                    self.stdout.write(f"{result.level:<9}{subject:<12}{result.text}")
                    if result.remedy:
                        self.stdout.write(f"{'':<21}{result.remedy}")
        if as_json:
            self.stdout.write(json.dumps(rows, indent=2))
        if any(row["level"] == "failure" for row in rows):
            sys.exit(1)
