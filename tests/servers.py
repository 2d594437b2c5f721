"""Slack, held to Slack's rules, a mail server and a git server. All are on loopback."""

import base64
import email
import email.policy
import json
import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

SECRET = "T000/B000/s3cr3t"
MARKUP = re.compile(r"<@[UW]\w+>|<!subteam\^\w+>|<https?://[^<>|\s]+\|[^<>]+>|&(?:amp|lt|gt);")


def breaks_the_rules(text):
    return not text or len(text) > 4000 or re.search("[<>&]", MARKUP.sub("", text))


class Slack(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("text")
        server.tries += 1
        status, body = server.answers.pop(0) if server.answers else (200, "ok")
        if time.monotonic() < server.not_before:
            status, body = 403, "too_soon"
        elif breaks_the_rules(text) or "json" not in self.headers["Content-Type"]:
            status, body = 400, "invalid_payload"
        server.texts += [text] * (status == 200)
        self.send_response(status)
        if status == 429:
            server.not_before = time.monotonic() + 2
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def slack_server():
    with HTTPServer(("127.0.0.1", 0), Slack) as server:
        server.texts, server.answers, server.tries, server.not_before = [], [], 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.mails, self.refused = [], set()

    async def handle_DATA(self, server, session, envelope):
        if self.refused & {*envelope.rcpt_tos}:
            return "451 try later"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails += [(to, mail) for to in envelope.rcpt_tos]
        return "250 ok"


@contextmanager
def mail_server(**options):
    box = Mailbox()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        box.port = probe.getsockname()[1]
    controller = Controller(box, "127.0.0.1", box.port, ready_timeout=30, **options)
    controller.start()
    try:
        yield box
    finally:
        controller.stop()


@contextmanager
def git_server(root, password):
    """git's own HTTP backend, behind a login."""

    class Backend(BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
            if not login.endswith(f":{password}"):
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            env = {"GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
            env |= {"PATH_INFO": path.replace("%20", " "), "QUERY_STRING": query}
            env |= {
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
            }
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            said = subprocess.check_output(
                ["git", "http-backend"], input=body, env=os.environ | env
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + said)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Backend) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
