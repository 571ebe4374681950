from django.apps import AppConfig


class PipelinesConfig(AppConfig):
    name = "jobs.pipelines"

    def ready(self) -> None:
        from jobs import hints
        from jobs.pipelines.actions import refuse_deletion
        from jobs.pipelines.advancing import nudge

        hints.reconciling.connect(nudge)
        hints.deleting_results.connect(refuse_deletion)
