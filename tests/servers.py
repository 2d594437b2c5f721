"""Slack and GitHub, held to their rules, a mail server and a git server. All are on loopback."""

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
from itertools import count
from urllib.parse import parse_qsl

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
        if status // 100 == 3:
            self.send_header("Location", "/home")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n<html>The home page</html>")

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


JOB_TOKEN, FORK_TOKEN, APP_TOKEN, OWN_TOKEN = (f"made-up-{kind}-s3cr3t" for kind in "jfao")
LOGINS = {
    JOB_TOKEN: "github-actions[bot]",
    FORK_TOKEN: "github-actions[bot]",
    APP_TOKEN: "perf-app[bot]",
    OWN_TOKEN: "ada",
}


class GitHub(BaseHTTPRequestHandler):
    """The comments of pull request 7 in made/up. As on GitHub, a writer may edit anyone's.

    `server.faults` maps a request's number, from 1, to a function that may replace its answer.
    """

    def do_GET(self):
        self.server.requests.append(f"{self.command} {self.path}")
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        fault = self.server.faults.get(len(self.server.requests), lambda usual: usual())
        status, answer, headers = fault(lambda: self.answer(sent.get("body")))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_PATCH = do_DELETE = do_GET

    def answer(self, body):
        server, token = self.server, self.headers.get("Authorization", "").removeprefix("Bearer ")
        path, _, query = self.path.removeprefix("/api/v3").partition("?")
        path = path.replace("/repositories/42/", "/repos/made/up/")
        forbidden = 403, {"message": "Resource not accessible by integration"}, {}
        if token not in LOGINS:
            return 401, {"message": f"Bad credentials: {token}"}, {}
        if path == "/user":
            return forbidden if LOGINS[token].endswith("[bot]") else (200, {"login": "ada"}, {})
        if self.command != "GET" and token == FORK_TOKEN:
            return forbidden
        if self.command in ("POST", "PATCH") and not 0 < len(body or "") <= 65_536:
            return 422, {"message": "Validation Failed"}, {}
        if path == "/repos/made/up/issues/7/comments":
            if self.command == "POST":
                return 201, server.add(LOGINS[token], body), {}
            return self.page({"page": 1, "per_page": 30} | {k: int(v) for k, v in parse_qsl(query)})
        for comment in server.comments:
            if path == f"/repos/made/up/issues/comments/{comment['id']}":
                if self.command == "DELETE":
                    server.comments.remove(comment)
                    return 204, b"", {}
                comment["body"] = body
                return 200, comment, {}
        return 404, {"message": "Not Found"}, {}

    def page(self, asked):
        page, size, comments = asked["page"], min(asked["per_page"], 100), self.server.comments
        url = f"{self.server.url}/repositories/42/issues/7/comments?per_page={size}&page="
        links = [f'<{url}{page - 1}>; rel="prev"'] * (page > 1)
        links += [f'<{url}{page + 1}>; rel="next"'] * (page * size < len(comments))
        headers = {"link": ", ".join(links)} if links else {}
        return 200, comments[(page - 1) * size : page * size], headers

    def log_message(self, *_):
        pass


@contextmanager
def github_server():
    ids = count(2**33)

    def add(login, body):
        server.comments.append({"id": next(ids), "user": login and {"login": login}, "body": body})
        return server.comments[-1]

    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments, server.requests, server.faults, server.add = [], [], {}, add
        server.url = f"http://127.0.0.1:{server.server_port}/api/v3"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.mails, self.refused, self.encrypted = [], set(), []

    async def handle_DATA(self, server, session, envelope):
        if self.refused & {*envelope.rcpt_tos}:
            return "451 try later"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails += [(to, mail) for to in envelope.rcpt_tos]
        self.encrypted.append(bool(session.ssl))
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
