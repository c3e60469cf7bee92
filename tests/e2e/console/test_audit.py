"""Finding records, taking them away, and a log that cannot be read."""

import csv
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import expect

from pausepoint.cli import main
from pausepoint.testing import call
from tests.e2e.console.window import ask, decide, field, press
from tests.support.shop import NO, REFUND, YES, Shop


def download(page, button, name):
    with page.expect_download() as started:
        press(page, button)
    assert started.value.suggested_filename == name
    return Path(started.value.path())


def test_search_a_period_a_link_downloads_and_a_garbled_entry(serve, visit, tmp_path):
    server = serve(Shop([call("refund", order=order, amount=1) for order in ("Kettle", "Lamp")]).agent)
    kettle, lamp = ask(server)
    decide(server.http, kettle, NO | {"note": "=1+1"})
    decide(server.http, lamp, YES)
    window = visit(server, at="/#/audit", timezone_id="UTC")
    page = window.page
    expect(window.records).to_have_count(2)
    expect(page.get_by_role("group", name="Rules and waits")).to_contain_text(re.compile(r"refund000.*\d s"))

    field(page, "Search").fill("kettle")
    expect(window.records).to_have_text([re.compile("Rejected.*Kettle")])
    spreadsheet = download(page, "These records as CSV", "shop.csv")
    [row] = csv.DictReader(spreadsheet.read_text("utf-8-sig").splitlines())
    assert "Kettle" in str(row) and not any(cell.startswith("=") for cell in row.values())
    assert main(["audit", "verify", str(download(page, "Verifiable export", "shop.json"))]) == 0

    window.records.get_by_role("link").click()
    expect(page).to_have_url(re.compile("#/audit/shop/call_"))
    page.reload()
    expect(window.records).to_have_text([re.compile("Kettle")])
    page.go_back()
    expect(field(page, "Search")).to_have_value("kettle")

    today = datetime.now(UTC).date()
    field(page, "From").fill(str(today + timedelta(days=2)))
    window.sees("None matches")
    window.sees("Nothing has been decided yet")
    field(page, "From").fill(str(today - timedelta(days=1)))
    expect(window.records).to_have_count(1)

    with closing(sqlite3.connect(tmp_path / "pausepoint.db")) as database, database:
        database.execute("UPDATE chap_entries SET data = substr(data, 9) WHERE data LIKE '%Lamp%'")
    field(page, "Search").fill("lamp")
    expect(window.alert).to_contain_text("The chain is broken")
    expect(window.records).to_have_count(0)
    expect(window.card("Verification")).to_contain_text("The chain is broken")


def test_a_decision_on_a_later_day_has_its_date(serve, visit):
    server = serve(Shop(REFUND).agent)
    decide(server.http, ask(server)[0], YES)

    def overnight(route):
        page = route.fetch().json()
        page["records"][0]["at"] = "2026-03-01T23:50:00.000Z"
        page["records"][0]["decisions"][0]["at"] = "2026-03-02T08:15:00.000Z"
        route.fulfill(json=page)

    window = visit(server, at="/#/inbox", timezone_id="UTC", locale="en-GB")
    window.page.route("**/api/audit/records?*", overnight)
    window.follow("Audit")
    expect(window.records.locator("time")).to_have_text(["23:50:00", "2 Mar 2026, 08:15:00"])
