"""The environment and `.env`, read once."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError

MEGABYTE = 1024 * 1024
DAY = 24 * 60 * 60


def _comma_separated(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return jsonvalue.loads(value)
    return [item.strip() for item in value.split(",") if item.strip()]


def _json_text(value: object) -> object:
    return jsonvalue.loads(value) if isinstance(value, str) else value


def _urls_by_role(value: object) -> object:
    """`role=URL` pairs, or a JSON object. Spaces separate the pairs, since Apprise's URLs have commas."""
    if isinstance(value, str) and not value.lstrip().startswith("{"):
        urls: dict[str, list[str]] = {}
        for pair in value.split():
            role, _, url = pair.partition("=")
            if not role or "://" in role or "://" not in url:
                raise ValueError("must be role=URL pairs separated by spaces, or a JSON object")
            urls.setdefault(role, []).append(url.rstrip(","))
        return urls
    table = _json_text(value)
    if isinstance(table, dict):
        return {role: [urls] if isinstance(urls, str) else urls for role, urls in table.items()}
    return table


def _pairs(value: object) -> object:
    if isinstance(value, dict):
        return [f"{name}={wanted}" for name, wanted in value.items()]
    return _comma_separated(value)


def _check_pairs(pairs: tuple[str, ...]) -> tuple[str, ...]:
    if not all(part.strip() for pair in pairs for part in pair.partition("=")):
        raise ValueError("give name=value pairs, separated by commas")
    return pairs


