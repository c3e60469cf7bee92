from playwright.sync_api import expect

from tests.e2e.console.window import Window, field, press
from tests.e2e.identity.test_story import sign_in
from tests.support.oidc import GRACE
from tests.support.shop import Shop


def test_tabs_that_share_a_sign_in_renew_it_once_and_signing_out_revokes_it(serve, provider, browser):
    server = serve(Shop().agent, **provider.settings)
    first = browser.open(f"{server.url}/#/inbox")
    field(first, "Stay signed in on this device").check()
    with first.expect_request("**/api/pauses/counts") as counting:
        sign_in(first, GRACE)
    old = counting.value.headers["authorization"]
    second = first.context.new_page()
    second.goto(f"{server.url}/#/inbox")
    Window(second).sees("Nothing is waiting")

    def expire(route):
        refused = route.request.headers["authorization"] == old
        route.continue_(headers={"authorization": "Bearer expired"} if refused else None)

    renewals = []
    first.context.on("request", lambda request: request.url.endswith("/renew") and renewals.append(request))
    first.context.route("**/api/**", expire)
    for page in (first, second):
        Window(page).follow("Closed")
    for page in (first, second):
        Window(page).sees("Nothing is closed yet")
    assert len(renewals) == 1

    with first.expect_request("**/_auth/end") as ending:
        press(first, "Sign out")
    for page in (first, second):
        expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    assert server.http.post("/_auth/renew", json=ending.value.post_data_json).status_code == 401
