from django.db import migrations
from django.db.models import OuterRef, Subquery


def note_starts(apps, schema_editor):
    """Until now a job had one replica, which started when it did."""
    started = apps.get_model("runs", "Attempt").objects.filter(pk=OuterRef("attempt")).values("job__started_at")
    apps.get_model("runs", "Replica").objects.filter(started_at=None).update(started_at=Subquery(started))


class Migration(migrations.Migration):
    dependencies = [("runs", "0008_shared_cluster")]

    operations = [migrations.RunPython(note_starts, migrations.RunPython.noop)]
