"""What the inbox and thread routes take and give. `pauses.views` writes these; absent fields are omitted."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from pausepoint.core.answers import MAX_NOTE_CHARACTERS
from pausepoint.core.call import CancelReason, Doubt, Kind, Style, Verdict
from pausepoint.core.lifecycle import Status
from pausepoint.http.shapes import Error, Shape
from pausepoint.jsonvalue import Json, JsonObject


class Decision(Shape):
    by: str
    name: str | None = None
    verdict: Verdict
    note: str | None = None
    stage: int | None = None
    grant_id: str | None = None
    """The grant that was given with this approval."""
    at: datetime


class Finding(Shape):
    """What became of a call whose outcome was unknown: a late result, or a person's word."""

    by: str | None = None
    name: str | None = None
    outcome: str
    detail: str | None = None
    at: datetime


class Repeat(Shape):
    """Another call of the same tool with the same arguments."""

    id: str
    """The call's. If it is in the inbox, the routes for one pause take this id too."""
    status: Status
    at: datetime
    """When it started, or else when it was made."""


class Stage(Shape):
    approvers: list[str]
    quorum: int
    remind_after: float | None = None
    escalate_after: float | None = None
    escalate_to: list[str] | None = None
    escalated: bool | None = None


class GrantUsed(Shape):
    id: str
    by: str


class CallingProgram(Shape):
    client: str | None = None


class Pause(Shape):
    """A pause as it stands for the caller."""

    id: str
    agent: str
    thread_id: str
    owner: str
    owner_name: str | None = None
    tool_call_id: str
    message_id: str | None = None
    """Shared by the calls of one model response."""
    kind: Kind | None = None
    """Absent for a call that needed nobody, and is listed because its outcome is unknown."""
    tool: str
    member: str | None = None
    """The path of the team member that made the call."""
    caller: CallingProgram | None = None
    """Present for a toolbox's call."""
    arguments: Json
    edited_args: JsonObject | None = None
    values: Json = None
    """A form's or a choice's answer, with secrets masked."""
    hints: JsonObject | None = None
    """What the tool's MCP server claims about it."""
    status: Status
    cancel_reason: CancelReason | None = None
    restored_at: datetime | None = None
    """A restore from a backup found it unfinished. Even while it is open, its outcome can be recorded."""
    cancelled_by: str | None = None
    blocked_by: str | None = None
    """The call that held its basis, or that it repeated, if it was cancelled for that."""
    raised: str | None = None
    """The type of the exception that left its outcome unknown."""
    repeats: list[Repeat]
    """Identical calls that are unknown, unfinished or from the last day, in that order: 20 at most."""
    doubt: Doubt | None = None
    """Why no rule and no grant may let this call through."""
    style: Style | None = None
    message: str | None = None
    response_schema: JsonObject | None = None
    """The JSON Schema of an answer's payload."""
    approvers: list[str]
    """The roles of the current stage. With none, the owner decides."""
    access: list[str] | None = None
    """For a toolbox's call that names no approvers: whoever decides it needs one of these roles too."""
    quorum: int
    stages: list[Stage] | None = None
    stage: int | None = None
    escalated: bool | None = None
    escalates_at: datetime | None = None
    grantable: bool | None = None
    grant: GrantUsed | None = None
    decisions: list[Decision]
    findings: list[Finding] | None = None
    created_at: datetime
    expires_at: datetime | None = None
    closed_at: datetime | None = None
    may_decide: bool
    may_settle: bool
    waits_for_me: bool
    may_grant: bool
    details: Json = None
    """What the policy vouches for. Only those who may decide get it."""
    position: int | None = None
    """Orders a thread's calls as the model made them."""


class PauseDetail(Pause):
    result: str | list[JsonObject] | None = None
    messages: list[JsonObject]
    """The AG-UI messages that led to the call."""


class PausePage(Shape):
    pauses: list[Pause]
    next: str | None
    """The `cursor` of the next page."""


class PauseCounts(Shape):
    waiting_for_me: int
    waiting_for_others: int
    unknown: int


class AnswerBody(Shape):
    status: Literal["resolved", "cancelled"]
    payload: Json = Field(default=None, examples=[{"approved": True}])
    """As the pause's `responseSchema` says."""


class NamedAnswer(AnswerBody):
    id: str
    """The pause's."""


class AnswersBody(Shape):
    answers: list[NamedAnswer] = Field(min_length=1, fail_fast=True)


class AnswerReport(Shape):
    id: str
    ok: bool
    pause: Pause | None = None
    error: Error | None = None


class AnswerReports(Shape):
    answers: list[AnswerReport]


class OutcomeBody(Shape):
    outcome: Literal["succeeded", "failed"]
    note: str | None = Field(default=None, max_length=MAX_NOTE_CHARACTERS, examples=["The bank shows it."])


class ThreadSummary(Shape):
    thread_id: str
    title: str | None = None
    waiting: int
    """How many of its pauses are open."""
    created_at: datetime
    updated_at: datetime


class ThreadPage(Shape):
    threads: list[ThreadSummary]


class Thread(Shape):
    agent: str
    thread_id: str
    running: bool
    messages: list[JsonObject]
    """AG-UI messages."""
    state: Json
    pauses: list[Pause]
    """The open ones."""
    last_error: Error | None
    last_context_report: JsonObject | None
