"""Telling programs and people about pauses: webhooks and announcements, sent from the outbox."""

from pausepoint.notify.notifier import Notifier

__all__ = ["Notifier"]
