"""Calls taken through their lifecycle by hand, and stored as the server stores them."""

from pydantic import SecretStr

from pausepoint.audit import names
from pausepoint.audit.chain import AgentChain
from pausepoint.audit.ledger import Ledger
from pausepoint.audit.log import Log
from pausepoint.audit.records import Filter
from pausepoint.audit.verify import verify
from pausepoint.ids import new_id
from pausepoint.pauses.call import Call, CancelReason, Decision, Finding, Kind, Rules, Verdict
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.thread import ThreadKey
from pausepoint.store import threads

FINANCE = Rules(approvers=("finance",))


class Scribe:
    def __init__(self, database, signing_key=None, *, agent="support", owner="ada"):
        self.database = database
        self.ledger = Ledger(signing_key and SecretStr(signing_key))
        self.agent = agent
        self.owner = owner
        self._threads = {}

    def start(self):
        with self.database.writing() as connection:
            self.ledger.check(connection, [self.agent])
        return self

    def open(self, arguments=None, *, kind=Kind.CONFIRMATION, name="refund", **fields):
        """Each call has a thread of its own."""
        call = Call(
            id=new_id("call"),
            message_id=new_id("msg"),
            name=name,
            arguments={"order": "A-1", "amount": 19.99} if arguments is None else arguments,
            status=Status.OPEN if kind else Status.CLAIMED,
            kind=kind,
            pause_id=new_id("pause") if kind else None,
            **fields,
        )
        self._threads[call.id] = ThreadKey(self.agent, self.owner, new_id("thread"))
        self._change(call.id, lambda thread: thread.add(call))
        return call.id

    def apply(self, call_id, event, **changes):
        self._change(call_id, lambda thread: thread.apply(call_id, event, **changes))

    def decide(self, call_id, verdict=Verdict.APPROVE, *, by=None, event=Event.APPROVE, **fields):
        decision = Decision(by=by or self.owner, verdict=verdict, fingerprint="", at=0, **fields)

        def change(thread):
            decisions = (*thread.calls[call_id].decisions, decision)
            thread.apply(call_id, event, by=decision.by, decisions=decisions)

        self._change(call_id, change)

    def run(self, call_id, event=Event.SUCCEED, **changes):
        self.apply(call_id, Event.START, attempts=1)
        self.apply(call_id, event, **{"result": "done", **changes})

    def tell_every_story(self):
        """One call of each sort, ending in a refund that finance lowers."""
        approved = self.open()
        rejected = self.open(name="send_email")
        self.decide(approved)
        self.decide(rejected, Verdict.REJECT, event=Event.DECLINE, note="wrong address")
        self.run(approved)
        self.apply(self.open(), Event.EXPIRE)
        self.apply(self.open(), Event.CANCEL, by=self.owner, cancel_reason=CancelReason.SUPERSEDED)
        form = self.open({"account": "a"}, kind=Kind.USER_INPUT, name="unlock")
        self.decide(form, Verdict.ANSWER, values={"code": "1234", "minutes": 2.5})
        self.run(form, Event.LOSE)
        finding = Finding(outcome="succeeded", at=0, by=self.owner, detail="saw it in the bank")
        self.apply(form, Event.SETTLE_SUCCEEDED, by=self.owner, findings=(finding,))
        turn = self.open({"message": "Dear Sir"}, kind=Kind.TURN, name="turn")
        self.decide(turn, Verdict.OVERRIDE, edited={"message": "Dear Ada"}, values="Dear Ada")
        self.run(turn)
        lowered = self.open({"order": "A-2", "amount": 500}, rules=FINANCE)
        edit = {"order": "A-2", "amount": 450}
        self.decide(lowered, Verdict.OVERRIDE, by="grace", edited=edit, note="shipping is not refunded")
        self.run(lowered)
        return self

    def carry_on(self, signing_key):
        """The same database and threads, in a server with another key."""
        scribe = Scribe(self.database, signing_key, agent=self.agent, owner=self.owner)
        scribe._threads = self._threads
        return scribe

    @property
    def log(self):
        return Log(self.database, names.workspace(self.agent))

    @property
    def entries(self):
        return list(self.log.entries())

    @property
    def latest(self):
        return next(self.log.records(Filter()))

    def steps(self, call_id):
        """The (method, sender) of each entry about a call."""
        return [(envelope["method"], envelope["params"]["from"]) for envelope in self.envelopes(call_id)]

    def envelopes(self, call_id):
        return [e["envelope"] for e in self.entries if e["envelope"]["params"].get("call_id") == call_id]

    def verify(self, earlier=None, trusted=()):
        return verify(self.log, self.agent, AgentChain(earlier, trusted))

    def _change(self, call_id, change):
        key = self._threads[call_id]
        with self.database.writing() as connection:
            before = threads.load(connection, key)
            after = before.draft(before.now)
            after.revision = new_id("revision")
            change(after)
            threads.save(connection, before, after, 10)
            self.ledger.record(connection, key, after.transitions, after.now)
