"""Settings, read from `REGFIT_*` variables and checked once, at start."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from ipaddress import IPv4Network, IPv6Network, ip_network

from environs import Env, EnvError, ValidationError, validate

from regfit_core.errors import StartupError
from regfit_core.limits import Limits, get_setting_name

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
# For a Service named "regfit", Kubernetes sets REGFIT_PORT to such a URL in every pod.
_SERVICE_LINK_SCHEMES = ("tcp://", "udp://", "sctp://")
_GENERATE_SECRET = "Generate one with: echo whsec_$(openssl rand -base64 32)"

_validate_storage_url = validate.Regexp(
    r"(file:///[^?#]+|s3://[^/@?#]+(/[^?#]*)?)?\Z",
    error="Must be file:///absolute/path or s3://bucket/prefix.",
)
_validate_callback_root = validate.Regexp(
    r"https?://[^/@?#\s]+(/[^?#\s]*)?\Z",
    error="Each root must be an http:// or https:// URL with no user, query or fragment.",
)
# Standard Webhooks requires a key of at least 24 bytes.
_validate_callback_secret = validate.Regexp(
    r"(whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)?\Z",
    error=f"Must be whsec_ and at least 24 bytes in base64. {_GENERATE_SECRET}",
)


@dataclass(frozen=True)
class Settings:
    redis_url: str = field(default="redis://127.0.0.1:6379/0", repr=False)
    storage_url: str | None = None
    redis_disk_path: str | None = None
    allow_volatile_redis: bool = False
    host: str = "127.0.0.1"
    port: int = 8000
    api_processes: int = 1
    workers: int = 2
    api_key: str | None = field(default=None, repr=False)
    score_key: str | None = field(default=None, repr=False)
    allow_keyless_bind: bool = False
    allowed_hosts: tuple[str, ...] = LOOPBACK_HOSTS
    trusted_proxies: tuple[IPv4Network | IPv6Network, ...] = ()
    callback_roots: tuple[str, ...] = ()
    callback_secret: str | None = field(default=None, repr=False)
    name_lease_s: int = 300
    job_retention_days: int = 30
    log_level: str = "info"
    limits: Limits = field(default_factory=Limits)


def load_settings() -> Settings:
    """Raises StartupError, naming every variable that is wrong."""
    env = Env(eager=False)
    default = Settings()

    def read_positive_integer(name: str, fallback: int, maximum: int | None = None) -> int:
        return env.int(name, fallback, validate=validate.Range(min=1, max=maximum))

    def read_list[T](name: str, parse_item: Callable[[str], T]) -> tuple[T, ...]:
        def parse_items(text: str) -> list[T]:
            return [parse_item(item.strip()) for item in text.split(",") if item.strip()]

        # An invalid value is reported by `seal`, and is None until then.
        return tuple(parse_items(env.str(name, "", validate=parse_items) or ""))

    redis_scheme = validate.Regexp(
        r"(rediss?|unix)://", error="Must start with redis://, rediss:// or unix://."
    )
    levels = validate.OneOf(["debug", "info", "warning", "error"])
    has_service_link = os.environ.get("REGFIT_PORT", "").startswith(_SERVICE_LINK_SCHEMES)
    settings = Settings(
        redis_url=env.str("REGFIT_REDIS_URL", default.redis_url, validate=redis_scheme),
        storage_url=env.str("REGFIT_STORAGE_URL", "", validate=_validate_storage_url) or None,
        redis_disk_path=env.str("REGFIT_REDIS_DISK_PATH", "") or None,
        allow_volatile_redis=env.bool("REGFIT_ALLOW_VOLATILE_REDIS", default.allow_volatile_redis),
        host=env.str("REGFIT_HOST", default.host),
        port=default.port
        if has_service_link
        else read_positive_integer("REGFIT_PORT", default.port, maximum=65535),
        api_processes=read_positive_integer("REGFIT_API_PROCESSES", default.api_processes),
        workers=read_positive_integer("REGFIT_WORKERS", default.workers),
        api_key=env.str("REGFIT_API_KEY", "") or None,
        score_key=env.str("REGFIT_SCORE_KEY", "") or None,
        allow_keyless_bind=env.bool("REGFIT_ALLOW_KEYLESS_BIND", default.allow_keyless_bind),
        allowed_hosts=tuple(env.list("REGFIT_ALLOWED_HOSTS", list(default.allowed_hosts))),
        trusted_proxies=read_list("REGFIT_TRUSTED_PROXIES", _parse_network),
        callback_roots=read_list("REGFIT_CALLBACK_ROOTS", _validate_callback_root),
        callback_secret=env.str("REGFIT_CALLBACK_SECRET", "", validate=_validate_callback_secret)
        or None,
        name_lease_s=env.int(
            "REGFIT_NAME_LEASE_S", default.name_lease_s, validate=validate.Range(min=5)
        ),
        job_retention_days=read_positive_integer(
            "REGFIT_JOB_RETENTION_DAYS", default.job_retention_days
        ),
        log_level=env.str("REGFIT_LOG_LEVEL", default.log_level, validate=levels),
        limits=Limits(
            **{
                limit.name: read_positive_integer(
                    get_setting_name(limit.name), getattr(default.limits, limit.name)
                )
                for limit in fields(Limits)
                if env.str(get_setting_name(limit.name), "")
            }
        ),
    )
    try:
        env.seal()
    except EnvError as error:
        raise StartupError("invalid_setting", str(error)) from error
    if settings.callback_roots and not settings.callback_secret:
        raise StartupError(
            "invalid_setting",
            "REGFIT_CALLBACK_ROOTS requires REGFIT_CALLBACK_SECRET, which signs each callback. "
            + _GENERATE_SECRET,
        )
    return settings


def _parse_network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text)
    except ValueError as error:
        raise ValidationError(f"{error}. Give addresses, or networks such as 10.0.0.0/8.") from None
