from pathlib import Path

import pytest

from tests.e2e.console.scene import SETTINGS, Scene
from tests.e2e.console.window import Window
from tests.support.browser import DESKTOP, PHONE

AXE = Path(__file__).with_name("node_modules") / "axe-core" / "axe.min.js"
SERIOUS_FINDINGS = """async (options) =>
  (await axe.run({ resultTypes: ["violations"], preload: false, ...options })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))"""
# The dark theme changes colours and nothing else.
RULES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}}


def test_no_screen_has_a_serious_finding_in_either_theme_at_either_size(serve, browser):
    if not AXE.exists():
        pytest.skip("axe-core is not installed; run tests/setup.sh")
    scene = Scene()
    scene.fill(serve(*scene.agents, **SETTINGS))
    page = browser.open()
    page.add_init_script(path=AXE)
    findings = []
    for screen in scene.tour(page):
        for device in (PHONE, DESKTOP):
            page.set_viewport_size(device["viewport"])
            assert Window(page).fits(), (screen, device)
            for scheme, options in RULES.items():
                page.emulate_media(color_scheme=scheme)
                found = page.evaluate(SERIOUS_FINDINGS, options)
                findings += [
                    f"{screen}, {scheme}, {device['viewport']['width']} px: {each}" for each in found
                ]
    assert not findings, "\n".join(findings)
