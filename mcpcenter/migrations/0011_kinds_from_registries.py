"""Functions list the kinds of rule and of channel, so that adding one needs no migration. No table changes."""

from django.db import migrations, models

import mcpcenter.models.channels
import mcpcenter.models.rules


class Migration(migrations.Migration):
    dependencies = [("mcpcenter", "0010_note_logged_secrets")]

    operations = [
        migrations.AlterField(
            model_name="channel",
            name="kind",
            field=models.CharField(
                choices=mcpcenter.models.channels.list_channel_kind_choices, max_length=16, verbose_name="kind"
            ),
        ),
        migrations.AlterField(
            model_name="rule",
            name="kind",
            field=models.CharField(
                choices=mcpcenter.models.rules.list_rule_kind_choices, max_length=16, verbose_name="must be"
            ),
        ),
    ]
