"""An HTTP server on loopback, for scripted models."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Loopback:
    """Answers each POST with `respond(path, body)`.

    That gives a dict (sent as JSON), a (status, dict) pair, or a list of server-sent events, each a dict or a string.
    """

    def __init__(self, respond):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                answer = respond(self.path, body)
                status, answer = answer if isinstance(answer, tuple) else (200, answer)
                streams = isinstance(answer, list)
                data = ("".join(map(_event, answer)) if streams else json.dumps(answer)).encode()
                try:
                    self.send_response(status)
                    self.send_header("content-type", "text/event-stream" if streams else "application/json")
                    self.send_header("content-length", str(len(data)))
                    self.end_headers()
                    self.wfile.write(data)
                except ConnectionError:
                    pass  # The host was stopped while it waited.

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
