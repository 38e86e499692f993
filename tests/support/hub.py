"""A stand-in for the Hugging Face hub, on loopback."""

import contextlib
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "acme/tiny"
COMMIT = "c0ffee" + "0" * 34


def fill_cache(cache, model, *names):
    """Puts the folder `model` into a hub cache under each of these ids."""
    for name in names:
        folder = cache / f"models--{name.replace('/', '--')}"
        for part in ("refs", "snapshots"):
            (folder / part).mkdir(parents=True)
        (folder / "refs" / "main").write_text(COMMIT)
        (folder / "snapshots" / COMMIT).symlink_to(model)
    return cache


class Hub:
    """Serves one model. Like the real hub, it redirects to another server for the weights."""

    def __init__(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.requests = []  # (server, method, file, headers)
        self.status = None  # Answer everything with this.
        self.faults = {}  # For a file, the statuses with which to answer its next requests.
        self.cut_after = None  # Drop each transfer of weights after this many bytes.
        self.corrupt = False
        self.ranges = True

    @contextlib.contextmanager
    def running(self):
        with self.listen("hub") as self.endpoint, self.listen("storage") as self.storage:
            yield self

    @contextlib.contextmanager
    def listen(self, role):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                name = self.path.rsplit("/", 1)[-1]
                hub.requests.append((role, self.command, name, self.headers))
                status, headers, body = getattr(hub, f"answer_as_{role}")(self, name)
                self.send_response(status)
                for key, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(key, str(value))
                self.end_headers()
                if self.command == "GET":
                    with contextlib.suppress(ConnectionError):
                        self.wfile.write(body[: hub.cut_after if role == "storage" else None])

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    def answer_as_hub(self, request, name):
        if self.status:
            return self.status, {}, b""
        if self.faults.get(name):
            return self.faults[name].pop(0), {}, b""
        if request.path.startswith("/acme/old-name/"):
            return 307, {"Location": request.path.replace("old-name", "tiny")}, b""
        known = [f"/{MODEL}/resolve/{revision}/{name}" for revision in ("main", "v1", COMMIT)]
        if request.path not in known:
            return 404, {}, b""
        if name not in self.files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        body, headers = self.files[name], {"X-Repo-Commit": COMMIT}
        if name.endswith(".safetensors"):
            headers["X-Linked-ETag"] = f'"{hashlib.sha256(body).hexdigest()}"'
            headers |= {"X-Linked-Size": len(body), "Location": f"{self.storage}/{name}"}
            return 302, headers, b""
        digest = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        return 200, headers | {"ETag": f'W/"{digest}"'}, body

    def answer_as_storage(self, request, name):
        body = self.files[name][::-1] if self.corrupt else self.files[name]
        if not (self.ranges and request.headers["Range"]):
            return 200, {}, body
        start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
        return 206, {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}, body[start:]

    def headers_sent_to(self, role, name):
        return [headers[name] for server, _, _, headers in self.requests if server == role]
