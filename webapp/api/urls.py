from django.urls import path, re_path
from drf_spectacular.views import SpectacularAPIView

from webapp.api import (
    accounts,
    audit,
    compute,
    console,
    errors,
    jobs,
    output,
    results,
    secrets,
    storage,
    teams,
    templates,
    usage,
    users,
)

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
    path("jobs/<int:job_id>/results/", results.ResultList.as_view(), name="results"),
    path("jobs/<int:job_id>/results.zip", results.ResultArchive.as_view(), name="result-archive"),
    path("jobs/<int:job_id>/results/<file:path>", results.ResultFile.as_view(), name="result-file"),
    *templates.urlpatterns,
    path("datasets/", storage.DatasetList.as_view(), name="datasets"),
    path("uploads/", storage.UploadList.as_view(), name="uploads"),
    path("uploads/<uuid:upload_id>/files/<file:path>", storage.UploadFile.as_view(), name="upload-file"),
    path("uploads/<uuid:upload_id>/finish/", storage.UploadFinish.as_view(), name="upload-finish"),
    path("workspaces/", storage.WorkspaceList.as_view(), name="workspaces"),
    path(
        "workspaces/<int:workspace_id>/files/<file:path>",
        storage.WorkspaceFile.as_view(),
        name="workspace-file",
    ),
    *compute.urlpatterns,
    *console.urlpatterns,
    *usage.urlpatterns,
    *users.urlpatterns,
    *secrets.urlpatterns,
    re_path("", errors.no_such_route, name="no-such-route"),
]
