"""From settings, or from what an agent declares, to the model that serves it."""

from typing import Any

from pausepoint.errors import ConfigurationError
from pausepoint.models.protocol import Model, PydanticAIModel
from pausepoint.settings import Settings

# Each is also the name of the extra that installs it.
PROVIDERS = ("openai", "anthropic", "google", "bedrock")
NO_MODEL = (
    "Set PAUSEPOINT_MODEL, with PAUSEPOINT_MODEL_PROVIDER and that provider's key, "
    "or with OPENAI_BASE_URL and OPENAI_API_KEY for a Chat Completions server"
)


def model_for(declared: Model | PydanticAIModel | str, settings: Settings) -> Model:
    """A name means that model at the provider of the settings, with all of their options."""
    if isinstance(declared, Model):
        return declared
    if not isinstance(declared, str):
        from pausepoint.models.extras.model import ExtraModel

        return ExtraModel.around(declared)
    options: dict[str, Any] = {"settings": settings.model_settings, "media": settings.model_media}
    if settings.model_provider:
        return choose_model(settings, declared, **options)
    from pausepoint.models.openai import OpenAIModel

    return OpenAIModel.from_settings(settings, declared)


def choose_model(defaults: Settings, name: str, /, *, provider: str | None = None, **options: Any) -> Model:
    """A model with options of its own, which are those of `OpenAIModel`.

    With no `provider` it is at the settings' one, unless a `base_url` names a Chat Completions server.
    """
    options = {"timeout": defaults.model_timeout, "retries": defaults.model_retries} | options
    provider = provider or (None if options.get("base_url") else defaults.model_provider)
    if provider is None:
        from pausepoint.models.openai import OpenAIModel

        return OpenAIModel(name, **options)
    if provider not in PROVIDERS:
        raise ConfigurationError(f"A model's provider must be one of {', '.join(PROVIDERS)}.")
    try:
        from pausepoint.models.extras.providers import provider_model

        return provider_model(defaults, provider, name, **options)
    except ImportError:
        raise ConfigurationError(
            f"The provider {provider} is not installed. Run: pip install 'pausepoint[{provider}]' "
            f"(in a checkout: .venv/bin/pip install -c constraints.txt -e '.[{provider}]')."
        ) from None
