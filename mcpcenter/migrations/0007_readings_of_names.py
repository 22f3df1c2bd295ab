from django.db import migrations, models

import mcpcenter.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0006_tickets_without_arguments"),
    ]

    operations = [
        migrations.AddField(
            model_name="approver",
            name="readings",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="grant",
            name="readings",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="token",
            name="readings",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AlterField(
            model_name="grant",
            name="prompts",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="prompts",
            ),
        ),
        migrations.AlterField(
            model_name="grant",
            name="resources",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="resources",
            ),
        ),
        migrations.AlterField(
            model_name="grant",
            name="tools",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="tools",
            ),
        ),
        migrations.AlterField(
            model_name="role",
            name="pinned",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="pinned tools",
            ),
        ),
        migrations.AlterField(
            model_name="rule",
            name="tools",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="tools",
            ),
        ),
        migrations.AlterField(
            model_name="token",
            name="pinned",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="pinned tools",
            ),
        ),
        migrations.AlterField(
            model_name="token",
            name="tools",
            field=mcpcenter.models.base.TextsField(
                blank=True,
                default=list,
                help_text="The server's own names, or those that hosts see; * stands for any text.",
                verbose_name="only these tools",
            ),
        ),
    ]
