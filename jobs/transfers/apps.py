from django.apps import AppConfig


class TransfersConfig(AppConfig):
    name = "jobs.transfers"

    def ready(self) -> None:
        from jobs import hints
        from jobs.transfers.actions import check_spec, export_ended_job
        from jobs.transfers.results import refuse_deletion

        hints.deleting_results.connect(refuse_deletion)
        hints.submitting.connect(check_spec)
        hints.killed_between_attempts.connect(export_ended_job)
