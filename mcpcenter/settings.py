"""This module builds Django's settings from the MCPCENTER_* environment variables."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.utils.functional import lazy
from django.utils.translation import gettext_lazy

from audit.master_key import derive_signing_secret
from mcpcenter import content_security_policy
from mcpcenter import environment as env
from mcpcenter.sign_in_rate_limits import SIGN_IN_RATE_LIMITS

django_stubs_ext.monkeypatch()

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel carries templates/ and examples/ inside the package; a checkout has them beside it.
BUNDLE_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
DATA_DIR = Path(env.read_text("DATA_DIR", "~/.local/share/mcpcenter")).expanduser().resolve()
DEMO = env.read_flag("DEMO")
BROKER_URL = env.read_url("BROKER_URL", ("redis", "rediss", "amqp", "amqps"), "redis://:password@host/0")
TRUSTED_PROXIES = env.read_networks("TRUSTED_PROXIES")
BROKER_DIR = DATA_DIR / "broker"
WAIT_SECONDS = env.read_number("WAIT_SECONDS", 20)
APPROVAL_WAIT_SECONDS = env.read_number("APPROVAL_WAIT_SECONDS", WAIT_SECONDS)
LEASE_SECONDS = env.read_number("LEASE_SECONDS", 10, minimum=1)
STOP_SECONDS = env.read_number("STOP_SECONDS", 30)
RESERVE_BYTES = int(env.read_number("RESERVE_MIB", 64)) << 20

MASTER_KEY = env.read_text("SECRET_KEY")
MASTER_KEY_FILE = DATA_DIR / "master.key"
CHECKPOINT_FILE = DATA_DIR / "checkpoints.jsonl"
ARCHIVE_DIR = Path(env.read_text("ARCHIVE_DIR") or DATA_DIR / "archive").resolve()
RETENTION_DAYS = env.read_number("RETENTION_DAYS", 180)
SECRET_KEY = lazy(derive_signing_secret, str)()

GIVEN_PUBLIC_URL = env.read_url(
    "PUBLIC_URL", ("http", "https"), "https://mcp.example.com, with no path", origin_only=True
)
PUBLIC_URL = GIVEN_PUBLIC_URL  # Without one, each command sets it to where `serve` listens.
_public_url = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _public_url.scheme == "https"
SECURE_HSTS_SECONDS = 365 * 86_400 if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = SECURE_SSL_REDIRECT
CONTENT_SECURITY_POLICY = {"DIRECTIVES": content_security_policy.DIRECTIVES}
# Cookies ignore ports, so a name of our own keeps the demo and other local apps from signing people out.
SESSION_COOKIE_NAME = "mcpcenter_demo" if DEMO else "mcpcenter"
SESSION_COOKIE_AGE = 12 * 60 * 60

DATABASE_FILE = "center.sqlite3"
_database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / DATABASE_FILE}
_database_url = env.read_url(
    "DATABASE_URL", ("postgres", "postgresql", "sqlite"), "postgresql://user:password@host/database"
)
if _database_url:
    _database = environ.Env.db_url_config(_database_url)
if "sqlite" in _database["ENGINE"]:
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 10,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=FAST",
    }
else:
    _database["OPTIONS"] = {
        "pool": {"min_size": 1, "max_size": 24, "timeout": 5, "reconnect_timeout": 3},
        "connect_timeout": 5,
        "prepare_threshold": 5,  # Django turns preparing off, and the log's writer needs it.
        "options": "-c lock_timeout=10s",
    } | _database.get("OPTIONS", {})
    _database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# The cache counts failed sign-ins, so all processes must share it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "mcpcenter_cache",
        "OPTIONS": {"MAX_ENTRIES": 50_000},
    }
}

INSTALLED_APPS = [
    "mcpcenter",
    "audit",
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    *(f"allauth.socialaccount.providers.{name}" for name in ("openid_connect", "feishu", "dingtalk")),
    "oauth2_provider",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "mcpcenter.middleware.use_public_address",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "mcpcenter.middleware.apply_user_preferences",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "mcpcenter.middleware.RefuseStoppedMembers",
]
ROOT_URLCONF = "mcpcenter.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BUNDLE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "libraries": {"console": "mcpcenter.console.display.template_filters"},
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_NUMBER_FIELDS = 40_000  # The review page posts up to four fields for each of a server's tools.

AUTH_USER_MODEL = "mcpcenter.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS: list[dict[str, Any]] = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
ACCOUNT_ADAPTER = "mcpcenter.signin.account_adapter.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = SIGN_IN_RATE_LIMITS
SOCIALACCOUNT_ADAPTER = "mcpcenter.signin.provider_adapter.ProviderAdapter"
MFA_ADAPTER = "mcpcenter.signin.second_factor.TotpAdapter"
MFA_SUPPORTED_TYPES = ["totp"]
MFA_TOTP_ISSUER = "MCP Center"
MFA_TOTP_TOLERANCE = 1
PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
    "mcpcenter.signin.oauth.token_generation.ClientSecretHasher",
]
# Client metadata documents are off unless their hosts are named. An MCP host that is offered them does not fall back
# to registration when the center, on an intranet, cannot fetch its document.
_document_hosts: list[str] = env.read_list("CLIENT_DOCUMENT_HOSTS")
_practices = "IMPLICIT_GRANT PASSWORD_GRANT PKCE_METHOD ACCESS_TOKEN_TRANSPORT AUTHZ_RESPONSE_ISS TOKEN_STORAGE"
OAUTH2_PROVIDER: dict[str, Any] = {
    **{f"COMPLIANT_BCP_RFC9700_{practice}": True for practice in _practices.split()},
    "OAUTH2_VALIDATOR_CLASS": "mcpcenter.signin.oauth.validator.OAuthValidator",
    "ACCESS_TOKEN_GENERATOR": "mcpcenter.signin.oauth.token_generation.generate_token",
    "CLIENT_SECRET_HASHER": "client_secret",
    "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
    "REFRESH_TOKEN_EXPIRE_SECONDS": 90 * 86_400,
    "REFRESH_TOKEN_REUSE_PROTECTION": True,
    "SCOPES": {"mcp": "Call tools"},
    "OAUTH2_RESPONSE_TYPES_SUPPORTED": ["code"],
    "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
    "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": ["none", "client_secret_basic", "client_secret_post"],
    "OAUTH2_PROTECTED_RESOURCE_NAME": "MCP Center",
    "ALLOWED_REDIRECT_URI_SCHEMES": [
        *("http", "https", "cursor", "vscode", "vscode-insiders", "windsurf"),
        *("trae", "trae-cn", "qoder", "lingma", "cherrystudio", "zed"),
    ],
    "ALLOW_LOCALHOST_LOOPBACK": True,
    "DCR_ENABLED": True,
    "DCR_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.dcr.AllowAllDCRPermission"],
    "DCR_REGISTRATION_TOKEN_EXPIRE_SECONDS": 1,
    "CIMD_ENABLED": bool(_document_hosts),
    "CIMD_ALLOWED_HOSTS": _document_hosts,
    "CIMD_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.cimd.HostAllowlistCIMDPermission"],
}
SILENCED_SYSTEM_CHECKS = ["oauth2_provider.W008"]  # It warns of http:// redirects, which we allow to loopback only.
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"

LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LANGUAGE_CODE = env.read_choice("LANGUAGE", [code for code, _name in LANGUAGES])
FORMAT_MODULE_PATH = "mcpcenter.formats"
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
TIME_ZONE = env.read_time_zone("TIME_ZONE")

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "mcpcenter.api.authentication.BearerAuthentication",
        "mcpcenter.api.authentication.CookieAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["mcpcenter.api.authentication.HasConsoleAccess"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "mcpcenter.api.pagination.ForwardCursorPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "mcpcenter.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "MCP Center",
    "VERSION": "1",
    "ENUM_NAME_OVERRIDES": {"Grade": "mcpcenter.models.base.GRADES"},
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["mcpcenter.api.authentication.HasConsoleAccess"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}
UNFOLD = {
    "SITE_TITLE": "MCP Center",
    "SITE_HEADER": "MCP Center",
    "SITE_SYMBOL": "shield_lock",
    "SITE_URL": None,
    "SHOW_HISTORY": True,
    "SHOW_LANGUAGES": True,
    "STYLES": [f"{STATIC_URL}mcpcenter/console.css"],
    "SCRIPTS": [f"{STATIC_URL}mcpcenter/console.js"],
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}mcpcenter/icon.svg"}],
    "ACCOUNT": {"navigation": [{"title": gettext_lazy("My account"), "link": "/account/"}]},
    "SIDEBAR": {"navigation": "mcpcenter.console.display.sidebar.build_sidebar"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "mcpcenter.json_logs.JsonFormatter"},
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "json" if env.read_flag("JSON_LOGS") else "plain"}
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Django warns of every 4xx with its path, which may be a sign-in link.
    "loggers": {"django": {"handlers": [], "level": "ERROR"}},
}

env.reject_misspelt_variables()
