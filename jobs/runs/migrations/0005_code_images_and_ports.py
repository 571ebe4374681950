import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0004_leases_of_earlier_jobs'),
    ]

    operations = [
        migrations.AddField(
            model_name='job',
            name='links',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='job',
            name='companion_of',
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='companions', to='runs.job'),
        ),
        migrations.AddField(
            model_name='job',
            name='phase',
            field=models.CharField(blank=True, max_length=20),
        ),
        migrations.AddField(
            model_name='replica',
            name='answering',
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name='event',
            name='reason',
            field=models.CharField(blank=True, choices=[('exit', 'Exit'), ('user', 'User'), ('admin', 'Admin'), ('setup', 'Setup'), ('time_limit', 'Time Limit'), ('out_of_memory', 'Out Of Memory'), ('idle', 'Idle'), ('lost', 'Lost')], max_length=20),
        ),
        migrations.AlterField(
            model_name='job',
            name='reason',
            field=models.CharField(blank=True, choices=[('exit', 'Exit'), ('user', 'User'), ('admin', 'Admin'), ('setup', 'Setup'), ('time_limit', 'Time Limit'), ('out_of_memory', 'Out Of Memory'), ('idle', 'Idle'), ('lost', 'Lost')], max_length=20),
        ),
    ]
