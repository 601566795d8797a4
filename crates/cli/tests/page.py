"""Drives the report's page in Chromium: `python3 page.py PATH/TO/loopwright [TEST...]`.

It needs clang-22, chromium, chromium-driver and python3-selenium.
"""
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

MARKUP = "</script><img src=x onerror=document.title='hit'><!--"
SOURCE = f"""
void abort(void), log_it(int);
void gather_rows(int *restrict out, int n) {{
    for (int i = 0; i < n; i++) log_it(out[i]); // {MARKUP}
}}
void gather(int *restrict out, const int *table, const unsigned *at, unsigned len, int n) {{
    for (int i = 0; i < n; i++) {{
        if (at[i] >= len) abort();
        out[i] = table[at[i]]; // a needle in the body
    }}
}}
void constructor(char *p) __asm__("__proto__");
void constructor(char *p) {{ for (int i = 0; i < 1000; i++) p[i] = 0; }}
""" + "".join(f"void filler{k}(int n) {{\n    for (int i = 0; i < n; i++)\n        log_it({k});\n}}\n" for k in range(40))
CLIF = """function %count(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 0
    jump block1(v2)
block1(v3: i64):
    v4 = iadd v0, v3
    v5 = uload8.i64 notrap v4
    v6 = icmp uge v5, v1
    trapnz v6, user1
    v7 = iconst.i64 1
    v8 = iadd v3, v7
    v9 = icmp ult v8, v1
    brif v9, block1(v8), block2
block2:
    return v8
}
"""


