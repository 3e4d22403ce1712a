"""Fixtures that open a page in headless Chromium, and ways to read it."""

import shutil

import pytest

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    programs = ("chromium-headless-shell", "chromium", "chromium-browser")  # the first is much the quickest
    if not (chromium := next(filter(None, map(shutil.which, programs)), None)):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def contexts():
    """The browser's contexts by their options. A new one for each page would start new processes."""
    return {}


@pytest.fixture
def visit(browser, contexts):
    """Open a file. Any error, any refusal by the page's policy and any other request fails the test."""
    tabs, trouble = [], []

    def visit(path, address="", **options):
        if str(options) not in contexts:
            contexts[str(options)] = browser.new_context(offline=True, **options)
        tabs.append(tab := contexts[str(options)].new_page())
        tab.set_default_timeout(15_000)
        tab.on("pageerror", lambda error: trouble.append(error))
        tab.on("console", lambda message: trouble.append(message.text))
        tab.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        tab.goto(path.as_uri() + address)
        return ready(tab) if options.get("java_script_enabled", True) else tab

    yield visit
    for tab in tabs:
        tab.close()
    assert trouble == []


@pytest.fixture(params=[{"width": 1280, "height": 720}, PHONE], ids=["desktop", "phone"])
def viewport(request):
    return request.param


def ready(tab):
    """Once the cases are unpacked, and the page has drawn its address."""
    tab.wait_for_selector("[role=status]:not(:empty)")
    tab.evaluate("new Promise(requestAnimationFrame)")
    return tab


def listed(tab):
    return tab.locator(".cases th code").all_inner_texts()


def opened(tab):
    return tab.inner_text("[aria-expanded=true] code")


def found(tab):
    """How many cases match."""
    status = tab.get_by_role("status").inner_text()
    return 0 if status == "No case matches" else int(status.split()[2].replace(",", ""))


def choose(tab, **choices):
    for name, value in choices.items():
        control = tab.get_by_label(name, exact=True)
        control.fill(value) if name == "search" else control.select_option(label=value)
    return tab


def column(table, number):
    return table.locator(f"tbody tr:visible > :nth-child({number})").all_inner_texts()


def section(tab, title):
    return tab.locator("section", has=tab.get_by_role("heading", name=title, exact=True))
