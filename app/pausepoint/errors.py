"""The error tree. `code` is what clients see; `status` is used before a stream has begun."""


class PausepointError(Exception):
    """The message is safe to show to a client, and says how to mend the cause."""

    code = "internal"
    status = 500


class ConfigurationError(PausepointError, ValueError):
    """A declaration or a setting that cannot work. Raised at import or at start."""


class InvalidRequest(PausepointError):
    code = "invalid_request"
    status = 422


class Unauthorized(PausepointError):
    code = "unauthorized"
    status = 401


class Forbidden(PausepointError):
    code = "forbidden"
    status = 403


class NotFound(PausepointError):
    code = "not_found"
    status = 404


class Busy(PausepointError):
    code = "busy"
    status = 409


class TooLarge(PausepointError):
    code = "too_large"
    status = 413


class Overloaded(PausepointError):
    code = "overloaded"
    status = 429


class Unavailable(Overloaded):
    """The server, not the caller, is at a limit: it is full, draining, or without its database."""

    status = 503


class AnswerRefused(PausepointError):
    """An answer that closed nothing: every pause is as it was."""


class InvalidAnswer(AnswerRefused):
    code = "invalid_answer"
    status = 422


class PartialResume(AnswerRefused):
    code = "partial_resume"
    status = 422


class AlreadyDecided(AnswerRefused):
    code = "already_decided"
    status = 409


class Expired(AnswerRefused):
    code = "expired"
    status = 410


class NotAnApprover(AnswerRefused):
    code = "not_an_approver"
    status = 403


class StaleFacts(PausepointError):
    """The policy's facts changed before the last approval. The pause is cancelled, and nothing ran."""

    code = "stale"
    status = 409


class Halted(AnswerRefused):
    """An admin has halted the agent or the tool."""

    code = "halted"
    status = 409


class KeyReused(PausepointError):
    """A toolbox call's key already names a call with other arguments."""

    code = "key_reused"
    status = 409


class ModelError(PausepointError):
    code = "model_error"
    status = 502


class RunLost(PausepointError):
    """The process that held a run died, and nothing goes on until someone asks."""

    code = "run_lost"


class StepLimit(PausepointError):
    code = "step_limit"


class ShuttingDown(PausepointError):
    code = "shutting_down"
    status = 503


class InvalidValue(PausepointError, ValueError):
    """Arguments or form values that a tool cannot take. The message names the field."""


class ToolError(PausepointError):
    """Raise from a tool to fail with a message that the model and the client may read."""


class OutcomeUnknown(PausepointError):
    """Raise from a tool that cannot tell whether its action took effect."""
