"""The page in headless Chromium."""

import shutil

import pytest
from report_samples import MARKUP, full_result, region, result

playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the browser tests need Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's page. Afterwards, there must have been no console message and no other request."""
    noise, pages = [], []

    def open_page(built, **context):
        address = built.write_report(tmp_path / "r.html").reports["html"].as_uri()
        pages.append(page := browser.new_page(offline=True, **context))
        page.on("console", noise.append)
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == address or noise.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert noise == []


def mixed():
    return result("rejected", 4, regions=tuple(map(region, range(4), ["proven", "proven", "structural", "rejected"])))


def visible_groups(page):
    return page.locator(".group:visible > summary > .tag:first-child").all_inner_texts()


def test_filters_and_links(visit):
    page = visit(mixed())
    assert visible_groups(page) == ["rejected", "structural", "proven"]
    page.click("button[data-status=structural]")
    assert visible_groups(page) == ["structural"]
    page.fill("#region-search", "GEMM1")
    assert visible_groups(page) == []
    assert page.is_visible("#no-region")
    page.click("button[data-status='']")
    assert visible_groups(page) == ["proven"]
    assert page.locator(".region:not([hidden])").evaluate_all("all => all.map(r => r.id)") == ["region-1"]

    page.click(".map a[href='#region-0'] path.flow")
    assert page.is_visible("#region-0 figure svg >> nth=0")
    assert page.input_value("#region-search") == ""

    page.click("#matches summary")
    page.fill("#pair-search", "relu2")
    assert page.locator("#pairs tbody tr:visible").count() == 1


def test_queries_open_in_place_and_the_theme_follows_the_system_or_the_button(visit):
    page = visit(result("proven"), color_scheme="dark")
    page.click("#region-0 .queries a")
    assert "(assert (< x x))" in page.inner_text("#region-0 pre")

    def brightness():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor").split(",")[1])

    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200


def test_markup_in_names_stays_text_and_fits_a_phone(visit):
    page = visit(full_result("rejected", MARKUP), viewport={"width": 390, "height": 800})
    assert page.locator("img, #INJECTED").count() == 0
    assert "<b id=INJECTED>" in page.inner_text(".detail")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_readable_without_scripts(visit):
    page = visit(mixed(), java_script_enabled=False)
    assert "The reason in layer 3." in page.inner_text("#region-3")
    assert not page.is_visible("#region-search")
