"""The dashboard opens in a real browser, by doing just what `sray dashboard` says.

The login host stands in for the user's own computer too: it runs sshd, ssh and Chromium.
"""

import os
import re
import shutil

import pytest
from background import Background
from lab import result_in, until

# With Debian's Python, which has selenium. The token comes on stdin.
BROWSE = """
    import json, sys
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.support.ui import WebDriverWait

    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--window-size=1400,700")
    options.add_argument("--no-sandbox")  # which containers do not allow; it visits only this page
    browser = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)

    def page_with(text):
        def page(_):
            shown = browser.find_element("tag name", "body").text
            return text in shown and shown

        return WebDriverWait(browser, 240).until(page)

    def log_in(token):
        field = browser.find_element("css selector", "[role=dialog] input")
        field.send_keys(webdriver.Keys.CONTROL, "a")
        field.send_keys(token, webdriver.Keys.ENTER)

    try:
        browser.get(sys.argv[1] + "/#/cluster")
        locked = page_with("Authentication Token Required")
        log_in("not-the-token")
        refused = page_with("Invalid")
        log_in(input())
        opened = page_with("198.18.0.2")
        print("RESULT", json.dumps({"locked": locked, "refused": refused, "opened": opened}))
    finally:
        browser.save_screenshot("dashboard.png")
        browser.quit()
"""


@pytest.fixture(scope="module")
def ssh(module_lab):
    """Starts sshd on the login host's own port 22, for alice's key alone. Returns ssh's command."""
    lab = module_lab
    lab.run("mkdir keys; ssh-keygen -q -t ed25519 -N '' -f keys/alice")
    config = lab.write(
        "sshd_config",
        f"""
        HostKey /run/host_key
        AuthorizedKeysFile {lab.home}/keys/alice.pub
        AllowUsers alice
        PasswordAuthentication no
        StrictModes no
        """,
    )
    keygen = "ssh-keygen -q -t ed25519 -N '' -f /run/host_key"
    lab.on("login", f"mkdir -m 755 /run/sshd && {keygen} && /usr/sbin/sshd -f {config}", check=True)
    until(lambda: lab.on("login", "ss -Hltn sport = 22").stdout, "sshd to listen")
    lab.run("echo login $(cat /run/host_key.pub) >keys/known")
    return "ssh -F none -i keys/alice -o UserKnownHostsFile=keys/known -o BatchMode=yes"


@pytest.mark.slow
@pytest.mark.parametrize("forwards", [False, True], ids=["to the port", "to a private socket"])
def test_the_dashboard_opens_through_the_printed_tunnel(lab, ssh, forwards):
    """Set SRAY_TEST_SCREENSHOT to a path, to keep a picture of it."""
    job = lab.hold("-N1 --mem=4G --ray-cluster")
    command = f"sray dashboard --job {job.id}"
    if forwards:
        forward = Background(lab, f"{command} --forward", "sray dashboard --token")
        assert forward.socket.startswith("/tmp/sray-forward.")
    advice = forward.output if forwards else lab.run(command).stdout
    tunnel = re.search(r"^ +ssh (.*)", advice, re.MULTILINE)[1]
    url = re.search(r"^and open (\S+)", advice, re.MULTILINE)[1]
    show_token = re.search(r"^ +(sray dashboard --token.*)", advice, re.MULTILINE)[1]

    lab.run(f"{ssh} -f -M -S keys/control -o ExitOnForwardFailure=yes {tunnel} &>ssh.log")
    try:
        fetched = lab.run(f"curl -sSf {url}", check=False)
        assert fetched.returncode == 0, fetched.stderr + lab.run("cat ssh.log").stdout + job.output

        lab.write("browse.py", BROWSE)
        done = lab.run(f"{show_token} | /usr/bin/python3 browse.py {url}", check=False, timeout=900)
    finally:
        lab.run(f"{ssh} -S keys/control -O exit login")  # the next case needs its port
    if "SRAY_TEST_SCREENSHOT" in os.environ:
        shutil.copy(lab.home / "dashboard.png", os.environ["SRAY_TEST_SCREENSHOT"])
    assert done.returncode == 0, done.stderr

    pages = result_in(done.stdout)
    assert "198.18.0." not in pages["locked"] + pages["refused"]
    assert "Authentication Token" not in pages["opened"]
    assert "198.18.0.2" in pages["opened"] and "ALIVE" in pages["opened"]
    job.release().succeed()
