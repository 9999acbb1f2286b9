"""Clients that stream one chat after another, keep their connections, and never retry."""

import http.client
import json
import threading
from urllib.parse import urlsplit

from client import chat_body, words
from harness.fleet import wait_for
from harness.http import TIMEOUT_S


class SteadyLoad:
    """Leaving its `with` fails the test if any request has failed."""

    def __init__(self, url, clients=8):
        self.address = urlsplit(url).netloc
        self.served, self.failures, self.ending = [], [], threading.Event()
        self.threads = [threading.Thread(target=self.run, args=[n]) for n in range(clients)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, *_):
        self.ending.set()
        for thread in self.threads:
            thread.join()
        assert not self.failures, self.failures

    def wait_for_more(self):
        goal = len(self.served) + len(self.threads)
        wait_for(lambda: len(self.served) >= goal or self.failures, "more requests to be served")

    def run(self, client):
        connection = http.client.HTTPConnection(self.address, timeout=TIMEOUT_S)
        while not self.ending.is_set():
            body = chat_body(words(f"{client} {len(self.served)}", 100), stream=True)
            try:
                connection.request("POST", "/v1/chat/completions", json.dumps(body))
                reply = connection.getresponse().read()
            except (OSError, http.client.HTTPException) as error:
                reply = repr(error).encode()
            if not reply.endswith(b"data: [DONE]\n\n"):
                self.failures.append(reply)
                break
            self.served.append(client)
        connection.close()
