"""The rendered site on a local server, and a browser that may reach nothing else."""

import functools
import http.server
import queue
import shutil
import threading

import pytest
from notebooks import ROOT, address_of, notebook_named

SITE = ROOT / "_docs"


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves the site quietly, and queues whatever a page posts."""

    def do_POST(self):
        self.server.posts.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def server():
    handler = functools.partial(Handler, directory=SITE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.posts = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def address(server):
    return f"http://127.0.0.1:{server.server_port}/"


@pytest.fixture(scope="session")
def tab(address):
    """A page and its errors. A request to anywhere but the site is stopped, and counts as one."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the first is faster
        browser = playwright.chromium.launch(executable_path=program)
        page, errors = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.route(
            lambda url: not url.startswith(address),
            lambda route: (errors.append(route.request.url), route.abort()),
        )
        yield page, errors


@pytest.fixture
def opened(tab, address):
    """Opens the page of this name."""

    def open_page(name, width=1280):
        tab[0].set_viewport_size({"width": width, "height": 900})
        tab[0].goto(address + address_of(notebook_named(name)))
        return tab[0]

    return open_page
