from django.db import migrations


def lease_what_jobs_mount(apps, schema_editor):
    """Leases keep a mount from being deleted, and are the record of which jobs used it."""
    Lease = apps.get_model("storage", "Lease")
    names = {
        (key, pk): f"{prefix}:{folder.hex}"
        for key, model, prefix in [
            ("datasets", "DatasetVersion", "version"),
            ("workspaces", "Workspace", "workspace"),
        ]
        for pk, folder in apps.get_model("storage", model).objects.values_list("pk", "key")
    }
    jobs = apps.get_model("runs", "Job").objects.values_list("pk", "state", "resolved")
    leases = [
        Lease(name=names[key, pinned["id"]], job_id=pk, released=state in ("succeeded", "failed", "killed"))
        for pk, state, resolved in jobs.iterator()
        for key in ("datasets", "workspaces")
        for pinned in resolved[key]
        if (key, pinned["id"]) in names
    ]
    Lease.objects.bulk_create(leases, ignore_conflicts=True)  # a job may mount one thing twice


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_personal_templates"),
        ("storage", "0002_teams_and_storage"),
    ]

    operations = [migrations.RunPython(lease_what_jobs_mount, migrations.RunPython.noop)]
