"""Make the parameters and labels of stored jobs searchable."""

from django.db import migrations

from jobs.runs import parameters


def index_all(apps, _):
    Job, Label, Parameter = (apps.get_model("runs", name) for name in ("Job", "Label", "Parameter"))
    for job in Job.objects.select_related("instance").iterator(chunk_size=500):
        values = parameters.of_spec(job.spec, job.resolved, job.instance.name)
        rows = [Parameter(job=job, **parameters.as_row(name, text)) for name, text in values.items()]
        Parameter.objects.bulk_create(rows, ignore_conflicts=True)
        labels = [Label(job=job, text=text) for text in job.spec.get("labels", [])]
        Label.objects.bulk_create(labels, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("runs", "0006_curves")]
    operations = [migrations.RunPython(index_all, migrations.RunPython.noop)]
