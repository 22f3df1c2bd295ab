from django.db import migrations, models

import mcpcenter.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0004_link_by_email"),
    ]

    operations = [
        migrations.AddField(
            model_name="ticket",
            name="finished_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="ticket",
            name="outcome",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="ticket",
            name="run",
            field=models.CharField(blank=True, db_index=True, max_length=16),
        ),
        migrations.AddField(
            model_name="ticket",
            name="started",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="ticket",
            name="started_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="tool",
            name="secret_arguments",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="Such as text, options.pin, or fields[*].value.",
                verbose_name="arguments that are never recorded",
            ),
        ),
    ]
