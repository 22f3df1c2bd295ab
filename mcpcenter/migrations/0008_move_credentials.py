import django.utils.timezone
from django.db import migrations, models

import mcpcenter.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0007_readings_of_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="Exposure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("sealed", models.BinaryField(blank=True)),
                (
                    "changed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="last changed"
                    ),
                ),
                ("server_name", models.CharField(max_length=24)),
                ("place", models.TextField()),
                ("secret_name", models.CharField(blank=True, max_length=120)),
                ("was_handed_out", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("rotated", "Rotated"), ("dismissed", "Dismissed")],
                        default="open",
                        max_length=16,
                    ),
                ),
            ],
            options={
                "verbose_name": "exposed credential",
                "ordering": ["server_name", "pk"],
            },
        ),
        migrations.AddField(
            model_name="server",
            name="treat_as",
            field=mcpcenter.models.base.PairsField(blank=True, default=dict, verbose_name="secrets and settings"),
        ),
        migrations.RunSQL(
            "INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('move_credentials')",
            "DELETE FROM mcpcenter_pendingupgrade WHERE name = 'move_credentials'",
        ),
    ]
