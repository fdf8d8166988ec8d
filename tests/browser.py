"""Chromium, driven over a pipe through its DevTools protocol: real clicks, a real history and a real clipboard."""

import base64
import json
import os
import shutil
import subprocess
import time

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
disable-sync remote-debugging-pipe""".split()
_HELPERS = """const $$ = selector => [...document.querySelectorAll(selector)].filter(one => one.checkVisibility());
const texts = selector => $$(selector).map(one => one.textContent.trim());
const box = selector => $$(selector)[0].getBoundingClientRect();"""


def wait_for(condition):
    for _ in range(100):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("It did not happen in ten seconds.")


class Browser:
    """One tab. `errors` has what the pages' scripts have thrown."""

    def __init__(self, profile):
        flags = [*_FLAGS, f"user-data-dir={profile}", *["no-sandbox"] * (os.geteuid() == 0)]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *(f"--{f}" for f in flags)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread, self._session, self._events, self.errors = b"", {}, [], []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        self.call("Page.enable")
        self.call("Runtime.enable")

    def close(self):
        self._process.communicate(timeout=60)  # it ends with its pipe

    def call(self, method, **params):
        self._process.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self._session}).encode())
        self._process.stdin.write(b"\0")
        self._process.stdin.flush()
        message = self._receive()
        while "id" not in message:
            message = self._receive()
        assert "result" in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1(1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._events.append(message.get("method"))
        self.errors += [message["params"]] if message.get("method") == "Runtime.exceptionThrown" else []
        return message

    def _until(self, events, method, **params):
        self._events.clear()
        self.call(method, **params)
        while not set(events) & set(self._events):
            self._receive()
        self.run("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def open(self, path, width=1200, height=800):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self._until(["Page.frameStoppedLoading"], "Page.navigate", url=path.as_uri())

    def back(self):
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self._until(["Page.frameStoppedLoading"], "Page.navigateToHistoryEntry", entryId=entry["id"])

    def run(self, expression):
        """Its value. `$$` and `texts` list the visible elements of a selector, and `box` measures the first."""
        code = f"{{ {_HELPERS} {expression} }}"
        result = self.call("Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        return self.run(f"texts({selector!r})")

    def click(self, selector):
        self.run(f"$$({selector!r})[0].scrollIntoView({{block: 'center'}})")
        self.click_at(*self.run(f"const b = box({selector!r}); [b.x + b.width / 2, b.y + b.height / 2]"))

    def click_at(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, key, code):
        self.call("Input.dispatchKeyEvent", type="rawKeyDown", key=key, windowsVirtualKeyCode=code)

    def choose(self, menu, text):
        self.run(f"""const menu = $$("select[name={menu}]")[0];
            menu.value = [...menu.options].find(option => option.text === {json.dumps(text)}).value;
            menu.dispatchEvent(new Event("change", {{bubbles: true}}))""")

    def paste(self):
        """What the clipboard holds."""
        self.run("document.body.appendChild(document.createElement('textarea')).focus({preventScroll: true})")
        self.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
        return self.run("document.activeElement.value")

    def screenshot(self, path, **options):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot", **options)["data"]))
