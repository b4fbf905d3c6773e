import base64
import io
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from selenium import webdriver
from selenium.webdriver.common.print_page_options import PrintOptions

CENTIMETRES = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94)}


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"This test needs {names[0]} on PATH.")


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Chromium:
    def __init__(self, browser):
        self.page = browser.new_page()

    def evaluate(self, file, width, function):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(file.as_uri())
        return self.page.evaluate(function)

    def first_pages(self, file, paper):
        self.page.goto(file.as_uri())
        return PdfReader(io.BytesIO(self.page.pdf(format=paper, page_ranges="1-2"))).pages


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def evaluate(self, file, width, function):
        # Its window cannot be as narrow as a phone, but a frame can.
        frame = file.with_name("frame.html")
        frame.write_text(f'<iframe src="{file.name}" width="{width}" height="800"></iframe>')
        self.driver.get(frame.as_uri())
        self.driver.switch_to.frame(0)
        return self.driver.execute_script(f"return ({function})()")

    def first_pages(self, file, paper):
        options = PrintOptions()
        options.page_width, options.page_height = CENTIMETRES[paper]
        options.page_ranges = ["1-2"]
        self.driver.get(file.as_uri())
        return PdfReader(io.BytesIO(base64.b64decode(self.driver.print_page(options)))).pages


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def each_browser(request):
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("browser"))
        return
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("-headless")
    # Given the driver's path, Selenium downloads nothing.
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield Firefox(driver)
