"""What all of one app's runs and commands share."""

from dataclasses import dataclass

from pausepoint.agents.context import RunContext
from pausepoint.conversation.following.hub import Hub
from pausepoint.conversation.thread import Thread
from pausepoint.engines.catalog import Catalog
from pausepoint.gate.heartbeat import Heartbeat
from pausepoint.gate.lifespans import Lifespans
from pausepoint.gate.limits import FunctionLimits, RunLimits
from pausepoint.gate.metrics import Metrics
from pausepoint.gate.repository import Repository
from pausepoint.gate.tasks import Supervisor
from pausepoint.settings import Settings
from pausepoint.store.database import Database


@dataclass(slots=True)
class Replica:
    """This process among those that share the database."""

    id: str
    # On the database's clock.
    started_at: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    """The parts of one app. `Runtime` builds them, and starts and stops them."""

    settings: Settings
    catalog: Catalog
    database: Database
    repository: Repository
    heartbeat: Heartbeat
    live: Hub
    tasks: Supervisor
    limits: RunLimits
    functions: FunctionLimits
    lifespans: Lifespans
    metrics: Metrics
    replica: Replica

    def context(self, thread: Thread, member_path: tuple[str, ...] = ()) -> RunContext:
        """What users' code is told about a thread. Give it an `isolated` copy if it may change anything."""
        props = thread.progress.inputs.forwarded_props
        return RunContext(
            user=thread.owner,
            thread_id=thread.key.thread_id,
            state=thread.progress.state,
            forwarded_props={} if props is None else props,
            deps=self.lifespans.deps(self.catalog.agent(thread.key.agent), member_path),
        )
