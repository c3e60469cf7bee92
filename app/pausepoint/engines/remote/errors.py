"""How an exchange with the remote server fails. Clients see each of these as `model_error`."""

from pausepoint.errors import ModelError


class RemoteError(ModelError):
    """The remote agent failed, or asked for something that cannot be served."""


class NotSent(RemoteError):
    """No connection was made, so no byte of the request has left."""


class Refused(RemoteError):
    """The remote itself said no: an HTTP error, or a `RUN_ERROR` with this code."""

    def __init__(self, message: str, remote_code: str | None = None) -> None:
        super().__init__(message)
        self.remote_code = remote_code


class Malformed(RemoteError):
    """The remote agent sent something that is not AG-UI."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The remote agent's stream is not valid AG-UI: {problem}.")
