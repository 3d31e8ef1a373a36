"""Chromium on the board of a service that `crew` runs."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import board
from tests.support.installed import from_npm, headless_chromium

FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
SCREENS = {
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True, "color_scheme": "dark"},
    "desktop": {"viewport": {"width": 1280, "height": 900}, "color_scheme": "light"},
}
AUDIT = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .map(one => `${one.id}: ${one.nodes.map(node => node.html).join(" ")}`)"""
expect.set_options(timeout=30_000)


@contextmanager
def launched():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=headless_chromium(), args=FLAGS)


class Tab:
    """When it closes, no page may have logged an error or asked another host for anything."""

    def __init__(self, browser, crew, screen, **options):
        self.crew, self.origin, self.faults = crew, f"http://127.0.0.1:{crew.port}", []
        self._width = SCREENS[screen]["viewport"]["width"]
        self.page = page = browser.new_context(**SCREENS[screen], **options).new_page()
        page.on("console", lambda said: said.type in ("error", "warning") and self.faults.append(said.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("request", lambda asked: asked.url.startswith(self.origin) or self.faults.append(asked.url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()
        assert not self.faults, self.faults

    def sign_in(self, sender=board.OWNER):
        board.stranger(self.crew).get("/health")
        self.page.goto(board.link(self.crew, sender))
        self.page.get_by_role("button", name="Sign in").click()
        self.page.wait_for_url("**/board/")
        return self

    def open(self, path=""):
        assert self.page.goto(f"{self.origin}/board/{path}").status == 200

    def follow(self, link):
        with self.page.expect_navigation():
            self.page.get_by_role("link", name=link).first.click()

    def card(self, words):
        return self.page.get_by_role("article").filter(has_text=words)

    def press(self, label, said, within=None):
        """Press a button, and wait until the page shows what came of it."""
        (within or self.page).get_by_role("button", name=label).first.click()
        expect(self.page.get_by_role("status")).to_contain_text(said)
        expect(self.page.locator("[aria-busy]")).to_have_count(0)
        self.page.keyboard.press("Escape")

    def unfold(self, summary, within=None):
        found = (within or self.page).locator("summary", has_text=summary).first
        found.click()
        return found.locator("..")

    def shows(self, *texts):
        for text in texts:
            expect(self.page.get_by_role("main")).to_contain_text(text, use_inner_text=True)

    def check(self):
        """The page as it stands fits the screen, and axe-core finds nothing."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(from_npm("axe-core/axe.min.js").read_text())
        violations = self.page.evaluate(AUDIT)
        assert not violations, violations
        assert self.page.evaluate("document.documentElement.scrollWidth") <= self._width
