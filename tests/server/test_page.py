"""The web page, in Chromium, at the size of a desktop and of a phone."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving
from toy import Mirror

from dragoman import Translation
from dragoman.formats.languages import Direction
from dragoman.memory.store import TranslationMemory
from dragoman.translators.confidence import ConfidenceModel
from dragoman.translators.memory import WithMemory

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREENS = {
    "desktop": {"viewport": {"width": 1100, "height": 700}},
    "phone": {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True},
}
TYPING_PAUSE_MS = 300
LONG_WAIT_MS = 10_000
BAD_GATEWAY = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
ENGLISH = "The weather is very nice today and we are going for a walk"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, on the PATH or named by $CHROMIUM")


class LineMirror(Mirror):
    """Mirrors each line and keeps the spaces around it. Its alternative moves the last word to the front, marked."""

    def __init__(self, source, target):
        super().__init__()
        self.source = source
        self.target = target

    def nbest(self, texts, n, **options):
        return [[self.rewrite(text, mirror), self.rewrite(text, rotate)][:n] for text in texts]

    def rewrite(self, text, reorder):
        translation = ""
        links = []
        for indent, line, trail in re.findall(r"(\s*)(\S(?:.*\S)?)(\s*)", text):
            translation += indent
            offset = len(re.findall(r"[^ \t]+", translation + "x")) - 1
            words = reorder(list(enumerate(line.upper().split(" "))))
            links += [(offset + source, offset + target) for target, (source, _) in enumerate(words)]
            translation += " ".join(word for _, word in words) + trail
        return Translation(translation, 0.0, 0.0, alignment=tuple(links))


def mirror(words):
    return words[::-1]


def rotate(words):
    position, word = words[-1]
    return [(position, f"<i>{word}"), *words[:-1]]


@pytest.fixture(scope="module")
def server():
    translators = [LineMirror("en", "de"), LineMirror("de", "en"), LineMirror("ar", "en")]
    with serving(*translators, keys=["key"], characters=2000, body_bytes=2**16) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        # Under a locale without Unicode, Chromium cannot give a download its name.
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET, env=os.environ | {"LC_ALL": "C.UTF-8"})


@pytest.fixture(scope="module", params=SCREENS)
def tab(browser, request):
    """All the tests of a size share one tab, since opening a tab takes longer than a test."""
    context = browser.new_context(**SCREENS[request.param], permissions=["clipboard-read", "clipboard-write"])
    context.clock.install()
    expect.set_options(timeout=30_000)
    yield context.new_page()
    context.close()


@pytest.fixture
def page(tab, server):
    """The page, with the key entered and English to German selected."""
    address = str(server.base_url)
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.removeprefix("blob:").startswith(address) or faults.append(request.url),
        "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.goto(address)
    tab.select_option("#source", "en")
    tab.fill("#key", "key")
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert tab.evaluate("sessionStorage.clear(), localStorage.length + document.cookie.length") == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
    assert faults == []


def type_in(page, text, expected=None):
    page.fill("#text", text)
    page.clock.fast_forward(TYPING_PAUSE_MS)
    if expected is not None:
        expect(page.locator("#translation")).to_have_js_property("textContent", expected)


def hold(page, pattern):
    """Keeps requests from the server, and returns the list in which their routes gather."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def wait_for_routes(page, routes, count):
    for _ in range(3000):
        if len(routes) >= count:
            return
        page.wait_for_timeout(10)
    pytest.fail(f"Only {len(routes)} of {count} requests came.")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def point_at(page, pane, word):
    box = page.locator(f"{pane} span").get_by_text(word, exact=True).bounding_box()
    is_phone = page.viewport_size == SCREENS["phone"]["viewport"]
    point = page.touchscreen.tap if is_phone else page.mouse.move
    point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def direction(page):
    return page.input_value("#source"), page.input_value("#target")


def choose_file(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "application/octet-stream", "buffer": content})