def setUpModule():
    global browser, folder
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))

    def run(*command, **variables):
        subprocess.run(command, cwd=folder, check=True, env={**os.environ, **variables})

    (folder / "a.c").write_text(SOURCE)
    (folder / "gone.c").write_text(SOURCE)
    (folder / "b.c").write_text("void other(char *p) { for (int i = 0; i < 999; i++) p[i] = 1; }\n")
    (folder / "jit.clif").write_text(CLIF)
    (folder / "empty.ll").write_text("")
    front_end = ["clang-22", "-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
    run(*front_end, "-g", "a.c", "-o", "debug.ll")
    run(*front_end, "a.c", "-o", "plain.ll")
    run(*front_end, "-g", "gone.c", "-o", "missing.ll")
    (folder / "gone.c").unlink()
    (folder / "odd.ll").write_text((folder / "plain.ll").read_text().replace("@gather_rows", f'@"{MARKUP}"'))
    for name in ["debug.ll", "plain.ll", "missing.ll", "odd.ll", "empty.ll", "jit.clif"]:
        run(LOOPWRIGHT, "report", name, "-O3", "-o", Path(name).with_suffix(".html"))
    for name in ["a.c", "b.c", "a.c"]:
        run(LOOPWRIGHT, "cc", "-O3", "-g", "-c", name, LOOPWRIGHT_FLAGS="--strict --report build.html")

    options = webdriver.ChromeOptions()
    # The sandbox does not start as root, which CI may be.
    for flag in ["--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"]:
        options.add_argument(flag)
    browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    unittest.addModuleCleanup(browser.quit)


def visit(name, address="", width=1400):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get("about:blank")
    browser.get((folder / f"{name}.html").as_uri() + address)


def one(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def texts(selector):
    return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def listed():
    return texts("#list a > :first-child")


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def address():
    return browser.execute_script("return location.hash")


def wait_until(condition):
    WebDriverWait(browser, 10, poll_frequency=0.02).until(lambda _: condition())


def unfold(title):
    browser.find_element(By.XPATH, f"//summary[contains(., '{title}')]").click()


class Page(unittest.TestCase):
    def tearDown(self):
        self.assertEqual([entry["message"] for entry in browser.get_log("browser")], [])

    def test_it_opens_on_the_source_with_each_verdict_beside_it(self):
        visit("debug")
        code, verdict = one(".code").rect, one(".loop").rect
        self.assertIn("for (int i = 0; i < n; i++) log_it", one(".code").text)
        self.assertIn("log_it", one(".loop").text)
        self.assertTrue(verdict["y"] < 400 and verdict["x"] >= code["x"] + code["width"])
        self.assertEqual(texts("details[open]"), [])

    def test_filters_apply_to_all_but_the_totals_and_can_be_cleared(self):
        visit("debug")
        totals, everything = one("#totals").text, listed()
        Select(one("#status")).select_by_value("improved")
        self.assertEqual((listed(), texts("h2 a"), len(texts(".loop"))), (["__proto__"], ["__proto__"], 1))
        self.assertEqual(one("#totals").text, totals)
        one("#clear").click()
        self.assertEqual((listed(), address()), (everything, ""))
        Select(one("#pass")).select_by_visible_text("idioms")
        unfold("Details")
        wait_until(lambda: texts(".loop td:first-child") == ["idioms"])
        one("#search").send_keys("no such text")
        self.assertIn("No loop passes the filters", one("#view").text)

    def test_passes_with_nothing_to_do_are_shown_only_on_request(self):
        visit("debug", "#function=gather")
        unfold("Details")
        wait_until(lambda: "rotate" in one("#view").text)
        self.assertNotIn("has no guard", one("#view").text)
        unfold("nothing to do")
        wait_until(lambda: "has no guard" in one("#view").text)

    def test_a_search_puts_the_exact_name_first_and_covers_bodies(self):
        visit("debug", "#search=gather")
        self.assertEqual(listed(), ["gather", "gather_rows"])
        visit("debug", "#search=NEEDLE")
        self.assertEqual(listed(), ["gather"])

    def test_back_restores_the_filters_the_view_and_the_place(self):
        visit("debug")
        one("#search").send_keys("filler")
        one("#more").click()
        heading = browser.find_element(By.XPATH, "//h2/a[. = 'filler30']")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", heading)
        heading.find_element(By.XPATH, "following::summary").click()
        wait_until(lambda: texts("details[open] > div"))
        place = browser.execute_script("return scrollY")
        heading.click()
        self.assertEqual((address(), len(texts(".loop"))), ("#function=filler30&search=filler", 1))
        browser.back()
        wait_until(lambda: len(texts(".loop")) == 40)
        self.assertEqual((browser.execute_script("return scrollY"), len(texts("details[open]"))), (place, 1))
        self.assertGreater(place, 1000)
        browser.back()
        wait_until(lambda: len(listed()) == 43)
        self.assertEqual(one("#search").get_property("value"), "")

    def test_the_keyboard_reaches_the_view_without_passing_the_list(self):
        visit("debug")
        press("/", Keys.ARROW_DOWN, Keys.ARROW_DOWN, Keys.ENTER)
        self.assertEqual(address(), "#function=gather")
        press("/", "filler7", Keys.ENTER)
        self.assertEqual(address(), "#function=filler7&search=filler7")
        press("/", Keys.ESCAPE)
        press(*[Keys.TAB] * 4)
        self.assertTrue(browser.execute_script("return document.querySelector('main').contains(document.activeElement)"))

    def test_it_fits_narrow_screens(self):
        for name in ["debug", "plain"]:
            for width in [900, 390]:
                visit(name, "#function=gather", width)
                self.assertLess(one(".code").rect["y"], 600)
                unfold("Details")
                unfold("IR before and after")
                wait_until(lambda: texts("pre"))
                self.assertLessEqual(browser.execute_script("return document.documentElement.scrollWidth"), width)

    def test_the_ir_shows_differences_and_no_payloads(self):
        visit("debug", "#function=__proto__")
        self.assertEqual(texts("pre"), [])
        unfold("IR before and after")
        wait_until(lambda: "memset" in "".join(texts("ins")) and "store" in "".join(texts("del")))
        self.assertNotRegex(one("pre").text, r"\d{7}|location|record")

    def test_text_from_the_input_stays_text(self):
        visit("debug")
        self.assertIn(MARKUP, one(".code").text)
        visit("odd", "#search=onerror")
        self.assertEqual(listed(), [MARKUP])
        one("#list a").click()
        browser.refresh()
        unfold("IR before and after")
        wait_until(lambda: MARKUP in "".join(texts("pre")))
        self.assertEqual(texts("img"), [])

    def test_without_debug_information_the_input_is_the_source(self):
        visit("plain", "#function=gather")
        self.assertIn("no debug information", one("#overview").text)
        self.assertIn("br i1", "".join(texts(".code mark")))
        visit("jit")
        self.assertIn("trapnz v6, user1", texts(".code mark"))
        self.assertIn("its index is loaded from memory", one(".loop").text)

    def test_a_missing_source_leaves_the_verdicts(self):
        visit("missing", "#function=gather")
        self.assertIn("gone.c cannot be read", one("#overview").text)
        self.assertRegex(one(".loop").text, "(?s)line 7 .*loaded from memory.*this check, line 8")

    def test_a_build_has_each_module_once(self):
        visit("build")
        self.assertEqual((one("h1").text, len(listed()), listed()[-1]), ("2 modules", 44, "other"))

    def test_nothing_to_show_is_said(self):
        visit("empty")
        self.assertIn("no loops", one("#view").text)
        visit("debug", "#function=absent&pass=absent&status=%")
        self.assertIn("no function absent", one("#view").text)


if __name__ == "__main__":
    LOOPWRIGHT = Path(sys.argv.pop(1)).resolve()
    unittest.main()
