import uuid

import django.contrib.auth.validators
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import mcpcenter.models.base
import mcpcenter.models.servers
import mcpcenter.models.tickets
import mcpcenter.models.tokens
import mcpcenter.models.users


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("audit", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Server",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "slug",
                    models.CharField(
                        help_text="It begins every tool's name, so hosts need it in a-z. It cannot be changed; the title is free.",
                        max_length=24,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z][a-z0-9_-]*\\Z",
                                "Start with a letter, and use only a-z, digits, hyphens and underscores.",
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("title", models.CharField(blank=True, max_length=120, verbose_name="title")),
                ("description", models.TextField(blank=True, max_length=2000, verbose_name="description")),
                (
                    "docs",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="docs link",
                    ),
                ),
                (
                    "transport",
                    models.CharField(
                        blank=True,
                        choices=[("http", "Streamable HTTP"), ("sse", "SSE (legacy)"), ("stdio", "stdio (a command)")],
                        max_length=8,
                        verbose_name="transport",
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        blank=True,
                        max_length=2000,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="URL",
                    ),
                ),
                ("headers", mcpcenter.models.base.PairsField(blank=True, default=dict, verbose_name="headers")),
                ("command", mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="command")),
                ("env", mcpcenter.models.base.PairsField(blank=True, default=dict, verbose_name="environment")),
                (
                    "local",
                    models.BooleanField(
                        default=False,
                        help_text="It runs on each member's own machine; the center never starts it.",
                        verbose_name="local",
                    ),
                ),
                (
                    "auth",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("", "Shared: what its settings hold"),
                            ("client_credentials", "Shared: OAuth client credentials"),
                            ("personal", "Each member's own: a value that they enter"),
                            ("oauth", "Each member's own: an account that they connect by OAuth"),
                        ],
                        default="",
                        max_length=24,
                        verbose_name="credential",
                    ),
                ),
                (
                    "oauth_client_id",
                    models.CharField(
                        blank=True,
                        help_text="Leave empty if the server lets clients register.",
                        max_length=500,
                        verbose_name="client id",
                    ),
                ),
                ("oauth_client_secret", models.CharField(blank=True, max_length=500, verbose_name="client secret")),
                (
                    "oauth_token_url",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="token URL",
                    ),
                ),
                (
                    "oauth_authorize_url",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="authorization URL",
                    ),
                ),
                ("oauth_scope", models.CharField(blank=True, max_length=500, verbose_name="scope")),
                (
                    "enabled",
                    models.BooleanField(
                        default=True, help_text="Nobody can call a stopped server.", verbose_name="enabled"
                    ),
                ),
                (
                    "timeout",
                    models.PositiveIntegerField(
                        default=300,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                        verbose_name="timeout (s)",
                    ),
                ),
                (
                    "concurrency",
                    models.PositiveIntegerField(
                        default=512,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                        verbose_name="calls at once",
                    ),
                ),
                (
                    "retries",
                    models.PositiveSmallIntegerField(
                        default=0,
                        help_text="Only for tools graded low.",
                        validators=[django.core.validators.MaxValueValidator(3)],
                        verbose_name="retries",
                    ),
                ),
                (
                    "shared",
                    models.BooleanField(
                        default=False,
                        help_text="All members use one session, and see whatever state it keeps.",
                        verbose_name="shared",
                    ),
                ),
                (
                    "max_sessions",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="By default 32 processes, or 1,024 sessions at a URL.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="most sessions",
                    ),
                ),
                (
                    "sampling",
                    models.BooleanField(
                        default=False,
                        help_text="It may have the host's model answer prompts of its own.",
                        verbose_name="sampling",
                    ),
                ),
                (
                    "send_identity",
                    models.BooleanField(
                        default=False,
                        help_text="It gets the member's name and the approval's id as headers.",
                        verbose_name="send identity",
                    ),
                ),
                (
                    "ca_file",
                    models.CharField(
                        blank=True,
                        help_text="A private CA's PEM file on the center's machine.",
                        max_length=500,
                        verbose_name="CA file",
                    ),
                ),
                (
                    "proxy",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="HTTP proxy",
                    ),
                ),
                (
                    "sandbox",
                    models.BooleanField(
                        default=True,
                        help_text="Without it, the process can read the center's keys and secrets.",
                        verbose_name="sandbox",
                    ),
                ),
                (
                    "folders",
                    mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="writable folders"),
                ),
                (
                    "read_folders",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Its program, and paths in its command, are readable anyway.",
                        verbose_name="read-only folders",
                    ),
                ),
                (
                    "memory_mib",
                    models.PositiveIntegerField(
                        default=2048,
                        validators=[
                            django.core.validators.MinValueValidator(32),
                            django.core.validators.MaxValueValidator(1048576),
                        ],
                        verbose_name="memory limit (MiB)",
                    ),
                ),
                (
                    "max_result_chars",
                    models.PositiveIntegerField(
                        default=20000,
                        help_text="A longer result comes in pages of this many characters. 0 turns paging off.",
                        validators=[mcpcenter.models.servers.validate_page_size],
                        verbose_name="page size",
                    ),
                ),
                (
                    "max_images",
                    models.PositiveSmallIntegerField(blank=True, null=True, verbose_name="most images in a result"),
                ),
                (
                    "max_image_kib",
                    models.PositiveIntegerField(blank=True, null=True, verbose_name="largest image (KiB)"),
                ),
                (
                    "mask",
                    mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="personal data to mask"),
                ),
                (
                    "mask_patterns",
                    mcpcenter.models.base.TextsField(
                        blank=True, default=list, help_text="RE2 expressions.", verbose_name="own patterns to mask"
                    ),
                ),
                (
                    "keep_results_minutes",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Encrypted, for its owner and auditors to read.",
                        validators=[django.core.validators.MaxValueValidator(1440)],
                        verbose_name="keep full results (minutes)",
                    ),
                ),
                ("p95_limit_ms", models.PositiveIntegerField(default=2000, verbose_name="alert when p95 is over (ms)")),
                ("first_grades", models.JSONField(blank=True, default=dict, editable=False)),
                ("first_discovered_at", models.DateTimeField(blank=True, editable=False, null=True)),
            ],
            options={
                "verbose_name": "server",
                "verbose_name_plural": "servers",
                "ordering": ["slug"],
            },
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                ("last", models.BigIntegerField(primary_key=True, serialize=False)),
                ("first", models.BigIntegerField()),
                ("earliest", models.FloatField()),
                ("latest", models.FloatField()),
                ("hash", models.TextField()),
                ("bits", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.-]*\\Z", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("feishu", "Feishu"),
                            ("dingtalk", "DingTalk"),
                            ("wecom", "WeCom"),
                            ("slack", "Slack"),
                            ("teams", "Teams"),
                            ("email", "e-mail"),
                            ("webhook", "signed webhook"),
                        ],
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        help_text="The group robot's webhook, or mailtos://user:password@host. It is moved to the secret store.",
                        max_length=2000,
                        verbose_name="address",
                    ),
                ),
                (
                    "key",
                    models.CharField(
                        blank=True,
                        help_text="For a signed webhook, or a DingTalk robot.",
                        max_length=500,
                        verbose_name="signing key",
                    ),
                ),
                ("proxy", models.CharField(blank=True, max_length=500, verbose_name="outbound proxy")),
                (
                    "roles",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="It hears of requests that these approve. Leave empty for all.",
                        verbose_name="only for roles",
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        choices=[("en", "English"), ("zh-hans", "简体中文")],
                        default="en",
                        max_length=8,
                        verbose_name="language",
                    ),
                ),
                ("alerts", models.BooleanField(default=True, verbose_name="alerts")),
                (
                    "checkpoints",
                    models.BooleanField(
                        default=False,
                        help_text="Kept by the receiver, they show a log whose end was cut off.",
                        verbose_name="checkpoints",
                    ),
                ),
            ],
            options={
                "verbose_name": "channel",
                "verbose_name_plural": "channels",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Definition",
            fields=[
                ("fingerprint", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="GradeTerms",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "grade",
                    models.CharField(
                        choices=[("low", "low"), ("medium", "medium"), ("high", "high"), ("critical", "critical")],
                        max_length=8,
                        unique=True,
                        verbose_name="grade",
                    ),
                ),
                (
                    "approvals",
                    models.PositiveSmallIntegerField(
                        validators=[django.core.validators.MaxValueValidator(5)], verbose_name="approvals"
                    ),
                ),
                (
                    "minutes_to_decide",
                    models.PositiveIntegerField(
                        default=240,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10080),
                        ],
                        verbose_name="minutes to decide",
                    ),
                ),
                (
                    "minutes_to_run",
                    models.PositiveIntegerField(
                        default=60,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10080),
                        ],
                        verbose_name="minutes to run",
                    ),
                ),
                (
                    "requester_confirms",
                    models.BooleanField(
                        default=False,
                        help_text="For a team of one: the requester counts as an approver, but only in a signed-in browser.",
                        verbose_name="requester confirms",
                    ),
                ),
            ],
            options={
                "verbose_name": "approval terms",
                "verbose_name_plural": "approval terms",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="KeptResult",
            fields=[
                ("started", models.BigIntegerField(primary_key=True, serialize=False)),
                ("sealed", models.BinaryField()),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("expires_at", models.DateTimeField()),
                ("floor", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[("host", "host token"), ("api", "API token"), ("client", "client token")],
                        default="host",
                        help_text="A host token calls tools. An API token has your console powers, and cannot call tools.",
                        max_length=8,
                        verbose_name="kind",
                    ),
                ),
                (
                    "host",
                    models.CharField(
                        blank=True, choices=mcpcenter.models.tokens.host_choices, max_length=32, verbose_name="host"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        blank=True, help_text="Such as the machine that it is for.", max_length=80, verbose_name="name"
                    ),
                ),
                ("hash", models.CharField(editable=False, max_length=64, unique=True)),
                ("hint", models.CharField(editable=False, max_length=12, verbose_name="begins with")),
                ("roles", mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="only these roles")),
                (
                    "servers",
                    mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="only these servers"),
                ),
                (
                    "tools",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Names as hosts see them; * stands for any text.",
                        verbose_name="only these tools",
                    ),
                ),
                (
                    "search",
                    models.BooleanField(
                        default=False,
                        help_text="Hosts list only the pinned tools, and find the others with center_find.",
                        verbose_name="search mode",
                    ),
                ),
                (
                    "pinned",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Names as hosts see them; * stands for any text.",
                        verbose_name="pinned tools",
                    ),
                ),
                (
                    "wait_seconds",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="How long its host waits before it gets a ticket. Raise it only for a host that is patient.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                        verbose_name="wait (s)",
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name="made"),
                ),
                (
                    "expires_at",
                    models.DateTimeField(default=mcpcenter.models.tokens.default_expiry, verbose_name="expires"),
                ),
                ("revoked_at", models.DateTimeField(blank=True, editable=False, null=True, verbose_name="revoked")),
                ("last_used_at", models.DateTimeField(blank=True, editable=False, null=True, verbose_name="last used")),
            ],
            options={
                "verbose_name": "token",
                "verbose_name_plural": "tokens",
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                ("name", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("seq", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "name",
                    models.SlugField(
                        help_text="It stands in the redirect URI, and cannot be changed.",
                        max_length=40,
                        unique=True,
                        verbose_name="name",
                    ),
                ),
                (
                    "title",
                    models.CharField(
                        blank=True, help_text="On its sign-in button.", max_length=60, verbose_name="title"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("oidc", "OpenID Connect"), ("feishu", "Feishu"), ("dingtalk", "DingTalk")],
                        default="oidc",
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        blank=True,
                        max_length=500,
                        validators=[mcpcenter.models.servers.validate_web_url],
                        verbose_name="issuer URL",
                    ),
                ),
                ("client_id", models.CharField(max_length=191, verbose_name="client id")),
                (
                    "client_secret",
                    models.CharField(
                        help_text="It is moved to the secret store.", max_length=500, verbose_name="client secret"
                    ),
                ),
                ("scope", models.CharField(default="openid profile email", max_length=500, verbose_name="scope")),
                (
                    "groups_claim",
                    models.CharField(
                        default="groups",
                        help_text="Such as realm_access.roles.",
                        max_length=200,
                        verbose_name="claim that lists groups",
                    ),
                ),
                (
                    "groups",
                    mcpcenter.models.base.PairsField(
                        blank=True,
                        default=dict,
                        help_text="Such as engineering: developer, ops",
                        verbose_name="roles of each group",
                    ),
                ),
                (
                    "groups_invite",
                    models.BooleanField(
                        default=False,
                        help_text="Anyone in one of them becomes a user at their first sign-in.",
                        verbose_name="these groups are invited",
                    ),
                ),
            ],
            options={
                "verbose_name": "sign-in provider",
                "verbose_name_plural": "sign-in providers",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "name",
                    models.CharField(
                        help_text="It stands in the address of the role's config, and cannot be changed.",
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.-]*\\Z", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=500, verbose_name="description")),
                (
                    "search",
                    models.BooleanField(
                        default=False,
                        help_text="Hosts list only the pinned tools, and find the others with center_find.",
                        verbose_name="search mode",
                    ),
                ),
                (
                    "pinned",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Names as hosts see them; * stands for any text.",
                        verbose_name="pinned tools",
                    ),
                ),
            ],
            options={
                "verbose_name": "role",
                "verbose_name_plural": "roles",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("sealed", models.BinaryField(blank=True)),
                (
                    "changed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="last changed"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="A server refers to it as ${secret:NAME}.",
                        max_length=120,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[\\w.-]+\\Z", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("stored", "stored here, encrypted"),
                            ("env", "an environment variable"),
                            ("file", "a file"),
                        ],
                        default="stored",
                        max_length=8,
                        verbose_name="source",
                    ),
                ),
                (
                    "location",
                    models.CharField(
                        blank=True,
                        help_text="On every machine that runs the center.",
                        max_length=500,
                        verbose_name="variable or path",
                    ),
                ),
            ],
            options={
                "verbose_name": "secret",
                "verbose_name_plural": "secrets",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Skill",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "name",
                    models.CharField(
                        help_text="Hosts see it as skill_NAME. It cannot be changed.",
                        max_length=34,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-z][a-z0-9_]*\\Z",
                                "Start with a letter, and use only a-z, digits and underscores.",
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("description", models.TextField(max_length=2000, verbose_name="description")),
                ("inputs", models.JSONField(blank=True, default=dict, verbose_name="inputs")),
                ("steps", models.JSONField(default=list, verbose_name="steps")),
                ("output", models.CharField(blank=True, max_length=1000, verbose_name="output")),
                ("changed_tools", mcpcenter.models.base.TextsField(blank=True, default=list)),
            ],
            options={
                "verbose_name": "skill",
                "verbose_name_plural": "skills",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("counter", models.CharField(max_length=80, primary_key=True, serialize=False)),
                ("amount", models.BigIntegerField()),
                ("until", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="Verification",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("events", models.BigIntegerField()),
                ("fault", models.TextField(blank=True)),
                ("is_scheduled", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[],
            options={
                "verbose_name": "call",
                "verbose_name_plural": "calls",
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("audit.event",),
        ),
        migrations.CreateModel(
            name="Change",
            fields=[],
            options={
                "verbose_name": "change",
                "verbose_name_plural": "changes",
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("audit.event",),
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="user name",
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=150, verbose_name="full name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="e-mail")),
                ("password", models.CharField(default="!", editable=False, max_length=128, verbose_name="password")),
                (
                    "kind",
                    models.CharField(
                        choices=[("person", "person"), ("service", "service account")],
                        default="person",
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                (
                    "is_admin",
                    models.BooleanField(
                        default=False, help_text="May change everything.", verbose_name="administrator"
                    ),
                ),
                (
                    "is_auditor",
                    models.BooleanField(
                        default=False, help_text="Sees everything, and changes nothing.", verbose_name="auditor"
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Deactivating ends all of the user's tokens and sessions.",
                        verbose_name="active",
                    ),
                ),
                ("stopped", models.BooleanField(default=False, verbose_name="stopped")),
                (
                    "relays",
                    models.BooleanField(
                        default=False,
                        help_text="This service account sees all requests, and can settle them in any approver's name.",
                        verbose_name="relays verdicts",
                    ),
                ),
                (
                    "chat_ids",
                    mcpcenter.models.base.PairsField(
                        blank=True,
                        default=dict,
                        help_text="For @-mentions: feishu (open id), dingtalk (mobile number), wecom or slack (user id).",
                        verbose_name="ids in chats",
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        blank=True,
                        choices=[("en", "English"), ("zh-hans", "简体中文")],
                        max_length=8,
                        verbose_name="language",
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        blank=True,
                        max_length=64,
                        validators=[mcpcenter.models.users.validate_zone],
                        verbose_name="time zone",
                    ),
                ),
                ("vouched_until", models.DateTimeField(blank=True, editable=False, null=True)),
                ("session_salt", models.CharField(blank=True, editable=False, max_length=16)),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        help_text="The person who answers for a service account, and can revoke its tokens.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="services",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="owner",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "ordering": ["username"],
            },
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "server",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="activity",
                        serialize=False,
                        to="mcpcenter.server",
                    ),
                ),
                ("sessions", models.PositiveIntegerField()),
                ("output", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField(
            model_name="server",
            name="owner",
            field=models.ForeignKey(
                blank=True,
                help_text="Grades the server's tools, and sees its calls.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="servers",
                to=settings.AUTH_USER_MODEL,
                verbose_name="owner",
            ),
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("sealed", models.BinaryField(blank=True)),
                (
                    "changed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="last changed"
                    ),
                ),
                ("is_refused", models.BooleanField(default=False)),
                ("renewals", models.PositiveIntegerField(default=0)),
                ("claimed_until", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "member",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="accounts",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="accounts", to="mcpcenter.server"
                    ),
                ),
            ],
            options={
                "verbose_name": "account",
            },
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("condition", models.CharField(max_length=16)),
                ("about", models.CharField(blank=True, max_length=200)),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("condition", "about"), name="one_alert")],
            },
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "id",
                    models.CharField(
                        default=mcpcenter.models.tickets.new_ticket_id,
                        max_length=16,
                        primary_key=True,
                        serialize=False,
                        verbose_name="ticket",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("call", "call"), ("tool", "tool"), ("role", "role")],
                        default="call",
                        max_length=8,
                        verbose_name="kind",
                    ),
                ),
                ("name", models.CharField(max_length=600, verbose_name="asked for")),
                (
                    "hours",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(720),
                        ],
                        verbose_name="hours",
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=1000, verbose_name="note")),
                (
                    "grade",
                    models.CharField(
                        blank=True,
                        choices=[("low", "low"), ("medium", "medium"), ("high", "high"), ("critical", "critical")],
                        max_length=8,
                        verbose_name="grade",
                    ),
                ),
                ("needed", models.PositiveSmallIntegerField(default=1, verbose_name="approvals needed")),
                ("requester_confirms", models.BooleanField(default=False)),
                ("time_to_run", models.DurationField(blank=True, null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "pending"),
                            ("approved", "approved"),
                            ("rejected", "rejected"),
                            ("expired", "expired"),
                            ("withdrawn", "withdrawn"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                        verbose_name="state",
                    ),
                ),
                (
                    "earlier",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("held", "waiting for approval"),
                            ("ready", "approved, not run yet"),
                            ("running", "running"),
                            ("done", "ran"),
                            ("unknown", "outcome unknown"),
                            ("refused", "refused"),
                            ("withdrawn", "withdrawn"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "told",
                    models.PositiveSmallIntegerField(
                        choices=[(0, "Nothing"), (1, "Request"), (2, "Reminder"), (3, "Verdict")],
                        db_index=True,
                        default=0,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name="asked"),
                ),
                ("decide_by", models.DateTimeField(verbose_name="decide by")),
                (
                    "requester",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="requester",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="approvals",
                        to="mcpcenter.role",
                    ),
                ),
            ],
            options={
                "verbose_name": "approval",
                "verbose_name_plural": "approvals",
            },
        ),
        migrations.CreateModel(
            name="Check",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w.-]*\\Z", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                        verbose_name="name",
                    ),
                ),
                ("inputs", mcpcenter.models.base.PairsField(blank=True, default=dict, verbose_name="example inputs")),
                (
                    "expect",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="JMESPath that must be true, such as steps.verify.structuredContent.state == 'paid'",
                        verbose_name="expectations",
                    ),
                ),
                (
                    "every_minutes",
                    models.PositiveIntegerField(
                        default=60,
                        help_text="With 0, only on demand and when a definition changes.",
                        verbose_name="every (minutes)",
                    ),
                ),
                (
                    "load",
                    models.BooleanField(
                        default=False, help_text="Runs several rounds at once.", verbose_name="load check"
                    ),
                ),
                (
                    "rounds",
                    models.PositiveSmallIntegerField(
                        default=10,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="rounds",
                    ),
                ),
                (
                    "completion",
                    models.PositiveSmallIntegerField(
                        default=95,
                        validators=[django.core.validators.MaxValueValidator(100)],
                        verbose_name="least completion (%)",
                    ),
                ),
                ("mean_seconds", models.PositiveSmallIntegerField(default=120, verbose_name="longest mean (s)")),
                ("p95_seconds", models.PositiveSmallIntegerField(default=180, verbose_name="longest p95 (s)")),
                (
                    "account",
                    models.ForeignKey(
                        blank=True,
                        help_text="It then runs unattended, with low tools only. Without one, it runs as whoever presses Run.",
                        limit_choices_to={"kind": "service"},
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="service account",
                    ),
                ),
                (
                    "skill",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checks",
                        to="mcpcenter.skill",
                        verbose_name="skill",
                    ),
                ),
            ],
            options={
                "verbose_name": "check",
                "verbose_name_plural": "checks",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="CheckResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(default=0)),
                ("fault", models.CharField(blank=True, max_length=24)),
                ("step", models.CharField(blank=True, max_length=64)),
                ("detail", models.TextField(blank=True)),
                ("figures", models.JSONField(default=dict)),
                ("trace_id", models.CharField(blank=True, max_length=32)),
                ("definitions", models.CharField(max_length=64)),
                ("is_unattended", models.BooleanField(default=True)),
                (
                    "of",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="mcpcenter.check",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mcpcenter.server"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Controls",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("stopped", models.BooleanField(default=False, verbose_name="stopped")),
                ("is_restored", models.BooleanField(default=False, editable=False)),
                (
                    "max_pending",
                    models.PositiveIntegerField(
                        default=20,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="pending requests for each member",
                    ),
                ),
            ],
            options={
                "verbose_name": "center",
                "verbose_name_plural": "center",
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_center")],
            },
        ),
        migrations.CreateModel(
            name="Credential",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("sealed", models.BinaryField(blank=True)),
                (
                    "changed_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, editable=False, verbose_name="last changed"
                    ),
                ),
                ("name", models.CharField(max_length=120)),
                ("is_refused", models.BooleanField(default=False)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="credentials",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "credential",
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                (
                    "occasion",
                    models.CharField(
                        choices=[
                            ("request", "new request"),
                            ("reminder", "reminder"),
                            ("verdict", "verdict"),
                            ("alert", "alert"),
                            ("checkpoint", "checkpoint"),
                            ("test", "test"),
                        ],
                        max_length=16,
                        verbose_name="occasion",
                    ),
                ),
                ("data", models.JSONField(default=dict)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "waiting"),
                            ("sent", "sent"),
                            ("failed", "failed"),
                            ("dropped", "no longer needed"),
                        ],
                        default="waiting",
                        max_length=8,
                        verbose_name="state",
                    ),
                ),
                ("attempts", models.PositiveSmallIntegerField(default=0, verbose_name="attempts")),
                ("problem", models.TextField(blank=True, verbose_name="problem")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="time")),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now, null=True)),
                (
                    "approval",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="mcpcenter.approval",
                        verbose_name="approval",
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="mcpcenter.channel",
                        verbose_name="channel",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Health",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("cause", models.CharField(blank=True, max_length=32)),
                ("step", models.CharField(blank=True, max_length=32)),
                ("detail", models.TextField(blank=True)),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="checks", to="mcpcenter.server"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="OAuthLink",
            fields=[
                (
                    "token",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="oauth",
                        serialize=False,
                        to="mcpcenter.token",
                    ),
                ),
                ("family", models.UUIDField(unique=True)),
                ("path", models.CharField(max_length=200)),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="member",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="tokens",
                to=settings.AUTH_USER_MODEL,
                verbose_name="member",
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="made",
                to="mcpcenter.token",
            ),
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                ("subject", models.CharField(max_length=255)),
                ("groups", mcpcenter.models.base.TextsField(blank=True, default=list)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "provider",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="identities", to="mcpcenter.provider"
                    ),
                ),
            ],
            options={
                "verbose_name": "identity",
            },
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reviewer_name", models.CharField(max_length=150)),
                ("via", models.CharField(blank=True, max_length=150)),
                ("approves", models.BooleanField()),
                ("reason", models.CharField(blank=True, max_length=1000, verbose_name="reason")),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "approval",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="reviews", to="mcpcenter.approval"
                    ),
                ),
                (
                    "reviewer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "source",
                    models.CharField(
                        choices=[("manual", "manual"), ("provider", "sign-in provider")],
                        default="manual",
                        editable=False,
                        max_length=16,
                        verbose_name="source",
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="member",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to="mcpcenter.role",
                        verbose_name="role",
                    ),
                ),
            ],
            options={
                "verbose_name": "member",
                "verbose_name_plural": "members",
            },
        ),
        migrations.CreateModel(
            name="Limit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "tools",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Leave empty for all. Those that are named count together.",
                        verbose_name="tools",
                    ),
                ),
                (
                    "each",
                    models.CharField(
                        choices=[("token", "each token"), ("member", "each member"), ("all", "all together")],
                        default="member",
                        max_length=8,
                        verbose_name="counted for",
                    ),
                ),
                (
                    "calls",
                    models.PositiveIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="calls",
                    ),
                ),
                (
                    "per",
                    models.CharField(
                        choices=[("second", "second"), ("minute", "minute"), ("hour", "hour"), ("day", "day")],
                        default="minute",
                        max_length=8,
                        verbose_name="per",
                    ),
                ),
                (
                    "result_tokens",
                    models.PositiveBigIntegerField(
                        blank=True,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="or result tokens a day",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty for all.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="limits",
                        to="mcpcenter.server",
                        verbose_name="server",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty for everyone.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="limits",
                        to="mcpcenter.role",
                        verbose_name="only for role",
                    ),
                ),
            ],
            options={
                "verbose_name": "limit",
                "verbose_name_plural": "limits",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "up_to",
                    models.CharField(
                        blank=True,
                        choices=[("low", "low"), ("medium", "medium"), ("high", "high"), ("critical", "critical")],
                        max_length=8,
                        verbose_name="up to grade",
                    ),
                ),
                (
                    "tools",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="The server's own names; * stands for any text.",
                        verbose_name="tools",
                    ),
                ),
                (
                    "resources",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="The server's own names; * stands for any text.",
                        verbose_name="resources",
                    ),
                ),
                (
                    "prompts",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="The server's own names; * stands for any text.",
                        verbose_name="prompts",
                    ),
                ),
                ("skills", mcpcenter.models.base.TextsField(blank=True, default=list, verbose_name="skills")),
                (
                    "deny",
                    models.BooleanField(default=False, help_text="Any deny beats every allow.", verbose_name="deny"),
                ),
                (
                    "approvals",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="Leave empty for the grade's own number.",
                        null=True,
                        validators=[django.core.validators.MaxValueValidator(5)],
                        verbose_name="approvals",
                    ),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True, verbose_name="expires")),
                (
                    "member",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to=settings.AUTH_USER_MODEL,
                        verbose_name="member",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="mcpcenter.server",
                        verbose_name="server",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="mcpcenter.role",
                        verbose_name="role",
                    ),
                ),
            ],
            options={
                "verbose_name": "grant",
                "verbose_name_plural": "grants",
            },
        ),
        migrations.CreateModel(
            name="Approver",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "tools",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="Leave empty for the whole server. Roles that name a tool take it over.",
                        verbose_name="tools",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approvers",
                        to="mcpcenter.server",
                        verbose_name="server",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approves",
                        to="mcpcenter.role",
                        verbose_name="role",
                    ),
                ),
            ],
            options={
                "verbose_name": "right to approve",
                "verbose_name_plural": "approves calls to",
            },
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "tools",
                    mcpcenter.models.base.TextsField(
                        blank=True,
                        default=list,
                        help_text="The server's own names; * stands for any text.",
                        verbose_name="tools",
                    ),
                ),
                (
                    "argument",
                    models.CharField(
                        help_text="Such as path, options.branch, or files[*].path for every item.",
                        max_length=200,
                        verbose_name="argument",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("path_within", "A path within folders"),
                            ("sql_read_only", "SQL that only reads"),
                            ("url_hosts", "A URL on certain hosts"),
                            ("in", "One of these values"),
                            ("not_in", "None of these values"),
                            ("matches", "Matches an expression as a whole"),
                            ("not_matches", "Matches an expression nowhere"),
                            ("range", "A number in a range"),
                        ],
                        max_length=16,
                        verbose_name="must be",
                    ),
                ),
                ("settings", models.JSONField(blank=True, default=dict)),
                (
                    "if_present",
                    models.BooleanField(
                        default=False, help_text="Otherwise an absent value fails.", verbose_name="only if present"
                    ),
                ),
                (
                    "otherwise",
                    models.CharField(
                        choices=[("refuse", "refuse the call"), ("hold", "hold it for approval")],
                        default="refuse",
                        max_length=8,
                        verbose_name="otherwise",
                    ),
                ),
                (
                    "approvals",
                    models.PositiveSmallIntegerField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(5),
                        ],
                        verbose_name="approvals",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty for everyone.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rules",
                        to="mcpcenter.role",
                        verbose_name="only for role",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rules",
                        to="mcpcenter.server",
                        verbose_name="server",
                    ),
                ),
            ],
            options={
                "verbose_name": "rule",
                "verbose_name_plural": "rules",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=mcpcenter.models.tickets.new_ticket_id, max_length=16, primary_key=True, serialize=False
                    ),
                ),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("fingerprint", models.CharField(max_length=64)),
                ("record_text", models.TextField()),
                ("sealed", models.BinaryField()),
                ("started", models.BigIntegerField()),
                ("ticket", models.CharField(blank=True, max_length=16)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("is_done", models.BooleanField(default=False)),
                ("joinable", models.BooleanField(default=True)),
                ("due_at", models.DateTimeField(db_index=True)),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="runs", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("key", models.TextField()),
                ("actor", models.TextField(verbose_name="member")),
                ("actor_id", models.BigIntegerField(db_index=True)),
                ("token_id", models.BigIntegerField(null=True)),
                ("session", models.TextField(null=True)),
                ("host", models.TextField(verbose_name="host")),
                ("began", models.FloatField()),
                ("ended", models.FloatField()),
                ("last", models.BigIntegerField()),
                ("calls", models.BigIntegerField(verbose_name="calls")),
                ("tokens", models.BigIntegerField(verbose_name="result tokens")),
                ("scopes", models.TextField()),
            ],
            options={
                "verbose_name": "session",
                "verbose_name_plural": "sessions",
                "indexes": [models.Index(fields=["key", "id"], name="mcpcenter_s_key_e7f427_idx")],
            },
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hash", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("session", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("uris", models.TextField()),
                ("changed_at", models.DateTimeField(auto_now=True)),
                (
                    "token",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="mcpcenter.token"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("span", models.IntegerField()),
                ("start", models.BigIntegerField()),
                ("server", models.TextField()),
                ("tool", models.TextField()),
                ("figures", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["span", "server", "start"], name="mcpcenter_t_span_c2d75f_idx"),
                    models.Index(fields=["span", "tool", "start"], name="mcpcenter_t_span_71c722_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Ticket",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=mcpcenter.models.tickets.new_ticket_id, max_length=16, primary_key=True, serialize=False
                    ),
                ),
                ("address", models.CharField(max_length=64)),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("record_text", models.TextField()),
                ("sealed_arguments", models.BinaryField(null=True)),
                ("sealed_result", models.BinaryField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("held", "waiting for approval"),
                            ("ready", "approved, not run yet"),
                            ("running", "running"),
                            ("done", "ran"),
                            ("unknown", "outcome unknown"),
                            ("refused", "refused"),
                            ("withdrawn", "withdrawn"),
                        ],
                        max_length=16,
                    ),
                ),
                ("refusal", models.JSONField(default=dict)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(db_index=True, null=True)),
                ("joinable", models.BooleanField(default=True)),
                ("verdicts", models.PositiveSmallIntegerField(default=0)),
                ("unattended", models.BooleanField(default=False)),
                (
                    "definition",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="mcpcenter.definition"
                    ),
                ),
                (
                    "member",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tickets", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "token",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="tickets",
                        to="mcpcenter.token",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Page",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("sealed", models.BinaryField()),
                (
                    "ticket",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="pages", to="mcpcenter.ticket"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="ticket",
            field=models.OneToOneField(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="approval",
                to="mcpcenter.ticket",
            ),
        ),
        migrations.CreateModel(
            name="Tool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("tool", "tool"),
                            ("resource", "resource"),
                            ("template", "resource template"),
                            ("prompt", "prompt"),
                            ("instructions", "instructions"),
                        ],
                        default="tool",
                        max_length=16,
                        verbose_name="kind",
                    ),
                ),
                ("name", models.CharField(max_length=500, verbose_name="name")),
                ("exposed_name", models.CharField(max_length=600, verbose_name="name for hosts")),
                (
                    "grade",
                    models.CharField(
                        blank=True,
                        choices=[("low", "low"), ("medium", "medium"), ("high", "high"), ("critical", "critical")],
                        max_length=8,
                        verbose_name="grade",
                    ),
                ),
                ("refused", models.CharField(blank=True, max_length=64)),
                ("expected", models.CharField(blank=True, max_length=64)),
                (
                    "description",
                    models.TextField(
                        blank=True,
                        help_text="Leave empty for the server's own.",
                        max_length=10000,
                        verbose_name="description for hosts",
                    ),
                ),
                (
                    "max_result_chars",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Leave empty for the server's.",
                        null=True,
                        validators=[mcpcenter.models.servers.validate_page_size],
                        verbose_name="page size",
                    ),
                ),
                (
                    "run_when_approved",
                    models.BooleanField(
                        default=False,
                        help_text="An approved call then runs even if its caller has gone.",
                        verbose_name="run when approved",
                    ),
                ),
                (
                    "reviewed",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="mcpcenter.definition",
                    ),
                ),
                (
                    "seen",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="mcpcenter.definition",
                    ),
                ),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tools",
                        to="mcpcenter.server",
                        verbose_name="server",
                    ),
                ),
            ],
            options={
                "verbose_name": "tool",
                "verbose_name_plural": "tools",
            },
        ),
        migrations.AddField(
            model_name="ticket",
            name="tool",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="tickets", to="mcpcenter.tool"
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="tool",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="approvals",
                to="mcpcenter.tool",
            ),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("username"),
                name="one_spelling",
                violation_error_message="A user of that name exists already.",
            ),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("relays", True)),
                fields=("relays",),
                name="one_relay",
                violation_error_message="Another account relays verdicts already.",
            ),
        ),
        migrations.AddConstraint(
            model_name="account",
            constraint=models.UniqueConstraint(fields=("server", "member"), name="one_account_per_server"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(fields=("member", "name"), name="one_credential_per_name"),
        ),
        migrations.AddConstraint(
            model_name="identity",
            constraint=models.UniqueConstraint(fields=("provider", "subject"), name="one_member_per_subject"),
        ),
        migrations.AddConstraint(
            model_name="identity",
            constraint=models.UniqueConstraint(
                fields=("provider", "member"),
                name="one_subject_per_member",
                violation_error_message="This user is linked to another account at that provider.",
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(fields=("approval", "reviewer"), name="one_review_per_person"),
        ),
        migrations.AddConstraint(
            model_name="membership",
            constraint=models.UniqueConstraint(
                fields=("role", "member"),
                name="one_membership",
                violation_error_message="This user is a member already.",
            ),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("member__isnull", False), ("role__isnull", True)),
                    models.Q(("member__isnull", True), ("role__isnull", False)),
                    _connector="OR",
                ),
                name="one_grantee",
                violation_error_message="A grant is to a role or to one member.",
            ),
        ),
        migrations.AddConstraint(
            model_name="page",
            constraint=models.UniqueConstraint(fields=("ticket", "number"), name="one_page_per_number"),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(fields=("server", "kind", "name"), name="one_tool_per_name"),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(fields=("kind", "exposed_name"), name="one_tool_per_exposed_name"),
        ),
        migrations.AddIndex(
            model_name="ticket",
            index=models.Index(condition=models.Q(("joinable", True)), fields=["digest"], name="ticket_joinable"),
        ),
        migrations.AddConstraint(
            model_name="ticket",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ("held", "ready"))), fields=("digest",), name="held_once"
            ),
        ),
    ]
