"""Receivers of alerts and lineage events, on loopback."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(server):
    server.daemon_threads, server.received, server.closing = True, [], threading.Event()
    server.host = f"127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()


def http_receiver():
    """Keeps each body in `.received`. A path that ends in a status gives it, and /slow never answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if "/slow" in self.path:
                self.server.closing.wait(60)
                return
            last = self.path.rpartition("/")[2]
            self.send_response(int(last) if last.isdecimal() else 200)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def mail_receiver():
    """Speaks enough SMTP to take a message."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            while (line := self.rfile.readline()) and not line.upper().startswith(b"QUIT"):
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    self.server.received.append(email.message_from_bytes(data, policy=email.policy.default))
                self.wfile.write(b"250 ok\r\n")
            self.wfile.write(b"221 bye\r\n")

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
