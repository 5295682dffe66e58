"""Reading a report, in a browser or from its files."""

import re

import pandas as pd
from artifacts import exported

MARKUP = "</script><img src=x onerror=alert(1)><b>"


def show(browser, visualization, folder):
    browser.get((exported(visualization, folder) / "index.html").as_uri())


def texts(browser, selector):
    return [
        found.get_attribute("textContent")
        for found in browser.find_elements("css selector", selector)
    ]


def choose(browser, menu, option):
    from selenium.webdriver.support.select import Select

    Select(browser.find_element("name", menu)).select_by_visible_text(option)


def traces(browser):
    """The name and size of each group of points on the map."""
    script = "return document.querySelector('[data-widget=ordination] .plot').data"
    return dict(browser.execute_script(script + ".map((trace) => [trace.name, trace.x.length])"))


def drawn_plots(browser, visualization, folder):
    show(browser, visualization, folder)
    browser.execute_script(
        """for (const menu of document.querySelectorAll("select"))
             for (let i = menu.length - 1; i >= 0; i--) {
                 menu.selectedIndex = i;
                 menu.onchange();
             }"""
    )
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []
    return len(browser.find_elements("css selector", ".plot:has(.trace)"))


def lead(visualization, folder):
    page = (exported(visualization, folder) / "index.html").read_text(encoding="utf-8")
    return re.search(r'<p class="lead">(.*?)</p>', page, re.DOTALL)[1]


def download(visualization, folder, name):
    return pd.read_csv(exported(visualization, folder) / name, sep="\t")


def assert_no_formulas(visualization, folder):
    for path in exported(visualization, folder).glob("*.tsv"):
        cells = re.split(r"[\t\n]", path.read_text(encoding="utf-8"))
        assert not [cell for cell in cells if re.match(r'"?([=+@]|-\D)', cell)], path.name
