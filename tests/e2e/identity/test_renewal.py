from playwright.sync_api import expect

from tests.e2e.console.window import Window, field, press
from tests.e2e.identity.test_story import sign_in
from tests.support.oidc import GRACE
from tests.support.shop import Shop

# Chromium often gives a tab the lock before it shows what the last holder stored. This makes that happen every time.
LAGGING_STORAGE = """() => {
  const older = new Map(Object.entries(localStorage).filter(([key]) => key.endsWith(":session")));
  addEventListener("storage", ({ key }) => setTimeout(() => older.delete(key), 100));
  const { getItem, setItem, removeItem } = Storage.prototype;
  Object.assign(Storage.prototype, {
    getItem(key) { return (this === localStorage && older.get(key)) || getItem.call(this, key); },
    setItem(key, value) { older.delete(key); setItem.call(this, key, value); },
    removeItem(key) { older.delete(key); removeItem.call(this, key); },
  });
}"""
# No tab renews until both are waiting to.
HOLD_RENEWALS = """() => void navigator.locks.request("pausepoint.renewal", async () => {
  while ((await navigator.locks.query()).pending.length < 2);
})"""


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
        # A poll that comes just after signing out has no token.
        refused = route.request.headers.get("authorization") == old
        route.continue_(headers={"authorization": "Bearer expired"} if refused else None)

    renewals = []
    first.context.on("request", lambda request: request.url.endswith("/renew") and renewals.append(request))
    first.context.route("**/api/**", expire)
    first.evaluate(HOLD_RENEWALS)
    for page in (first, second):
        page.evaluate(LAGGING_STORAGE)
        Window(page).follow("Closed")
    for page in (first, second):
        Window(page).sees("Nothing is closed yet")
    assert len(renewals) == 1

    with first.expect_request("**/_auth/end") as ending:
        press(first, "Sign out")
    for page in (first, second):
        expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    assert server.http.post("/_auth/renew", json=ending.value.post_data_json).status_code == 401
