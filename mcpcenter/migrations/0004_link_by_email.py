from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0003_call_places"),
    ]

    operations = [
        migrations.AddField(
            model_name="identity",
            name="proof",
            field=models.CharField(
                choices=[("confirmed", "Confirmed"), ("email", "Email"), ("new_user", "New User")],
                default="email",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="provider",
            name="link_by_email",
            field=models.BooleanField(
                default=False,
                help_text="An account there becomes the user who has its verified address, unless that is an administrator. Turn it on only if people cannot choose their own address at the provider.",
                verbose_name="link by e-mail",
            ),
        ),
        migrations.RunSQL("INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('classify_identities')"),
        migrations.RunSQL("INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('separate_reused_names')"),
    ]
