"""Telling people, through Apprise, that a pause waits for their role. A message informs, and never decides."""

import logging
from collections import defaultdict
from collections.abc import Iterator

from pausepoint import jsonvalue
from pausepoint.errors import ConfigurationError
from pausepoint.ids import new_id
from pausepoint.jsonvalue import JsonObject
from pausepoint.notify.receiver import SEND_SECONDS, Failure, pause_link
from pausepoint.pauses import views
from pausepoint.pauses.call import Kind
from pausepoint.pauses.lifecycle import Event, Status
from pausepoint.pauses.thread import Thread
from pausepoint.settings import Settings
from pausepoint.store.outbox import Delivery, Queued

log = logging.getLogger(__name__)

# In place of a role: every pause that waits for a person, its owner included.
EVERYONE = "*"
# The events that are announced, and what each puts before the title.
_OCCASIONS = {
    Event.OPEN: "",
    Event.PASS_STAGE: "Your turn: ",
    Event.REMIND: "Reminder: ",
    Event.ESCALATE: "Escalated: ",
}
_MOST_LISTED = 10
_LONGEST_TEXT = 200
# Chat services read mentions, links and formatting out of any text, and each has escapes of its own. So the
# characters that begin them are replaced by ones that look alike and mean nothing.
_LOOKALIKES = str.maketrans("@&<>[]*`~|", "\uff20\uff06\u2039\u203a\uff3b\uff3d\u2217\u02cb\u223c\u2223")


class Announcements:
    """A destination gets one message for the pauses of one commit, however many of its roles they name."""

    def __init__(self, settings: Settings) -> None:
        self._with_arguments = settings.notify_arguments
        by_url: dict[str, _Destination] = {}
        for role, urls in settings.notify.items():
            for url in urls:
                by_url[url] = by_url.get(url) or _Destination(url, role, settings.public_url)
                by_url[url].roles.add(role)
        self.receivers = list(by_url.values())
        if self.receivers and not settings.public_url:
            log.warning("announcements will have no link, since PAUSEPOINT_PUBLIC_URL is not set")

    def messages(self, thread: Thread) -> Iterator[Queued]:
        if not self.receivers:
            return
        news: dict[str, list[JsonObject]] = defaultdict(list)
        for transition in thread.transitions:
            call = transition.call
            waits = call.kind is not Kind.EXTERNAL and thread.calls[call.id].status is Status.OPEN
            if waits and transition.event in _OCCASIONS:
                news[_OCCASIONS[transition.event]].append(views.pause(thread.key, call))
        for occasion, pauses in news.items():
            for destination in self.receivers:
                if wanted := [pause for pause in pauses if destination.wants(pause)]:
                    listed = [self._told_of(pause) for pause in wanted[:_MOST_LISTED]]
                    facts = {"occasion": occasion, "count": len(wanted), "pauses": listed}
                    yield Queued(new_id("msg"), destination.address, jsonvalue.dumps(facts))

    def _told_of(self, pause: JsonObject) -> JsonObject:
        """What may be told of a pause. It is queued as it is and worded later, so that an erasure can find it."""
        names = ["id", "agent", "owner", "ownerName", "tool", "approvers", "expiresAt"]
        if self._with_arguments:
            names += ["message", "arguments"]
        # The message of a question or a turn is made from its arguments.
        elif pause["kind"] in (Kind.CONFIRMATION, Kind.USER_INPUT):
            names.append("message")
        return {name: pause[name] for name in names if name in pause}


def inert(text: str) -> str:
    """Someone else's text as one short line, which mentions nobody and has no markup."""
    line = "".join(c if c.isprintable() else " " for c in text[:_LONGEST_TEXT])
    return line.translate(_LOOKALIKES).replace("://", ":\u2215\u2215") + "…" * (len(text) > _LONGEST_TEXT)


def _title(facts: JsonObject) -> str:
    first, count = facts["pauses"][0], facts["count"]
    what = f"{inert(first['tool'])} waits" if count == 1 else f"{count} calls wait"
    return f"{facts['occasion']}{first['agent']}: {what} for a decision"


def _body(facts: JsonObject, console: str | None) -> str:
    pauses = facts["pauses"]
    paragraphs = [f"Asked for by {inert(pauses[0].get('ownerName') or pauses[0]['owner'])}."]
    paragraphs += ("\n".join(_lines(pause, console)) for pause in pauses)
    if unlisted := facts["count"] - len(pauses):
        paragraphs.append(f"The inbox has {unlisted} more.")
    return "\n\n".join(paragraphs)


def _lines(pause: JsonObject, console: str | None) -> Iterator[str]:
    roles = " or ".join(pause["approvers"]) or "its owner"
    yield f"{inert(pause['tool'])} waits for {inert(roles)}."
    if "message" in pause:
        yield f'Message: "{inert(pause["message"])}"'
    if "arguments" in pause:
        yield f"Arguments: {inert(jsonvalue.dumps(pause['arguments']))}"
    if "expiresAt" in pause:
        yield f"It expires at {pause['expiresAt'][:16].replace('T', ' ')} UTC."
    yield pause_link(console, pause["id"]) if console else f"pausepoint inbox {pause['id']}"


class _Destination:
    # One at a time keeps them in order, and within what chat services allow.
    concurrency = 1

    def __init__(self, url: str, role: str, console: str | None) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigurationError(
                "PAUSEPOINT_NOTIFY needs the extra: pip install 'pausepoint[notify]'"
            ) from None

        self._console = console
        self.roles: set[str] = set()
        # The URL holds a password or a token, so it is kept out of the database and the log.
        self.address = f"announce:{jsonvalue.fingerprint(url)}"
        self.name = f'the destination of "{role}"'
        self._apprise = apprise.Apprise()
        service = apprise.Apprise.instantiate(url)
        if service is None or not self._apprise.add(service):
            raise ConfigurationError(
                f'PAUSEPOINT_NOTIFY: Apprise cannot use a URL of "{role}". '
                "`apprise --dry-run -vv -b test URL` says why."
            )
        # Apprise escapes text for a service that takes only Markdown, as Teams does, and that breaks the link.
        # What others wrote is inert already, so such a service gets the message as it is.
        text = apprise.NotifyFormat.TEXT
        self._format = None if service.resolve_format(text) == apprise.NotifyFormat.MARKDOWN else text

    def wants(self, pause: JsonObject) -> bool:
        return not self.roles.isdisjoint([EVERYONE, *pause["approvers"]])

    async def send(self, delivery: Delivery) -> Failure | None:
        facts = jsonvalue.loads(delivery.body)
        result = await self._apprise.async_notify(
            _body(facts, self._console), _title(facts), body_format=self._format, timeout=SEND_SECONDS
        )
        with result:
            return None if result else Failure(result.status.name.lower())
