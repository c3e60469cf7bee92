"""Moved to `pausepoint.wire.reading`."""

from pausepoint.wire.reading import read_object as read_object
