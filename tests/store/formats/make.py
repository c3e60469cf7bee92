"""`python -m tests.store.formats.make` stores a database in the current format, as rows in <format>.json.

Run it once for each new migration. A released format's file is never made again: it stands for users' data.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from pausepoint import testing
from pausepoint.store.database import Database
from pausepoint.store.migrate import revisions
from pausepoint.store.tables import metadata
from tests.production.bank import ask
from tests.store.formats.agents import agents
from tests.support.server import SECRET, Server

REFUND = ask("refund", order="A1", amount=10)
DRINK = {"question": "Drink?", "options": [{"label": "Tea"}, {"label": "Coffee"}]}
OPEN = {
    ("shop", "confirmation"): REFUND,
    ("shop", "quorum"): ask("wire", amount=500),
    ("shop", "form"): ask("unlock", account="ada"),
    ("shop", "choice"): ask("ask_user", questions=[DRINK]),
    ("shop", "external"): ask("locate"),
    ("leader", "member"): ask("delegate", member="shop", task=ask("refund", order="T1", amount=3)),
    ("office", "turn"): "Write to Zoë.",
}
CLOSED = {
    "approved": {"approved": True},
    "edited": {"approved": True, "editedArgs": {"order": "A1", "amount": 5}, "note": "Half."},
    "declined": {"approved": False, "note": "Too late."},
}


def fill(server):
    for name, payload in CLOSED.items():
        page = server.page(name)
        page.say(REFUND)
        assert page.resume(payload).error is None
    page = server.page("cancelled")
    page.say(REFUND)
    server.http.post(f"{page.thread_url}/cancel").raise_for_status()
    streams = {name: server.page(name, agent=agent).say(text) for (agent, name), text in OPEN.items()}
    url = f"/api/pauses/{streams['quorum'].interrupts[0]['id']}/answer"
    endorsement = {"status": "resolved", "payload": CLOSED["approved"]}
    server.http_as("grace", "manager").post(url, json=endorsement).raise_for_status()


def main():
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/pausepoint.db"
        with (
            testing.serve(*agents([]), database_url=url, jwt_secret=SECRET) as client,
            Server(client.url, "shop", SECRET, None) as server,
        ):
            fill(server)
        with closing(Database(url)) as database, database.reading() as connection:
            rows = [
                json.dumps([table.name, dict(row)])
                for table in metadata.sorted_tables
                # It names the database that it was written in, and would make any other look like a restore.
                if table.name != "origin"
                for row in connection.execute(table.select()).mappings()
            ]
    Path(__file__).with_name(f"{revisions()[-1]}.json").write_text("[\n" + ",\n".join(rows) + "\n]\n")


if __name__ == "__main__":
    main()
