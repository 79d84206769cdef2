"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

_FLAGS = "--headless --no-sandbox --disable-gpu --disable-background-networking --no-first-run"
_OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND"


@contextmanager
def opened(page, profile):
    """Yield a function that evaluates JavaScript in the page, and the browser's events so far."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None or os.name != "posix":
        pytest.skip("needs Chromium (on Debian: apt-get install chromium)")
    # Chromium reads commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1 </dev/null', "sh", program]
    command += [*_FLAGS.split(), _OFFLINE, "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        events = []

        def until(wanted):
            while True:
                message = json.loads(b"".join(iter(lambda: process.stdout.read(1) or b"\0", b"\0")))
                events.append(message)
                if wanted(message):
                    return message

        def call(method, session=None, **params):
            number = len(events) + 1
            message = {"id": number, "method": method, "params": params}
            message |= {"sessionId": session} if session else {}
            process.stdin.write(json.dumps(message).encode() + b"\0")
            process.stdin.flush()
            return until(lambda answer: answer.get("id") == number)["result"]

        def evaluate(script):
            found = call("Runtime.evaluate", tab, expression=script, returnByValue=True)
            assert "exceptionDetails" not in found, found
            return found["result"].get("value")

        try:
            target = call("Target.createTarget", url="about:blank")["targetId"]
            tab = call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
            for domain in "Page", "Network", "Log", "Runtime":
                call(f"{domain}.enable", tab)
            call("Page.navigate", tab, url=page.as_uri())
            while not evaluate("location.protocol == 'file:' && document.readyState == 'complete'"):
                pass
            yield evaluate, events
        finally:
            process.terminate()
