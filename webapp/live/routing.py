from django.urls import path, re_path

from webapp.live.consumers import JobConsumer, JobListConsumer, NoSuchSocket

urlpatterns = [
    path("ws/jobs/", JobListConsumer.as_asgi()),
    path("ws/jobs/<int:job_id>/", JobConsumer.as_asgi()),
    re_path("", NoSuchSocket.as_asgi()),
]
