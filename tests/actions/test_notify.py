import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
from aiosmtpd.controller import Controller

from agent.actions.notify import notify
from agent.config.actions import Action
from agent.model.errors import ActionError
from agent.model.text import keep_secret
from tests.support.proxy import Proxy
from tests.support.servers import free_port

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::DeprecationWarning:apprise")]


@pytest.fixture
def web():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_name_stays_text_in_a_mail():
    received = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(envelope)
            return "250 OK"

    smtp = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    smtp.start()
    try:
        url = f"mailto://127.0.0.1:{smtp.port}?from=agent@example.com&to=ops@example.com,etl@example.com"
        name = "é\r\nBcc: thief@example.com\r\n<img src=x>\udce9.csv"
        await notify(Action(notify=url), f"Loaded {name}", f"{name} has 3 rows")
    finally:
        smtp.stop()
    assert sorted(to for envelope in received for to in envelope.rcpt_tos) == ["etl@example.com", "ops@example.com"]
    mail = email.message_from_bytes(received[0].content, policy=email.policy.default)
    assert mail["Bcc"] is None and mail["Subject"].startswith("Loaded é\\r\\nBcc:")
    assert mail.get_content_type() == "text/plain" and "<img src=x>" in mail.get_content()


async def test_a_webhook_gets_no_secret_and_no_mention(web):
    keep_secret("s3cret-of-the-mail")
    action = Action(notify=f"json://127.0.0.1:{web.server_port}/hook")
    await notify(action, "Failed", 'a"b.csv s3cret-of-the-mail @everyone <!channel>')
    (post,) = web.posts
    assert (post["title"], post["message"]) == ("Failed", 'a"b.csv *** @\u200beveryone <\u200b!channel>')


@pytest.mark.parametrize(("form", "escaped"), [("markdown", r"\[pay\]"), ("html", "&lt;b&gt;")])
async def test_markup_is_escaped(web, form, escaped):
    await notify(Action(notify=f"json://127.0.0.1:{web.server_port}/?format={form}"), "t", "[pay](here)<b>.csv")
    assert escaped in web.posts[0]["message"]


async def test_failures_say_why_and_show_no_token(web, capfd, caplog):
    web.status = 503
    for url, said in [
        (f"json://user:hunter22@127.0.0.1:{web.server_port}/T0KEN-PATH", "503"),
        (f"json://127.0.0.1:{free_port()}/T0KEN-PATH", "onnection"),
        ("nosuch://T0KEN-PATH", "cannot use this nosuch://"),
    ]:
        with pytest.raises(ActionError, match=said) as failed:
            await notify(Action(notify=url), "t", "b")
        assert "T0KEN" not in str(failed.value) and "hunter22" not in str(failed.value)
    assert capfd.readouterr() == ("", "") and "T0KEN" not in caplog.text


async def test_a_cancel_does_not_wait_for_a_silent_server(web):
    with Proxy(web.server_port) as proxy:
        proxy.freeze_after(1, to="server")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(notify, Action(notify=f"json://127.0.0.1:{proxy.port}/?rto=3600"), "t", "b")
            assert await anyio.to_thread.run_sync(proxy.tripped.wait, 30)
            tasks.cancel_scope.cancel()
        assert web.posts == []
