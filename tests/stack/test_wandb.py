"""The real W&B client, with a server on this machine that refuses its key."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from qdist.cli import main
from tests.stack.sandbox import REPOSITORY

RELEASED = REPOSITORY / "tests" / "released" / "v1"


def test_a_user_who_once_logged_in_is_told_of_the_upload_and_keeps_the_report_after_a_401(
    tmp_path, monkeypatch, capsys
):
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        (tmp_path / "netrc").write_text(f"machine {host}\nlogin user\npassword {'0' * 40}\n")
        monkeypatch.delenv("WANDB_MODE")
        monkeypatch.delenv("WANDB_API_KEY", raising=False)
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://{host}")
        status = main(["evaluate", f"{RELEASED}/ising-rbf", f"{RELEASED}/ising", "--out", f"{tmp_path}/report"])
        server.shutdown()
    said = capsys.readouterr().err
    assert f"goes to the W&B project qdist at http://{host}; WANDB_MODE=offline" in said
    assert asked and "not all was logged to W&B" in said
    assert status == 0 and (tmp_path / "report" / "report.html").exists()
