"""Whatever Pydantic AI or an SDK raises, as a `ModelError` that says what to check and holds no secret."""

from dataclasses import dataclass

from pydantic_ai import exceptions

from pausepoint.errors import ModelError
from pausepoint.models.endpoint import quote, reason_in
from pausepoint.models.protocol import PromptTooLong
from pausepoint.models.refusals import BROKEN, UNFINISHED, Refused, refusal, stream_failure


@dataclass(frozen=True, slots=True, kw_only=True)
class Failures:
    """Explains one model's errors."""

    # What a person should check, in the words that they configured it with.
    key: str = "the model's key"
    address: str = "the model's address"
    secrets: frozenset[str] = frozenset()

    def explain(self, error: BaseException, *, started: bool) -> ModelError:
        """`started`: the provider had begun to answer."""
        if isinstance(error, BaseExceptionGroup):
            # A FallbackModel raises the errors of all its models. The last one's is the final word.
            return self.explain(error.exceptions[-1], started=started)
        if ours := _our_cause(error):
            return ours
        said = reason_in(getattr(error, "body", None)) or getattr(error, "message", None) or str(error)
        reason = quote(str(said), self.secrets)
        match error:
            case exceptions.ModelContextWindowExceededError():
                return PromptTooLong(reason)
            case exceptions.ModelHTTPError(in_stream=False):
                return refusal(error.status_code, reason, key=self.key, address=self.address)
            case exceptions.ModelTimeoutError():
                return ModelError("The model was silent for too long (PAUSEPOINT_MODEL_TIMEOUT).")
            case exceptions.ModelConnectionError() if started:
                return ModelError(BROKEN)
            case exceptions.ModelConnectionError():
                return ModelError(f"Could not reach the model server. Check {self.address}.")
            case exceptions.ModelEmptyResponseError():
                return ModelError(f"{UNFINISHED} Check {self.address}.")
            case exceptions.UserError() if not started:
                return _Unsupported(reason)
            case exceptions.ModelAPIError(in_stream=True):
                return stream_failure(reason)
        return (
            stream_failure(reason) if started else ModelError(f"The request to the model failed: {reason}.")
        )


class _Unsupported(Refused):
    """Pydantic AI knew that the provider would refuse this, so it is handled as that refusal would be."""

    def __init__(self, reason: str) -> None:
        super().__init__(400, reason, "")
        self.args = (f"The model cannot take this request: {reason}.",)


def _our_cause(error: BaseException | None) -> ModelError | None:
    """An SDK wraps what our HTTP client raises."""
    while error is not None and not isinstance(error, ModelError):
        error = error.__cause__
    return error
