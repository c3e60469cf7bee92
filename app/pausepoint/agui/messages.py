"""Moved to `pausepoint.wire.messages`."""

from pausepoint.wire.messages import part_type as part_type
from pausepoint.wire.messages import read_messages as read_messages
