"""The page in Firefox and WebKit, and behind a TLS proxy."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
from browsing import TOKEN, choose
from playwright.sync_api import expect
from programs import free_ports, program
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

NGINX = """daemon off; master_process off; user root root; pid {folder}/pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/cert; ssl_certificate_key {folder}/key;
        location /photos/ {{
            proxy_pass {url}/;
            proxy_http_version 1.1;
            proxy_request_buffering off;
            proxy_buffering off;
            client_max_body_size 0;
        }}
    }}
}}"""


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def firefox(stack):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    # Whatever it asks of its makers goes to a port of ours that takes no connection.
    (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
    nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
    options.proxy = webdriver.Proxy({"httpProxy": nowhere, "sslProxy": nowhere})
    options.set_preference("network.proxy.failover_direct", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


def webkit(stack):
    screen = start(stack, program("Xvfb"), "-displayfd", "1", stdout=subprocess.PIPE, text=True)
    environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
    service = webdriver.WebKitGTKService(program("WebKitWebDriver"), env=environment)
    return webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("launch", [firefox, webkit])
def test_every_view_works(launch, library_server, stack, photos, tmp_path):
    driver = stack.enter_context(launch(stack))

    def find(selector):
        return driver.find_element("css selector", selector)

    def wait_for(selector, text):
        WebDriverWait(driver, 60, 0.05).until(
            lambda _: text in find(selector).get_property("textContent"), f"{selector}: {text}"
        )

    driver.get(f"{library_server.url}/?token={TOKEN}")
    wait_for("#found", "4 photos")
    WebDriverWait(driver, 60).until(lambda _: find(".tile img").get_property("naturalWidth"))
    find(".tile").click()
    find("#viewer-caption").send_keys(" zebra")
    wait_for("#saving", "Saved")
    find("#close").click()
    find("#query").send_keys("zebra", Keys.ENTER)
    wait_for("#found", "1 photo found")
    driver.refresh()
    wait_for("#found", "1 photo found")
    driver.back()
    wait_for("#found", "4 photos")

    find("#captions-tab").click()
    (photo := tmp_path / "a.png").write_bytes(photos[0])
    find("#files").send_keys(str(photo))
    wait_for("#progress", "1 captioned")
    find(".card textarea").send_keys(" mine")
    find("#cipher-tab").click()
    wait_for("#psnr", "exactly")
    find("#loss").send_keys(Keys.PAGE_UP)
    wait_for("#psnr", "dB")
    driver.refresh()
    wait_for("#progress", "1 captioned · 1 edited")


def test_behind_a_tls_proxy_in_a_folder(library_server, visit, stack, photos, tmp_path):
    [port] = free_ports(1)
    make = (
        "req -x509 -newkey ec -pkeyopt group:P-256 -nodes -subj /CN=veilcap -keyout key -out cert"
    )
    subprocess.run([program("openssl"), *make.split()], cwd=tmp_path, check=True)
    (tmp_path / "conf").write_text(NGINX.format(folder=tmp_path, port=port, url=library_server.url))
    proxy = start(stack, program("nginx"), "-e", "stderr", "-c", tmp_path / "conf")
    while proxy.poll() is None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.01)
    url = f"https://127.0.0.1:{port}/photos"
    page = visit(library_server, f"/?token={TOKEN}", url, ignore_https_errors=True)
    page.locator(".tile").first.click()
    page.locator("#viewer-caption").fill("Mine")
    expect(page.locator("#saving")).to_have_text("Saved")
    page.goto(f"{url}/#captions")
    page.reload()
    choose(page, {"a.png": photos[0] + bytes(2**21)})
    expect(page.locator("#progress")).to_have_text("1 captioned")
