from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0002_pending_upgrades"),
    ]

    operations = [
        migrations.AddField(
            model_name="block",
            name="first_place",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="first_place",
            field=models.BigIntegerField(db_index=True, default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="last_place",
            field=models.BigIntegerField(default=0),
        ),
        migrations.RunSQL("INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('order_calls_by_start')"),
    ]
