from celery import Celery

app = Celery("runyard", include=["jobs.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()  # `current_app` is otherwise per thread
