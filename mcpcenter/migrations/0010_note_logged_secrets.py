from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0009_makers_of_links_and_tokens"),
    ]

    operations = [
        migrations.AddField(
            model_name="exposure",
            name="member_id",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="exposure",
            name="member_name",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.RunSQL(
            "INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('note_logged_secrets')",
            "DELETE FROM mcpcenter_pendingupgrade WHERE name = 'note_logged_secrets'",
        ),
    ]
