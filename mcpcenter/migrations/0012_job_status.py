from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0011_kinds_from_registries"),
    ]

    operations = [
        migrations.CreateModel(
            name="JobStatus",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("started_at", models.DateTimeField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                ("failures", models.BigIntegerField(default=0)),
            ],
        ),
        # These rows held the time at which each job last started.
        migrations.RunSQL(
            "DELETE FROM mcpcenter_progress WHERE name IN "
            "('check_servers', 'expire', 'notify', 'take_in', 'watch', 'run_checks', 'maintain')",
            migrations.RunSQL.noop,
        ),
    ]
