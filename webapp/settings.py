"""Django's settings, from the RUNYARD_* variables and the home. Reading them writes nothing."""

import hashlib
import os
from importlib.util import find_spec
from pathlib import Path

from jobs import broker
from jobs.home import Home
from runyard import __version__
from runyard.errors import RunyardError
from runyard.home import home_folder
from runyard.units import parse_bytes
from webapp import services
from webapp.oidc import config as oidc
from webapp.proxy import config as proxy


def _list(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def _whole(name: str, default: int, unit: str) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal():
        raise RunyardError(f'{name} is "{text}". Give a whole number of {unit}.')
    return int(text)


def _seconds(name: str, default: int) -> int:
    return _whole(name, default, "seconds")


def _switch(name: str) -> bool:
    if (text := os.environ.get(name) or "on") not in ("on", "off"):
        raise RunyardError(f'{name} is "{text}". Give on or off.')
    return text == "on"


def _size(name: str, default: str) -> int:
    try:
        return parse_bytes(os.environ.get(name) or default)
    except ValueError as error:
        raise RunyardError(f"{name}: {error}") from None


def _asset_folder(name: str) -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name


def _package_folder(name: str) -> Path:
    """Found without importing the package, which would cost time and memory."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise RunyardError(f"The package {name} is not installed.")
    return Path(spec.origin).parent


RUNYARD_DATABASE_URL = os.environ.get("RUNYARD_DATABASE_URL", "")
RUNYARD_REDIS_URL = broker.checked_redis_url(_url) if (_url := os.environ.get("RUNYARD_REDIS_URL")) else ""
RUNYARD_HOME = home_folder()
RUNYARD_GRACE_SECONDS = _seconds("RUNYARD_GRACE_SECONDS", 10)
RUNYARD_RETRY_SECONDS = _seconds("RUNYARD_RETRY_SECONDS", 10)
RUNYARD_NODE_LOST_SECONDS = max(2, _seconds("RUNYARD_NODE_LOST_SECONDS", 120))
RUNYARD_NODE_GONE_SECONDS = _seconds("RUNYARD_NODE_GONE_SECONDS", 30 * RUNYARD_NODE_LOST_SECONDS)
RUNYARD_LIMITS = _switch("RUNYARD_LIMITS")
RUNYARD_UPGRADE_BACKUP = _switch("RUNYARD_UPGRADE_BACKUP")
RUNYARD_REQUESTS_PER_MINUTE = _whole("RUNYARD_REQUESTS_PER_MINUTE", 12_000, "requests, or 0 for no limit")
RUNYARD_RUNS_JOBS = True  # on its own machine; `web`, `scheduler` and `worker` do not
RUNYARD_ISOLATION = os.environ.get("RUNYARD_ISOLATION") or None
RUNYARD_OUTBOUND = os.environ.get("RUNYARD_OUTBOUND") or None
RUNYARD_CONTAINER_RUNTIME = os.environ.get("RUNYARD_CONTAINER_RUNTIME") or None
RUNYARD_DATASET_ROOTS = [root for root in os.environ.get("RUNYARD_DATASET_ROOTS", "").split(":") if root]
RUNYARD_REPOSITORY_ROOTS = [
    root for root in os.environ.get("RUNYARD_REPOSITORY_ROOTS", "").split(":") if root
]
RUNYARD_DISK_RESERVE = _size("RUNYARD_DISK_RESERVE", "256MiB")
RUNYARD_ARCHIVE_LIMIT = _size("RUNYARD_ARCHIVE_LIMIT", "500GiB")
RUNYARD_CODE_LIMIT = _size("RUNYARD_CODE_LIMIT", "256MiB")
RUNYARD_IMPORT_ALLOW = _list("RUNYARD_IMPORT_ALLOW")
RUNYARD_APPROVED_TOKENIZERS = os.environ.get("RUNYARD_APPROVED_TOKENIZERS", "").replace(",", " ").split()
RUNYARD_CURRENCY = os.environ.get("RUNYARD_CURRENCY", "").strip() or "USD"
RUNYARD_PUBLIC_URL, _public_host = proxy.public_url()
RUNYARD_PORTS_DOMAIN = proxy.ports_domain()
RUNYARD_LISTENING_PORT = 8000  # `up` puts the real one here
_home = Home(RUNYARD_HOME)

DEBUG = False
# `up` makes the key first; commands that run without a home sign nothing that lasts.
SECRET_KEY = _home.secret_key.read_text().strip() if _home.secret_key.exists() else os.urandom(48).hex()
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *_list("RUNYARD_ALLOWED_HOSTS")]
if _public_host:
    ALLOWED_HOSTS.append(_public_host)
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 << 20
ROOT_URLCONF = "webapp.urls"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "webapp.apps.WebappConfig",
    "jobs.accounts",
    "jobs.compute",
    "jobs.storage",
    "jobs.secrets",
    "jobs.registry",
    "jobs.runs",
    "jobs.telemetry",
    "jobs.diagnosis",
    "jobs.transfers",
    "jobs.usage",
    "jobs.pipelines",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
]
MIDDLEWARE = [
    "webapp.middleware.ContentSecurityPolicyMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "webapp.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "webapp.full_disk.FullDiskMiddleware",
]

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _home.database,
        # A transaction that takes the write lock at once waits its turn; one that takes it later may fail.
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }
}
if RUNYARD_DATABASE_URL:
    DATABASES = {"default": services.database(RUNYARD_DATABASE_URL)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "dashboard"
# Browsers share cookies between the ports of a host, so two servers on one machine need different names.
RUNYARD_COOKIE_SUFFIX = hashlib.sha256(os.fsencode(RUNYARD_HOME)).hexdigest()[:8]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = RUNYARD_PUBLIC_URL.startswith("https:")
# No other host can set a cookie with this prefix, and a job's page may well be on a sibling domain.
_cookie_prefix = "__Host-runyard" if SESSION_COOKIE_SECURE else "runyard"
SESSION_COOKIE_NAME = f"{_cookie_prefix}_session_{RUNYARD_COOKIE_SUFFIX}"
CSRF_COOKIE_NAME = f"{_cookie_prefix}_csrf_{RUNYARD_COOKIE_SUFFIX}"
RUNYARD_BROWSER_COOKIE_PREFIX = f"{_cookie_prefix}_browser_{RUNYARD_COOKIE_SUFFIX}"
if SESSION_COOKIE_SECURE:
    MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"  # its cookie has no prefix
    SECURE_HSTS_SECONDS = 365 * 86400
    # Pages lead to the public address, the only one at which signing in works. Programs may stay on loopback.
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, RUNYARD_PUBLIC_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [r"^api/", r"^healthz$", r"^metrics$"]
    # HSTS for subdomains and its preload list bind hosts that are not ours, so they are the domain owner's.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

RUNYARD_OIDC = oidc.from_environment()
if RUNYARD_OIDC:
    INSTALLED_APPS += oidc.APPS
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    SOCIALACCOUNT_ADAPTER = "webapp.oidc.flow.Adapter"
    SOCIALACCOUNT_PROVIDERS = RUNYARD_OIDC.for_allauth()

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_asset_folder("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "webapp.full_disk.context",
                "webapp.team_choice.context",
            ],
            "builtins": ["django.templatetags.static", "webapp.templatetags.display"],
        },
    }
]
STATIC_URL = "/static/"
# `asgi` serves these folders under their prefixes.
RUNYARD_STATIC_FOLDERS = [
    ("", _asset_folder("static")),
    ("", _package_folder("django") / "contrib/admin/static"),
    ("", _package_folder("django_htmx") / "static"),
    ("plotly", _package_folder("plotly") / "package_data"),
]

CHANNEL_LAYERS = {"default": {"BACKEND": "webapp.live.layer.LocalLayer"}}
CELERY_BROKER_URL = "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {"polling_interval": 0.01}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
# No limit: this worker acknowledges between polls, so at a limit it would stall for seconds.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0
if RUNYARD_REDIS_URL:
    CHANNEL_LAYERS = {"default": {"BACKEND": "webapp.live.redis_layer.RedisLayer"}}
    CELERY_BROKER_URL = RUNYARD_REDIS_URL
    globals().update({f"CELERY_{name.upper()}": value for name, value in broker.REDIS_OPTIONS.items()})

RUNYARD_SENDS_EMAIL = bool(os.environ.get("RUNYARD_EMAIL_URL"))
if RUNYARD_SENDS_EMAIL:
    globals().update(services.email(os.environ["RUNYARD_EMAIL_URL"]))
    DEFAULT_FROM_EMAIL = os.environ.get("RUNYARD_EMAIL_FROM") or f"runyard@{_public_host or 'localhost'}"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "webapp.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["webapp.api.throttling.PerUser"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "webapp.api.pagination.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "webapp.api.errors.handle",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Runyard",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "ENUM_NAME_OVERRIDES": {"TellOrStopEnum": ["tell", "stop"]},
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "filters": {"full_disk": {"()": "webapp.full_disk.OneLineAMinute"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["full_disk"]}
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "celery.worker.consumer.consumer": {"level": "CRITICAL"},  # a traceback for each try at Redis
        "django.security.DisallowedHost": {"level": "CRITICAL"},  # the error page explains it
    },
}
