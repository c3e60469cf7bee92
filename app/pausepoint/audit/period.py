"""A span of time, as people type it. Nothing here does I/O."""

from datetime import UTC, date, datetime, time
from typing import NamedTuple, Self

from pausepoint.errors import InvalidRequest


class Period(NamedTuple):
    """Both ends are included. They are spelled like an entry's time, so the two compare as text."""

    since: str | None = None
    until: str | None = None

    @classmethod
    def parse(cls, since: object, until: object, names: tuple[str, str] = ("since", "until")) -> Self:
        """From ISO dates or times, in UTC unless they say otherwise. A date stands for the whole day."""
        period = cls(_moment(since, names[0], time.min), _moment(until, names[1], time.max))
        if period.since and period.until and period.since > period.until:
            raise InvalidRequest(f"{names[0]} must not be later than {names[1]}.")
        return period

    def holds(self, at: str) -> bool:
        return (self.since or at) <= at <= (self.until or at)


def seconds_between(earlier: str, later: str) -> float:
    return max((datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds(), 0)


def _moment(given: object, name: str, time_of_day: time) -> str | None:
    if given in (None, ""):
        return None
    text = str(given).strip().upper()
    try:
        is_date = len(text) <= len("2026-03-02")
        moment = (
            datetime.combine(date.fromisoformat(text), time_of_day)
            if is_date
            else datetime.fromisoformat(text)
        )
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"{name} must be an ISO date or time, such as 2026-03-02 or 2026-03-02T14:05:00Z."
        ) from None
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
