"""The page in a real browser with no network."""

import shutil

import pytest

from tests.report.logs import Log

SCRIPT = "<script>document.title = 'ran'</script><img src=x>"
ARMS = [SCRIPT, r"$\frac{1}$ _a", "料金", "w" * 200, *(f"arm {n}" for n in range(8))]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("install chromium to test the page")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    log = Log(ARMS, router=f"</title>{SCRIPT}", baseline=SCRIPT)
    log.play(1500, dict.fromkeys(ARMS, 0.7), ARMS[1], dict.fromkeys(ARMS, 2e-5), audit=0.5)
    report, path = log.report(), tmp_path_factory.mktemp("page") / "report.html"
    report.save(path)
    return report, path


@pytest.mark.parametrize("width", [1280, 800, 360])
def test_the_page_is_whole_inert_and_fits_the_screen(browser, saved, width):
    report, path = saved
    page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri(), timeout=120_000)

    assert requests == [path.as_uri()]
    assert complaints == []
    assert page.inner_text("h1") == report.verdict
    assert page.locator("h1").bounding_box()["y"] < 300
    assert page.locator(".arms tbody th").all_inner_texts() == ARMS
    assert page.locator("script").count() == 0
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert drawn == [True] * 11
    assert page.evaluate("document.documentElement.scrollWidth") <= width
