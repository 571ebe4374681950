from django.urls import path, re_path
from drf_spectacular.views import SpectacularAPIView

from webapp.api import (
    accounts,
    audit,
    compute,
    console,
    datasets,
    errors,
    jobs,
    output,
    registry,
    results,
    secrets,
    teams,
    templates,
    transfers,
    uploads,
    usage,
    users,
    workspaces,
)
from webapp.dav import views as dav

app_name = "api"
urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    *accounts.urlpatterns,
    *teams.urlpatterns,
    *audit.urlpatterns,
    path("jobs/", jobs.JobList.as_view(), name="jobs"),
    path("jobs/<int:job_id>/", jobs.JobDetail.as_view(), name="job"),
    path("jobs/<int:job_id>/kill/", jobs.JobKill.as_view(), name="kill"),
    path("jobs/<int:job_id>/logs/", output.Logs.as_view(), name="logs"),
    path("jobs/<int:job_id>/metrics/", output.Metrics.as_view(), name="metrics"),
    path("jobs/<int:job_id>/telemetry/", output.Telemetry.as_view(), name="telemetry"),
    path("jobs/<int:job_id>/checkpoints/", jobs.CheckpointList.as_view(), name="checkpoints"),
    *results.urlpatterns,
    *templates.urlpatterns,
    *compute.urlpatterns,
    *console.urlpatterns,
    *usage.urlpatterns,
    *users.urlpatterns,
    *secrets.urlpatterns,
    *datasets.urlpatterns,
    *uploads.urlpatterns,
    *workspaces.urlpatterns,
    *registry.urlpatterns,
    *transfers.urlpatterns,
    *dav.urlpatterns,
    re_path("", errors.no_such_route, name="no-such-route"),
]
