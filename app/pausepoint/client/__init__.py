"""A Python client for a Pausepoint server."""

from pausepoint.client.asynchronous import AsyncClient
from pausepoint.client.synchronous import Client
from pausepoint.client.values import Answer, ClientError, Pause, Run

__all__ = ["Answer", "AsyncClient", "Client", "ClientError", "Pause", "Run"]
