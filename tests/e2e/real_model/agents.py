from pathlib import Path

from pausepoint import Agent, tool


@tool(requires_confirmation=True)
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    with Path("outbox.txt").open("a") as outbox:
        print(to, file=outbox)
    return f"Queued for {to}"


assistant = Agent(name="assistant", instructions="You send emails for the user.", tools=[send_email])
