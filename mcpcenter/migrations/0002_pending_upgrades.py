from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mcpcenter", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="PendingUpgrade",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
            ],
        ),
        migrations.RunSQL("INSERT INTO mcpcenter_pendingupgrade (name) VALUES ('check_homes_owners')"),
    ]
