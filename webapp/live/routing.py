from django.urls import path, re_path

from webapp.live.consumers import JobConsumer, JobListConsumer, NoSuchSocket
from webapp.live.exec import exec_socket

urlpatterns = [
    path("ws/jobs/", JobListConsumer.as_asgi()),
    path("ws/jobs/<int:job_id>/", JobConsumer.as_asgi()),
    path("ws/jobs/<int:job_id>/exec/", exec_socket),  # type: ignore[arg-type]
    re_path("", NoSuchSocket.as_asgi()),
]
