import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('compute', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='CatalogueImage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=255, unique=True)),
                ('tags', models.JSONField(default=list)),
                ('description', models.CharField(blank=True, max_length=500)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.AddField(
            model_name='cluster',
            name='allows_open_ports',
            field=models.BooleanField(default=False, help_text='Let jobs that cannot get a network of their own expose ports all the same.'),
        ),
        migrations.AddField(
            model_name='instancetype',
            name='hourly_price',
            field=models.DecimalField(blank=True, decimal_places=4, max_digits=12, null=True, validators=[django.core.validators.MinValueValidator(0)]),
        ),
        migrations.AddField(
            model_name='node',
            name='containers',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='node',
            name='networking',
            field=models.JSONField(default=dict),
        ),
    ]
