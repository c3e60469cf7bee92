"""The REST requests that both clients make, as values. The clients send them, and document what each does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from pausepoint import jsonvalue
from pausepoint.client.values import Answer, ClientError, Pause
from pausepoint.jsonvalue import Json, JsonObject

T = TypeVar("T")

_ANSWERS_PER_REQUEST = 200


@dataclass(frozen=True, slots=True)
class Request(Generic[T]):
    """One request, and how to read its response."""

    method: str
    path: str
    # Turns the response's JSON into what the caller gets.
    read: Callable[[Json], T]
    query: dict[str, str] | None = None
    body: Json = None
    # Whether the server may be silent for longer than the client's time-out.
    slow: bool = False


def content(body: Json) -> dict[str, Any]:
    """httpx's options for a JSON body. Its own encoder would round a long number, and refuse a `Decimal`."""
    if body is None:
        return {}
    return {"content": jsonvalue.encode(body), "headers": {"content-type": "application/json"}}


def first(kind: str) -> Request[str]:
    """The name of the first of the server's `agents` or `toolboxes`."""

    def read(config: Json) -> str:
        if not config.get(kind):
            raise ClientError("not_found", f"The server has no {kind} that are open to you.")
        return str(config[kind][0]["name"])

    return Request("GET", "/config", read)


def thread(agent: str, thread_id: str) -> Request[JsonObject]:
    return Request("GET", _thread_path(agent, thread_id), dict)


def cancel(agent: str, thread_id: str, owner: str | None) -> Request[None]:
    if owner is None:
        return Request("POST", f"{_thread_path(agent, thread_id)}/cancel", _nothing)
    body = {"agent": agent, "owner": owner, "threadId": thread_id}
    return Request("POST", "/api/admin/threads/cancel", _nothing, body=body)


def delete(agent: str, thread_id: str) -> Request[None]:
    return Request("DELETE", _thread_path(agent, thread_id), _nothing)


def inbox(everyone: bool, **filters: object) -> Request[tuple[list[Pause], str | None]]:
    """A page, and the cursor of the next."""
    return Request(
        "GET",
        "/api/admin/pauses" if everyone else "/api/pauses",
        lambda page: ([Pause.from_json(pause) for pause in page["pauses"]], page["next"]),
        _query(**filters),
    )


def pause(pause: Pause | str) -> Request[Pause]:
    return Request("GET", _pause_path(pause), Pause.from_json)


def answer(answer: Answer) -> Request[Pause]:
    return Request("POST", f"{_pause_path(answer.pause)}/answer", Pause.from_json, body=answer.entry())


def answers(answers: Sequence[Answer]) -> Iterator[Request[list[Pause | ClientError]]]:
    def read(report: Json) -> list[Pause | ClientError]:
        return [
            Pause.from_json(each["pause"])
            if each["ok"]
            else ClientError(each["error"]["code"], each["error"]["message"])
            for each in report["answers"]
        ]

    for start in range(0, len(answers), _ANSWERS_PER_REQUEST):
        entries = [{"id": a.pause.id, **a.entry()} for a in answers[start : start + _ANSWERS_PER_REQUEST]]
        yield Request("POST", "/api/pauses/answers", read, body={"answers": entries})


def settle(pause: Pause | str, outcome: str, note: str) -> Request[Pause]:
    body = {"outcome": outcome, "note": note}
    return Request("POST", f"{_pause_path(pause)}/outcome", Pause.from_json, body=body)


def preview_grant(pause: Pause | str, grant: JsonObject) -> Request[JsonObject]:
    return Request("POST", f"{_pause_path(pause)}/grant-preview", dict, body=grant)


def grants() -> Request[list[JsonObject]]:
    return _listing("/api/grants", "grants")


def end_grant(grant_id: str) -> Request[None]:
    return Request("DELETE", f"/api/grants/{_segment(grant_id)}", _nothing)


def halts() -> Request[list[JsonObject]]:
    return _listing("/api/halts", "halts")


def halt(agent: str, reason: str, tool: str | None) -> Request[JsonObject]:
    body = {"reason": reason} | _query(tool=tool)
    return Request("PUT", f"{_agent_path(agent)}/halt", dict, body=body)


def lift_halt(agent: str, tool: str | None) -> Request[None]:
    return Request("DELETE", f"{_agent_path(agent)}/halt", _nothing, _query(tool=tool))


def running(agent: str | None) -> Request[list[JsonObject]]:
    return _listing("/api/admin/threads", "threads", agent=agent)


def audit(agent: str, after: int | None) -> Request[list[JsonObject]]:
    return _listing("/api/audit", "entries", agent=agent, after=after)


def erase(agent: str, matching: str, reason: str, dry_run: bool, longer: bool) -> Request[JsonObject]:
    body = {"agent": agent, "matching": matching, "reason": reason, "dryRun": dry_run, "longer": longer}
    return Request("POST", "/api/erase", dict, body=body, slow=True)


def start_call(toolbox: str, tool: str, arguments: JsonObject | None, key: str) -> Request[JsonObject]:
    body = {"tool": tool, "arguments": arguments or {}, "key": key}
    return Request("POST", f"{_agent_path(toolbox)}/calls", dict, body=body)


def call(toolbox: str, call_id: str, wait: float) -> Request[JsonObject]:
    return Request("GET", f"{_agent_path(toolbox)}/calls/{_segment(call_id)}", dict, _query(wait=wait))


def cancel_call(toolbox: str, call_id: str) -> Request[JsonObject]:
    return Request("POST", f"{_agent_path(toolbox)}/calls/{_segment(call_id)}/cancel", dict)


def run_path(agent: str) -> str:
    return f"/{_segment(agent)}/agui"


def events_path(agent: str, thread_id: str) -> str:
    return f"{_thread_path(agent, thread_id)}/events?protocolVersion=1.0"


def _thread_path(agent: str, thread_id: str) -> str:
    return f"{_agent_path(agent)}/threads/{_segment(thread_id)}"


def _agent_path(agent: str) -> str:
    return f"/api/agents/{_segment(agent)}"


def _pause_path(pause: Pause | str) -> str:
    return f"/api/pauses/{_segment(pause if isinstance(pause, str) else pause.id)}"


def _segment(text: str) -> str:
    # Dots too, or an id such as ".." would be resolved as a path.
    return quote(text, safe="").replace(".", "%2E")


def _listing(path: str, name: str, **filters: object) -> Request[list[JsonObject]]:
    return Request("GET", path, lambda body: list(body[name]), _query(**filters))


def _query(**values: object) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value is not None}


def _nothing(_: Json) -> None:
    return None
