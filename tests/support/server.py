"""A loopback web server over a folder, which misbehaves on request."""

import hashlib
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Server:
    """`faults[name]` lists what goes wrong with the next requests for that file, one entry each."""

    def __init__(self, root):
        self.root, self.faults, self.requests = root, defaultdict(list), []
        self.closing, self.stalling = threading.Event(), threading.Event()
        root.mkdir(exist_ok=True)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner, self._http.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def publish(self, name, contents, release=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
        if release:
            path.with_name("RELEASE.metalink").write_text(
                f'<metalink xmlns="http://www.metalinker.org/" version="3.0"><version>{release}</version><files>'
                f'<file name="{path.name}"><size>{len(contents)}</size><verification>'
                f'<hash type="md5">{hashlib.md5(contents).hexdigest()}</hash></verification></file></files></metalink>'
            )
        return f"{self.url}/{name}"

    def starts(self, name):
        """The first byte asked for by each request for a file."""
        return [start for requested, start in self.requests if requested == name]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server.owner
        path = server.root / urlsplit(self.path).path.lstrip("/")
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        server.requests.append((path.name, start))
        fault = server.faults[path.name].pop(0) if server.faults[path.name] else ""
        if isinstance(fault, int) or not path.is_file():
            self.send_response(fault or 404)
            if fault == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            return
        whole = path.read_bytes()
        tag = f'"{hashlib.md5(whole).hexdigest()}"'
        if "ignore ranges" in fault or self.headers.get("If-Range", tag) != tag:
            start = 0
        body = bytearray(whole[start:])
        self.send_response(416 if start >= len(whole) > 0 else 206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(whole) - 1}/{len(whole)}")
        self.end_headers()
        if "corrupt" in fault:
            body[len(body) // 4] ^= 1
        is_cut = any(kind in fault for kind in ("drop", "stall", "trickle"))
        self.wfile.write(body[: len(body) // 2] if is_cut else body)
        if "stall" in fault:
            server.stalling.set()
            server.closing.wait(60)
        for byte in body[len(body) // 2 :][:600] if "trickle" in fault else ():
            self.wfile.write(bytes([byte]))
            server.closing.wait(0.05)
