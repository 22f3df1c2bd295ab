import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0008_move_credentials"),
    ]

    operations = [
        migrations.CreateModel(
            name="TokenMaker",
            fields=[
                (
                    "token",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="maker",
                        serialize=False,
                        to="mcpcenter.token",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="signinlink",
            name="made_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="made_with",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mcpcenter.token"
            ),
        ),
        migrations.AlterConstraint(
            model_name="identity",
            name="one_subject_per_member",
            constraint=models.UniqueConstraint(
                fields=("provider", "member"),
                name="one_subject_per_member",
                violation_error_message='This user is linked to another account at that provider. Sign in with that one, or ask an administrator to press "Unlink from sign-in providers" on the user\'s page and make a sign-in link.',
            ),
        ),
        migrations.AddField(
            model_name="tokenmaker",
            name="person",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.RunSQL("INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('note_makers')"),
    ]
