"""The benchmark's agent, in a server whose runs and commits are never told to the hub for followers."""

import runpy
from pathlib import Path

from pausepoint.conversation.following.hub import Hub


class _Deaf:
    attended = False

    def receive(self, event):
        pass


Hub.committed = lambda self, before, after: None
Hub.subscriber = lambda self, key, lease: _Deaf()

support = runpy.run_path(str(Path(__file__).with_name("agents.py")))["support"]
