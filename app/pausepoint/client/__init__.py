"""A Python client for a Pausepoint server."""

from pausepoint.client.asynchronous import AsyncCall, AsyncClient
from pausepoint.client.synchronous import Call, Client
from pausepoint.client.values import Answer, ClientError, Pause, Run

__all__ = ["Answer", "AsyncCall", "AsyncClient", "Call", "Client", "ClientError", "Pause", "Run"]