def drop_files(page, contents):
    script = """(contents) => {
        const dataTransfer = new DataTransfer();
        for (const [name, text] of Object.entries(contents)) dataTransfer.items.add(new File([text], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, contents)


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=f"Download {name}").click()
    assert started.value.suggested_filename == name
    return started.value.path().read_text(encoding="utf-8")


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_linked_words_light_on_either_side_and_across_line_breaks(page):
    type_in(page, "one two\nthree four\n\n five six", "TWO ONE\nFOUR THREE\n\n SIX FIVE")
    for pane, word in ("#translation", "ONE"), ("#shadow", "three"), ("#translation", "SIX"), ("#shadow", "two"):
        point_at(page, pane, word)
        expect(page.locator(".lit")).to_have_text([word.lower(), word.upper()])
    assert page.text_content("#shadow") == page.input_value("#text")


def test_links_work_in_a_picked_alternative_and_text_stays_text(page):
    type_in(page, "<img src=x> two", "TWO SRC=X> <IMG")
    press(page, "<i>TWO <IMG SRC=X>")
    point_at(page, "#translation", "<IMG")
    expect(page.locator(".lit")).to_have_text(["<img", "<IMG"])
    point_at(page, "#shadow", "two")
    expect(page.locator(".lit")).to_have_text(["two", "<i>TWO"])
    press(page, "TWO SRC=X> <IMG")
    point_at(page, "#translation", "TWO")
    expect(page.locator(".lit")).to_have_text(["two", "TWO"])
    assert page.locator("main img, main i").count() == 0
    answer = {"translatedText": "A B", "alternatives": ["C D"], "alternativeAlignments": [[[0, 1], [1, 0]]]}
    page.route("**/translate", lambda route: route.fulfill(json=answer))
    type_in(page, "one two", "A B")
    press(page, "C D")
    point_at(page, "#translation", "C")
    expect(page.locator(".lit")).to_have_text(["two", "C"])


def test_the_keyboard_is_enough(page):
    type_in(page, "one two", "TWO ONE")
    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".lit")).to_have_text(["one", "ONE"])
    expect(page.locator("#spoken-link")).to_have_text("ONE: one")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#translation")).to_have_text("<i>TWO ONE")
    page.keyboard.press("Alt+s")
    expect(page.locator("#translation")).to_have_text("ONE <I>TWO")
    assert direction(page) == ("de", "en")
    page.keyboard.press("Control+z")
    assert (page.input_value("#text"), direction(page)) == ("one two", ("en", "de"))


def test_a_swap_keeps_the_text_while_its_translation_is_missing_stale_or_failed(page):
    hold(page, "**/translate")
    type_in(page, "first")
    page.click("#swap")
    assert (page.input_value("#text"), direction(page)) == ("first", ("de", "en"))
    page.unroute("**/translate")
    type_in(page, "first words", "WORDS FIRST")
    routes = hold(page, "**/translate")
    type_in(page, "first words and more")
    wait_for_routes(page, routes, 1)
    page.click("#swap")
    assert page.input_value("#text") == "first words and more"
    wait_for_routes(page, routes, 2)
    routes[1].fulfill(**BAD_GATEWAY)
    expect(page.get_by_role("alert")).to_contain_text("502")
    page.click("#swap")
    assert page.input_value("#text") == "first words and more"


def test_typed_text_survives_a_double_click_an_edit_after_a_swap_and_a_reload(page):
    type_in(page, "my own words", "WORDS OWN MY")
    page.dblclick("#swap")
    assert (page.input_value("#text"), direction(page)) == ("my own words", ("en", "de"))
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")
    page.click("#swap")
    page.fill("#text", "WORDS OWN MY edited")
    page.reload()
    expect(page.locator("#translation")).to_have_text("EDITED MY OWN WORDS")
    assert direction(page) == ("de", "en")
    press(page, "my own words")
    assert (page.input_value("#text"), direction(page)) == ("my own words", ("en", "de"))
    expect(page.locator("#drafts button")).to_have_text(["WORDS OWN MY edited"])
    press(page, "Forget earlier texts")
    assert "edited" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_no_run_of_swaps_undos_and_picks_loses_typed_text(page):
    actions = ["type", "swap", "swap", "settled swap", "undo", "pick"] * 3
    random.Random(3).shuffle(actions)
    typed = set()
    for step, action in enumerate(["type", "settled swap", "type", *actions]):
        if action == "type":
            text = page.input_value("#text")
            # Typing on is the user's own change, so from then on the text is kept in its longer form.
            typed = typed - {text} | {f"{text}word{step}"}
            page.fill("#text", f"{text}word{step}")
        elif action == "pick":
            page.evaluate("document.querySelector('#drafts li:last-child button')?.click()")
        elif action == "undo":
            page.dispatch_event("#text", "keydown", {"key": "z", "ctrlKey": True})
        else:
            if action == "settled swap":
                page.clock.fast_forward(TYPING_PAUSE_MS)
                expect(page.locator("#remark")).to_be_empty()
            page.keyboard.press("Alt+s")
        assert typed <= {page.input_value("#text"), *page.locator("#drafts button").all_text_contents()}
    assert len(typed) > 1


def test_a_refused_key_is_pointed_at_and_a_good_one_is_remembered(page):
    page.fill("#key", "")
    type_in(page, "one two\n" * 40)
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    expect(page.locator("#key")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("#text")).to_be_focused()
    press(page, "Enter the key")
    expect(page.locator("#key")).to_be_in_viewport()
    page.keyboard.insert_text("wrong")
    choose_file(page, "a.txt", b"one two")
    expect(page.locator("#uploads")).to_contain_text("does not accept this API key")
    page.fill("#key", " key ")
    page.press("#key", "Enter")
    expect(page.get_by_role("link", name="Download a_de.txt")).to_be_visible()
    page.reload()
    expect(page.locator("#translation")).to_contain_text("TWO ONE")
    expect(page.get_by_role("alert")).to_be_empty()


def test_an_error_is_in_view_with_a_retry_and_the_last_translation_stays(page):
    type_in(page, "one two", "TWO ONE")
    routes = hold(page, "**/translate")
    type_in(page, "a long text\n" * 50)
    failures = {
        "not available (status 502)": lambda route: route.fulfill(**BAD_GATEWAY),
        "cannot be reached": lambda route: route.abort(),
        "could not be read": lambda route: route.fulfill(body="<form>Sign in</form>"),
    }
    for count, (message, fail) in enumerate(failures.items(), 1):
        wait_for_routes(page, routes, count)
        fail(routes[-1])
        expect(page.get_by_role("alert")).to_contain_text(message)
        page.evaluate("(top) => scrollTo({ top })", (count - 1) * 800)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        assert page.text_content("#translation") == "TWO ONE"
        assert "earlier translation" in page.text_content("#result")
        press(page, "Try again")
    wait_for_routes(page, routes, 4)
    routes[-1].continue_()
    expect(page.locator("#translation")).to_contain_text("TEXT LONG A")
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_hung_server_is_reported_and_can_be_asked_again(page):
    type_in(page, "one two", "TWO ONE")
    routes = hold(page, re.compile("/translate(_file)?$"))
    type_in(page, "three four")
    choose_file(page, "a.txt", b"five")
    wait_for_routes(page, routes, 2)
    page.clock.fast_forward(LONG_WAIT_MS)
    expect(page.get_by_role("alert")).to_contain_text("not answered")
    expect(page.locator("#uploads")).to_contain_text("not answered")
    expect(page.locator("#translation")).to_have_text("TWO ONE")
    page.click("#remedy")
    page.click("#uploads .retry")
    wait_for_routes(page, routes, 4)
    for route in routes[2:]:
        route.continue_()
    expect(page.locator("#translation")).to_have_text("FOUR THREE")
    expect(page.get_by_role("link", name="Download a_de.txt")).to_be_in_viewport()


def test_text_typed_while_the_page_cannot_start_is_kept(page):
    page.route("**/languages", lambda route: route.fulfill(**BAD_GATEWAY), times=2)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("502")
    page.fill("#text", "one two")
    page.reload()
    press(page, "Try again")
    expect(page.locator("#translation")).to_have_text("TWO ONE")


def test_a_late_answer_never_replaces_that_to_a_later_text_or_language(page):
    routes = hold(page, "**/translate")
    type_in(page, "one")
    wait_for_routes(page, routes, 1)
    page.select_option("#source", "de")
    wait_for_routes(page, routes, 2)
    routes[1].fulfill(json={"translatedText": "from German"})
    expect(page.locator("#translation")).to_have_text("from German")
    type_in(page, "one two")
    wait_for_routes(page, routes, 3)
    type_in(page, "", "")
    for route in routes[0], routes[2]:
        route.fulfill(json={"translatedText": "late"})
    page.clock.fast_forward(LONG_WAIT_MS)
    assert (page.text_content("#translation"), page.text_content("#message")) == ("", "")


def test_an_input_method_is_not_disturbed_while_it_composes(page):
    type_in(page, "one two", "TWO ONE")
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": "とう", "selectionStart": 2, "selectionEnd": 2})
    page.keyboard.press("Alt+s")
    session.send("Input.insertText", {"text": "東"})
    session.detach()
    page.clock.fast_forward(TYPING_PAUSE_MS)
    expect(page.locator("#translation")).to_have_text("TWO東 ONE")
    assert direction(page) == ("en", "de")


def test_text_in_the_target_language_is_said_to_be_so(page):
    for source in ("auto", "de"):
        page.select_option("#source", source)
        page.select_option("#target", "en")
        type_in(page, ENGLISH)
        expect(page.get_by_role("alert")).to_contain_text("in English already")
        assert page.text_content("#translation") != ENGLISH
        press(page, "Translate into German")
        expect(page.get_by_role("alert")).to_be_empty()
        assert (page.input_value("#text"), direction(page)) == (ENGLISH, ("en", "de"))
    type_in(page, "HELLO")
    expect(page.locator("#result")).to_contain_text("came back unchanged")


def test_line_breaks_do_not_take_a_text_over_the_limit(page):
    text = f"a {'8' * 97}\n" * 20
    type_in(page, text, f"{'8' * 97} A\n" * 20)
    type_in(page, text + "c")
    expect(page.get_by_role("alert")).to_contain_text("2,000 characters")


def test_copy_gives_the_translation_of_the_present_text_or_nothing(page):
    type_in(page, "one two", "TWO ONE")
    routes = hold(page, "**/translate")
    page.fill("#text", "one two\nthree")
    page.click("#copy")
    wait_for_routes(page, routes, 1)
    routes[0].continue_()
    expect(page.locator("#translation")).to_contain_text("THREE")
    expect(page.locator("#copied")).to_have_text("Copied.")
    assert clipboard(page) == "TWO ONE\nTHREE"
    page.fill("#text", "four")
    page.click("#copy")
    wait_for_routes(page, routes, 2)
    routes[1].abort()
    expect(page.locator("#copied")).to_have_text("Nothing was copied.")
    assert clipboard(page) == "TWO ONE\nTHREE"
    # A page that is not served by HTTPS has no clipboard object.
    page.unroute("**/translate")
    page.evaluate("window.reader = navigator.clipboard, Object.defineProperty(navigator, 'clipboard', {}), 0")
    type_in(page, "five six", "SIX FIVE")
    page.click("#copy")
    expect(page.locator("#copied")).to_have_text("Copied.")
    assert page.evaluate("reader.readText()") == "SIX FIVE"


def test_each_dropped_file_is_translated_under_its_own_name_and_cannot_expire(page):
    drop_files(page, {"हिन्दी.md": "one *two*", "50% #1.txt": "three four", "broken.json": '{"a": '})
    expect(page.locator("#uploads .error .actions")).to_be_in_viewport(ratio=0.9)
    drop_files(page, {"last.txt": "five six"})
    expect(page.get_by_role("link")).to_have_count(3)
    page.route("**/download_file/*", lambda route: route.fulfill(status=404, json={"error": "It has expired."}))
    assert download(page, "हिन्दी_de.md") == "*TWO* ONE"
    assert download(page, "last_de.txt") == "SIX FIVE"
    choose_file(page, "gone.txt", b"seven")
    expect(page.locator("#uploads")).to_contain_text("It has expired.")
    page.unroute("**/download_file/*")
    page.locator("#uploads li", has_text="gone.txt").get_by_role("button", name="Try again").click()
    expect(page.get_by_role("link")).to_have_count(4)
    press(page, "Remove gone.txt")
    expect(page.get_by_role("link")).to_have_count(3)


def test_a_file_that_was_left_untranslated_wholly_or_in_part_is_said_to_be_so(page):
    choose_file(page, "numbers.json", b'{"a": 1}')
    expect(page.locator("#uploads")).to_contain_text("numbers.json It holds nothing to translate.")
    page.select_option("#source", "auto")
    page.select_option("#target", "en")
    choose_file(page, "english.txt", ENGLISH.encode())
    expect(page.locator("#uploads")).to_contain_text("in English already")
    expect(page.get_by_role("link")).to_have_count(0)
    page.select_option("#target", "de")
    press(page, "Try again")
    expect(page.get_by_role("link", name="Download english_de.txt")).to_be_in_viewport()

    def add_omission(route):
        route.fulfill(json=route.fetch().json() | {"omissions": ["line 7: a <b>damaged</b> cue"]})

    page.route("**/translate_file", add_omission)
    choose_file(page, "a.txt", b"one two")
    expect(page.get_by_text("line 7: a <b>damaged</b> cue")).to_be_in_viewport()
    expect(page.get_by_role("link", name="Download a_de.txt")).to_be_visible()


def test_the_encoding_of_a_file_can_be_picked_on_the_page(page):
    choose_file(page, "фильм.srt", "1\n00:00:01,000 --> 00:00:02,000\nдобрый вечер\n".encode("cp1251"))
    page.get_by_label("Encoding of фильм.srt").select_option("windows-1251")
    expect(page.locator("#uploads")).to_contain_text("добрый вечер")
    assert not re.search("--encoding|upload", page.inner_text("main"))
    encodings = page.locator("#uploads option").evaluate_all("(options) => options.map((option) => option.value)")
    samples = {encoding: list("été".encode(encoding, "ignore") + "ok".encode(encoding)) for encoding in encodings}
    decode = "(samples) => samples.map(([name, bytes]) => new TextDecoder(name).decode(new Uint8Array(bytes)))"
    previews = page.evaluate(decode, [*map(list, samples.items())])
    assert previews == [bytes(sample).decode(encoding) for encoding, sample in samples.items()]
    press(page, "Try again")
    assert "ВЕЧЕР ДОБРЫЙ" in download(page, "фильм_de.srt")


def test_a_refused_file_is_named_with_something_to_do(page):
    for name, content in ("my notes.json", b'{"a": '), ("slides.pdf", b"%PDF"), ("big.txt", b"a" * 2**17):
        choose_file(page, name, content)
        card = page.locator("#uploads .error", has_text=name)
        expect(card.get_by_role("button", name="Choose another file")).to_be_in_viewport()
    page.route("**/translate_file", lambda route: route.fulfill(**BAD_GATEWAY), times=1)
    choose_file(page, "fine.json", json.dumps({"a": "one two"}).encode())
    card = page.locator("#uploads li", has_text="fine.json")
    expect(card).to_contain_text("not available (status 502)")
    assert not re.search(r"upload\.|--\w|Unexpected token", page.inner_text("main"))
    card.get_by_role("button", name="Try again").click()
    expect(card.get_by_role("link", name="Download fine_de.json")).to_be_visible()


def test_arabic_runs_from_the_right_and_a_phone_stacks_the_panes(page):
    page.select_option("#source", "auto")
    page.select_option("#target", "en")
    type_in(page, f"الباب مفتوح {'8' * 60}", f"{'8' * 60} مفتوح الباب")
    expect(page.locator("#source option").first).to_have_text("Arabic (detected)")
    first, second = (page.locator("#shadow span").nth(place).bounding_box() for place in (0, 1))
    upper, lower = (pane.bounding_box() for pane in page.locator("#panes .pane").all())
    assert first["x"] > second["x"]
    assert (lower["y"] >= upper["y"] + upper["height"]) == (page.viewport_size == SCREENS["phone"]["viewport"])


@pytest.fixture
def learning_page(tab):
    """The page of a server that learns, and that is sure only of what resembles its one stored pair."""
    memory = TranslationMemory.of(
        [("The <i>red door is open now", "Die rote Tür ist jetzt offen")], Direction("en", "de")
    )
    model = ConfidenceModel(bias=30, weights={"similarity": 100})
    with serving(WithMemory(LineMirror("en", "de"), memory, confidence_model=model), learns=True) as client:
        errors = []
        tab.on("pageerror", errors.append)
        tab.goto(str(client.base_url))
        yield tab
        tab.remove_listener("pageerror", errors.append)
        tab.unroute_all(behavior="ignoreErrors")
        tab.evaluate("sessionStorage.clear()")
        assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"] and errors == []


def test_doubts_and_the_nearest_pair_are_shown_and_a_correction_is_saved_by_mouse_and_by_keyboard(learning_page):
    page = learning_page
    type_in(page, "The blue door is open now\nGo home", "NOW OPEN IS DOOR BLUE THE\nHOME GO")
    expect(page.locator("#translation .doubtful")).to_have_text(["HOME", "GO"])
    expect(page.locator("#doubts del")).to_have_text(["<i>red"])
    expect(page.locator("#doubts ins")).to_have_text(["blue"])
    expect(page.locator("#doubts")).to_contain_text("Die rote Tür ist jetzt offen")

    press(page, "Correct")
    page.fill("#correction-text", "Die blaue Tür ist offen\nGeh <b>heim")
    page.route("**/suggest", lambda route: route.fulfill(**BAD_GATEWAY), times=1)
    press(page, "Save")
    expect(page.locator("#correction-state")).to_contain_text("Not saved")
    page.reload()
    press(page, "Save")
    expect(page.locator("#correction")).to_be_hidden()
    type_in(page, "Go home", "Geh <b>heim")
    expect(page.locator("#doubts")).to_have_text("From the memory")

    page.focus("#copy")
    for key in ("Tab", "Enter", "Control+a", *"Ab", "Control+Enter"):
        page.keyboard.press(key)
    expect(page.locator("#translation")).to_have_text("Ab")
    expect(page.locator("#translation")).to_be_focused()


def test_a_catalogue_is_reviewed_worst_first_and_downloaded(learning_page):
    page = learning_page
    messages = {"Done": "Fertig", "The old red door is open now": "", "Go home": ""}
    catalogue = "".join(f'msgid "{source}"\nmsgstr "{target}"\n\n' for source, target in messages.items())
    page.set_input_files("#file", {"name": "app.po", "mimeType": "text/plain", "buffer": catalogue.encode()})
    press(page, "Review app_de.po")
    expect(page.locator("#segments .source")).to_have_text(list(messages)[::-1])
    for key in ("Control+a", *"Heim", "Control+Enter"):
        page.keyboard.press(key)
    second = page.locator("#segments li").nth(1)
    expect(second.locator("textarea")).to_be_focused()
    second.locator("textarea").fill("Die alte Tür ist offen")
    second.get_by_role("button").click()
    expect(page.locator("#segments .state")).to_have_text(["Saved and learnt.", "Saved and learnt.", ""])
    expect(page.locator("#review-progress")).to_contain_text("3 of 3")
    with page.expect_download() as download:
        page.press("#review-download", "Enter")
    reviewed = Path(download.value.path()).read_text("utf-8")
    assert 'msgstr "Heim"' in reviewed and "Die alte Tür" in reviewed and "fuzzy" not in reviewed
    type_in(page, "Go home", "Heim")
