"""A private copy of NGINX with two workers on loopback, and wrk to load it. A test uses it too."""

from __future__ import annotations

import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DEBIAN = Path(__file__).resolve().parents[2] / ".cache" / "debian"
NGINX = DEBIAN / "usr" / "sbin" / "nginx"
CONFIG = """
daemon off; user root; worker_processes 2; pid nginx.pid; events {}
http {
    log_format status $status;
    access_log access.log status;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server { listen 127.0.0.1:PORT reuseport; root .; }
}
"""


@dataclass
class Load:
    requests: int
    per_second: float


@dataclass
class Server:
    folder: Path
    port: int
    master: subprocess.Popen[bytes]

    @property
    def workers(self) -> list[int]:
        found = subprocess.run(["pgrep", "-P", str(self.master.pid)], stdout=subprocess.PIPE)
        return [int(word) for word in found.stdout.split()]

    @property
    def is_waiting(self) -> bool:
        """Whether both workers have reached their event loop."""
        epoll_wait = "232 "
        return [Path(f"/proc/{pid}/syscall").read_text().startswith(epoll_wait)
                for pid in self.workers] == [True, True]

    def load(self, seconds: int) -> Load:
        """Raises RuntimeError if any request fails."""
        said = subprocess.check_output(
            ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout", "60s",
             f"http://127.0.0.1:{self.port}/page"], text=True)
        figures = re.search(r"(\d+) requests in .*\nRequests/sec: +([\d.]+)", said)
        if not figures or "Socket errors" in said or "Non-2xx" in said:
            raise RuntimeError(said)
        return Load(int(figures[1]), float(figures[2]))

    def quit(self) -> list[str]:
        """Lets the workers finish, and returns the status of each request that they served."""
        self.master.send_signal(signal.SIGQUIT)
        self.master.wait()
        return (self.folder / "access.log").read_text().split()


@contextmanager
def nginx(folder: Path) -> Iterator[Server]:
    """Runs ./nginx in @folder."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    shutil.copy(NGINX, folder)
    (folder / "nginx.conf").write_text(CONFIG.replace("PORT", str(port)))
    (folder / "page").write_text("a line of the page\n" * 32)
    with subprocess.Popen(["./nginx", "-p", ".", "-c", "nginx.conf", "-e", "error.log"], cwd=folder,
                          env={"LD_LIBRARY_PATH": f"{DEBIAN}/usr/lib/x86_64-linux-gnu"}) as master:
        try:
            server = Server(folder, port, master)
            while not server.is_waiting:
                if master.poll() is not None:
                    raise RuntimeError((folder / "error.log").read_text())
                time.sleep(0.01)
            yield server
        finally:
            master.terminate()
