import gc
import os
import shutil
import warnings

import pytest

from tests.support.browser import without_trouble
from tests.support.paths import SHARED

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


def pytest_configure(config):
    """Do once what every worker would: compile the kernels; and import ArviZ, which fails if two do so at once."""
    gc.set_threshold(100_000)  # as the command does, since a worker comes to hold millions of objects
    if getattr(config.option, "numprocesses", None):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            import arviz  # noqa: F401
        import itemlab
        from itemlab.core import jit

        for name in itemlab.__all__:
            getattr(itemlab, name)
        jit.load_imported()


def unavailable(reason):
    """Skip on a user's machine, but fail under .ci/run, where every test must run."""
    (pytest.fail if os.environ.get("ITEMLAB_SKIP_NOTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference_data():
    if not (SHARED / "data").is_dir():
        unavailable("the reference data in ../shared/data are not here")
    return SHARED / "data"


@pytest.fixture(scope="session")
def chromium():
    """The headless shell comes first, because it opens a page with half the work."""
    names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome"]
    path = next(filter(None, map(shutil.which, names)), None) or unavailable("Chromium is not on the PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BROWSER_PATH", path)  # for Kaleido
        yield path


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    """An offline page, which fails the test on any script error or request."""
    with browser.new_page(offline=True, viewport={"width": 1280, "height": 720}) as page, without_trouble(page):
        yield page


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """A small test's files in the working folder, and the arguments that name them."""
    from tests.support.simulation import simulate

    monkeypatch.chdir(tmp_path)
    data = simulate(51, 300, [0.0, 1.0, 0.5], size=5)
    data.wide().write_csv("responses.csv")
    data.items().write_csv("items.csv")
    return ["responses.csv", "--items", "items.csv"]


@pytest.fixture(scope="session")
def every_result(tmp_path_factory):
    """A folder with the inputs and the results of `every_command.RUNS`, which tests must leave as it is."""
    from itemlab.cli.main import main
    from tests.support.every_command import RUNS, write_inputs

    folder = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_inputs()
        for name, line in RUNS.items():
            main([*line.split(), "-o", name])
    return folder
