"""The web page, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving
from toy import Mirror

from dragoman import Translation

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, on the PATH or named by $CHROMIUM")


class WithAlternatives(Mirror):
    def __init__(self, source, target):
        super().__init__()
        self.source, self.target = source, target

    def nbest(self, texts, n, **options):
        return [[best, Translation(f"<i>{best.text}", 0, 0)][:n] for (best,) in super().nbest(texts, n)]


@pytest.fixture(scope="module")
def site():
    directions = ("en", "de"), ("de", "en"), ("ar", "en")
    with serving(*(WithAlternatives(*own) for own in directions), keys=["key"]) as client, sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET), str(client.base_url)


@pytest.fixture
def page(site):
    browser, address = site
    page, faults = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    page.goto(address)
    page.get_by_label("API key").fill("key")
    page.get_by_label("Source language").select_option("en")
    yield page
    page.close()
    assert faults == []


def type_in(page, text, expected):
    page.get_by_label("Text to translate").fill(text)
    expect(page.locator("#translation")).to_have_text(expected)


def test_it_translates_as_you_type_and_lights_linked_words(page):
    type_in(page, "one two three", "THREE TWO ONE")
    page.locator("#translation span").first.hover()
    expect(page.locator(".lit")).to_have_text(["three", "THREE"])
    page.locator("#shadow span").first.hover(force=True)
    expect(page.locator(".lit")).to_have_text(["one", "ONE"])


def test_text_stays_text(page):
    type_in(page, "<img src=x onerror=alert(1)>", "ONERROR=ALERT(1)> SRC=X <IMG")
    expect(page.locator("#alternatives")).to_contain_text("<i>")
    assert page.locator("main img, main i").count() == 0


def test_the_keyboard_is_enough(page):
    type_in(page, "one two", "TWO ONE")
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".lit")).to_have_text(["one", "ONE"])
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#translation")).to_have_text("<i>TWO ONE")
    page.keyboard.press("Alt+s")
    expect(page.locator("#translation")).to_have_text("ONE <I>TWO")
    assert (page.input_value("#source"), page.input_value("#target")) == ("de", "en")


def test_a_file_is_translated_and_a_refusal_is_shown(page):
    page.set_input_files("#file", {"name": "a.md", "mimeType": "text/plain", "buffer": b"one *two*"})
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a_de.md").click()
    assert download.value.path().read_text() == "*TWO* ONE"
    page.get_by_label("API key").fill("wrong")
    page.get_by_label("Text to translate").fill("one")
    expect(page.get_by_role("alert")).to_have_text("Invalid API key.")


def test_a_phone_shows_the_panes_one_above_the_other_and_arabic_from_the_right(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_label("Source language").select_option("auto")
    page.get_by_label("Target language").select_option("en")
    type_in(page, f"الباب مفتوح {'8' * 60}", f"{'8' * 60} مفتوح الباب")
    expect(page.locator("#source option").first).to_have_text("Arabic (detected)")
    first, second = (page.locator("#shadow span").nth(place).bounding_box() for place in (0, 1))
    upper, lower = (pane.bounding_box() for pane in page.locator(".pane").all())
    assert first["x"] > second["x"] and lower["y"] >= upper["y"] + upper["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