Pairs = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_pairs), AfterValidator(_check_pairs)]
CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_comma_separated)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Settings(BaseSettings):
    """Each field is `PAUSEPOINT_<NAME>` in the environment; docs/settings.md describes them."""

    model_config = SettingsConfigDict(
        env_prefix="PAUSEPOINT_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        populate_by_name=True,
        str_strip_whitespace=True,
    )

    model: str | None = None
    model_provider: Annotated[Literal["openai", "anthropic", "google", "bedrock"] | None, AnyCase] = None
    openai_base_url: str = Field(default="https://api.openai.com/v1", validation_alias="OPENAI_BASE_URL")
    openai_api_key: SecretStr | None = Field(default=None, validation_alias="OPENAI_API_KEY")
    model_settings: Annotated[dict[str, Any], NoDecode, BeforeValidator(_json_text)] = {}
    model_media: CommaSeparated | None = None
    model_timeout: PositiveFloat = 600
    model_retries: NonNegativeInt = 3
    model_context_tokens: PositiveInt | None = None
    model_max_seconds: PositiveFloat = 3600
    model_max_bytes: PositiveInt = 16 * MEGABYTE

    database_url: str = Field(default="sqlite:///pausepoint.db", repr=False)
    database_timeout: PositiveFloat = 10
    lease_seconds: PositiveFloat = 10
    drain_seconds: NonNegativeFloat = 20
    thread_retention_days: PositiveFloat | None = None

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: CommaSeparated = ("openid", "profile", "email")
    oidc_parameters: Pairs = ()
    jwt_secret: SecretStr | None = None
    jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_roles_claim: Annotated[CommaSeparated, Field(min_length=1)] = ("roles",)
    jwt_name_claim: CommaSeparated = ("name", "preferred_username", "email")
    jwt_require: Pairs = ()
    admin_role: str | None = None
    allow_unauthenticated: bool = False
    allowed_hosts: CommaSeparated = ()
    cors_origins: CommaSeparated = ()

    max_body_bytes: PositiveInt = 25 * MEGABYTE
    max_header_bytes: PositiveInt = 64 * 1024
    max_json_depth: Annotated[int, Field(ge=8, le=128)] = 64
    max_json_values: PositiveInt = 250_000
    max_messages: PositiveInt = 10_000
    max_answers: PositiveInt = 500
    max_markdown_characters: PositiveInt = 200_000
    max_upload_bytes: PositiveInt = 128 * MEGABYTE
    max_upload_bytes_per_user: PositiveInt | None = None
    upload_timeout: PositiveFloat = 120

    max_runs: PositiveInt = 4096
    max_runs_per_user: PositiveInt | None = None
    runs_per_minute: NonNegativeInt = 600
    max_waiters_per_user: PositiveInt = 32
    max_followers: PositiveInt = 10_000
    max_followers_per_user: PositiveInt | None = None
    max_unread_bytes: PositiveInt = 16 * MEGABYTE
    max_recoveries: PositiveInt = 5
    max_run_bytes_per_user: PositiveInt = 32 * MEGABYTE

    max_calls_per_response: PositiveInt = 64
    max_argument_bytes: PositiveInt = 4 * MEGABYTE
    max_tool_result_bytes: PositiveInt = 4 * MEGABYTE
    max_tool_threads: PositiveInt = 256
    policy_timeout: PositiveFloat = 10
    max_grant_seconds: PositiveInt = 30 * DAY
    mcp_wait_seconds: NonNegativeFloat = 3

    signing_key: SecretStr | None = None
    webhook_urls: CommaSeparated = ()
    webhook_secret: SecretStr | None = None
    notify: Annotated[dict[str, tuple[str, ...]], NoDecode, BeforeValidator(_urls_by_role)] = Field(
        default={}, repr=False
    )
    notify_arguments: bool = False
    public_url: str | None = None

    log_format: Literal["json", "text"] | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"

    _own_authentication: bool = PrivateAttr(default=False)

    @property
    def checks_tokens(self) -> bool:
        return self.jwt_secret is not None or self.jwks_url is not None or self.oidc_issuer is not None

    @property
    def authenticates(self) -> bool:
        """Whether callers are told apart, by their tokens or by the app's own function."""
        return self.checks_tokens or self._own_authentication

    def with_own_authentication(self) -> Self:
        """A copy for an app that was given `authenticate=`. No variable says so, since none could supply it."""
        copy = self.model_copy()
        copy._own_authentication = True
        return copy

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.jwt_secret and self.jwks_url:
            raise ValueError("set PAUSEPOINT_JWT_SECRET or PAUSEPOINT_JWKS_URL, not both")
        if self.oidc_issuer and (self.jwt_secret or self.jwks_url):
            raise ValueError(
                "PAUSEPOINT_OIDC_ISSUER gives the keys, so leave PAUSEPOINT_JWT_SECRET and PAUSEPOINT_JWKS_URL unset"
            )
        if len({issuer.rstrip("/") for issuer in (self.oidc_issuer, self.jwt_issuer) if issuer}) > 1:
            raise ValueError("PAUSEPOINT_JWT_ISSUER differs from PAUSEPOINT_OIDC_ISSUER, so leave it unset")
        if self.oidc_client_id and not self.oidc_issuer:
            raise ValueError("PAUSEPOINT_OIDC_CLIENT_ID needs PAUSEPOINT_OIDC_ISSUER")
        if self.oidc_client_secret and not self.oidc_client_id:
            raise ValueError("PAUSEPOINT_OIDC_CLIENT_SECRET needs PAUSEPOINT_OIDC_CLIENT_ID")
        if self.webhook_urls and not self.webhook_secret:
            raise ValueError("PAUSEPOINT_WEBHOOK_URLS needs PAUSEPOINT_WEBHOOK_SECRET to sign with")
        return self


def load_settings() -> Settings:
    """Read the settings, naming each bad one without echoing its value."""
    try:
        return Settings()
    except UnicodeError:
        raise ConfigurationError(".env is not UTF-8 text. Save it again as UTF-8.") from None
    except ValidationError as error:
        problems = [
            "".join(f"{_variable(str(name))}: " for name in problem["loc"][:1])
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        raise ConfigurationError("; ".join(problems)) from None


def _variable(field: str) -> str:
    name = field.upper()
    return name if name.startswith("OPENAI_") else f"PAUSEPOINT_{name}"
