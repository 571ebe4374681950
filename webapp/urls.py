from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from webapp import team_choice
from webapp.api.nodes import Prometheus
from webapp.views import (
    accounts,
    audit,
    cluster,
    compare,
    console,
    dashboard,
    health,
    job_form,
    job_list,
    jobs,
    pipelines,
    ports,
    pretraining,
    profiles,
    secrets,
    single_sign_on,
    sweeps,
    teams,
    templates,
    transfers,
    versions,
    workspaces,
)

admin.site.site_header = admin.site.site_title = "Runyard admin"

urlpatterns = [
    path("", dashboard.dashboard, name="dashboard"),
    path("healthz", health.health, name="health"),
    path("metrics", Prometheus.as_view(), name="prometheus"),
    *accounts.urlpatterns,
    *single_sign_on.urlpatterns,
    *teams.urlpatterns,
    *audit.urlpatterns,
    path("switch-team/", team_choice.switch, name="switch-team"),
    path("jobs/", job_list.job_list, name="jobs"),
    path("jobs/compare/", compare.compare, name="compare"),
    path("sweeps/<int:sweep_id>/", sweeps.sweep_page, name="sweep"),
    path("jobs/new/", job_form.create, name="job-create"),
    path("pretrain/", pretraining.create, name="pretrain"),
    path("pretrain/preview/", pretraining.preview, name="pretrain-preview"),
    path("jobs/new/preview/", job_form.preview, name="job-preview"),
    path("jobs/<int:job_id>/", jobs.job_page, name="job"),
    path("jobs/<int:job_id>/kill/", jobs.kill, name="job-kill"),
    path("jobs/<int:job_id>/tensorboard/", jobs.open_tensorboard, name="job-tensorboard"),
    path("jobs/<int:job_id>/summary/", jobs.summary, name="job-summary"),
    path("jobs/<int:job_id>/files/", jobs.files, name="job-files"),
    path("jobs/<int:job_id>/profile/", profiles.profile, name="job-profile"),
    path("jobs/<int:job_id>/ports/<int:port>/", ports.open_port, name="job-port"),
    path("jobs/<int:job_id>/<slug:tab>/", jobs.job_page, name="job-tab"),
    path("cluster/", cluster.cluster, name="cluster"),
    path("templates/", templates.template_list, name="templates"),
    path("templates/<int:template_id>/", job_form.edit_template, name="template-edit"),
    path("templates/<int:template_id>/delete/", templates.delete, name="template-delete"),
    *pipelines.urlpatterns,
    *console.urlpatterns,
    *secrets.urlpatterns,
    *versions.urlpatterns,
    *workspaces.urlpatterns,
    *transfers.urlpatterns,
    path("api/v1/", include("webapp.api.urls")),
    path("admin/login/", RedirectView.as_view(pattern_name="sign-in", query_string=True)),
    # Django's own page would check the current password without a limit on guesses.
    path("admin/password_change/", RedirectView.as_view(pattern_name="account")),
    path("admin/", admin.site.urls),
]
