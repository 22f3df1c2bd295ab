from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Key",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "purpose",
                    models.CharField(choices=[("chain", "Chain"), ("encryption", "Encryption")], max_length=16),
                ),
                ("wrapped", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Trail",
            fields=[
                ("version", models.BigIntegerField(primary_key=True, serialize=False)),
                ("parts", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False, verbose_name="number")),
                ("body", models.TextField()),
                ("hash", models.TextField()),
                ("at", models.DateTimeField(verbose_name="time")),
                ("kind", models.TextField(verbose_name="kind")),
                ("actor", models.TextField(null=True, verbose_name="member")),
                ("actor_id", models.BigIntegerField(null=True)),
                ("token_id", models.BigIntegerField(null=True)),
                ("subject", models.TextField(null=True)),
                ("host", models.TextField(null=True, verbose_name="host")),
                ("session", models.TextField(null=True, verbose_name="session")),
                ("trace_id", models.TextField(null=True, verbose_name="trace id")),
                ("server", models.TextField(null=True, verbose_name="server")),
                ("tool", models.TextField(null=True, verbose_name="tool")),
                ("grade", models.TextField(null=True, verbose_name="grade")),
                ("ticket", models.TextField(null=True, verbose_name="ticket")),
                ("outcome", models.TextField(null=True, verbose_name="outcome")),
                ("duration_ms", models.FloatField(null=True, verbose_name="duration (ms)")),
                ("result_size", models.BigIntegerField(null=True, verbose_name="result size")),
                ("lease", models.TextField(null=True)),
                ("closes", models.BigIntegerField(null=True)),
            ],
            options={
                "verbose_name": "event",
                "verbose_name_plural": "events",
                "indexes": [
                    models.Index(
                        condition=models.Q(("actor_id__isnull", False)),
                        fields=["actor_id", "seq"],
                        name="event_actor_id",
                    ),
                    models.Index(
                        condition=models.Q(("server__isnull", False)), fields=["server", "seq"], name="event_server"
                    ),
                    models.Index(
                        condition=models.Q(("subject__isnull", False)), fields=["subject", "seq"], name="event_subject"
                    ),
                    models.Index(condition=models.Q(("ticket__isnull", False)), fields=["ticket"], name="event_ticket"),
                    models.Index(condition=models.Q(("subject__isnull", False)), fields=["seq"], name="event_changes"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("closes__isnull", False)), fields=("closes",), name="closed_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Head",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField(default=0)),
                ("hash", models.TextField(default="")),
                ("policy_version", models.BigIntegerField(default=0)),
                ("ticket_version", models.BigIntegerField(default=0)),
            ],
            options={
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_head")],
            },
        ),
    ]
