from pathlib import Path

from django.apps import AppConfig


class WebappConfig(AppConfig):
    name = "webapp"
    # The package has no __init__.py, so that a user's own `webapp` wins inside a job.
    path = str(Path(__file__).parent)

    def ready(self) -> None:
        import webapp.celery  # noqa: F401
        from webapp import converters

        converters.register()
