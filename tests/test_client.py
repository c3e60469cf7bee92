import asyncio
import inspect
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pausepoint import AsyncClient, Client, ClientError, ModelError, testing
from pausepoint.testing import call
from tests import unasync
from tests.support import tls
from tests.support.openai_server import OpenAIServer, calls, text
from tests.support.page import declared
from tests.support.process import free_port
from tests.support.server import SECRET, Server
from tests.support.shop import DRINK, LOCATE, REFUND, UNLOCK, Shop
from tests.support.waiting import eventually, in_background


def test_the_client_answers_every_kind_of_pause():
    shop = Shop(
        [REFUND, UNLOCK, DRINK, LOCATE, call("confetti"), call("add_item", item="tea")], "Done.", "Welcome."
    )
    with testing.serve(shop.agent) as client:
        events = []
        run = client.send("go", tools=declared("confetti"), state={"items": ["milk"]}, on_event=events.append)
        assert events == run.events and run.state == {"items": ["milk", "tea"]}
        refund, unlock, drink = run.pauses
        locate, confetti = client.resume(
            refund.approve(), unlock.fill(code="1"), drink.choose({"Drink?": "Tea"})
        ).pauses
        assert client.resume(locate.resolve({"city": "Paris"}), confetti.fail("no canvas")).text == "Done."

        results = shop.model.prompts[-1].messages[5:7]
        assert (results[0]["content"], results[1]["error"]) == ('{"city":"Paris"}', "no canvas")
        assert client.send("thanks", run.thread_id).state == run.state
        assert client.restore(run.thread_id).messages[-1]["content"] == "Welcome."
        assert [entry["seq"] for entry in client.audit()] == list(range(len(list(client.audit()))))


async def test_the_async_client_does_the_same():
    shop = Shop(REFUND, "Done.", REFUND, "Done.")
    with testing.serve(shop.agent) as blocking:
        async with AsyncClient(blocking.url) as client:
            run = await client.send("refund")
            assert (await client.resume(run.pauses[0].approve())).tool_results == ["Refunded 10 on A1."]
            assert [event async for event in client.stream("again", run.thread_id)][-1]["outcome"][
                "type"
            ] == "interrupt"
            [pause] = [pause async for pause in client.inbox()]
            assert (
                (await client.answer(pause.reject())).status
                == (await client.pause(pause.id)).status
                == "declined"
            )
            assert (await client.restore(run.thread_id)).pauses == []
            assert len([entry async for entry in client.audit()]) > 5
            await client.delete(run.thread_id)
            with pytest.raises(ClientError, match="no such thread"):
                await client.cancel(run.thread_id)


def test_the_blocking_client_is_generated_from_the_current_asyncio_one():
    assert unasync.TARGET.read_text() == unasync.generate(), "Edit asynchronous.py, and run `make client`."


def test_any_route_can_be_requested():
    with testing.serve(Shop(REFUND).agent) as client:
        client.send("refund")
        assert client.request("GET", "/api/pauses/counts", query={"tool": None})["waitingForMe"] == 1
        assert client.request("GET", "/api/pauses/counts", query={"tool": "other"})["waitingForMe"] == 0
        with pytest.raises(ClientError) as refused:
            client.request("POST", "/api/pauses/answers", body={"answers": []})
        assert refused.value.code == "invalid_request"


def test_only_a_server_behind_tls_needs_the_authorities_and_it_must_have_one_of_them(tmp_path, monkeypatch):
    certificate = tls.self_signed(tmp_path)

    class Health(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "ok"}')

    with HTTPServer(("127.0.0.1", 0), Health) as secure:
        secure.socket = tls.serving(certificate).wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://127.0.0.1:{secure.server_port}"
        try:
            with Client(url) as client, pytest.raises(ClientError, match="CERTIFICATE_VERIFY_FAILED"):
                client.request("GET", "/health")
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            with Client(url) as client:
                assert client.request("GET", "/health") == {"status": "ok"}
            with Client("http://127.0.0.1") as plain, pytest.raises(ClientError, match="CERTIFICATE_VERIFY"):
                plain.request("GET", f"{url}/health")
        finally:
            secure.shutdown()

    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with testing.serve(Shop().agent) as client:
        assert client.send("Hello.").text == "Done."


def test_both_clients_have_the_same_methods():
    def surface(kind):
        methods = {name: member for name, member in vars(kind).items() if not name.startswith("_")}
        return {
            name.replace("aclose", "close"): inspect.signature(m).parameters for name, m in methods.items()
        }

    assert surface(Client) == surface(AsyncClient)


def test_errors_carry_their_code_and_what_is_still_open():
    with testing.serve(Shop(REFUND, ModelError("The model answered 500.")).agent) as client:
        [pause] = client.send("refund").pauses
        with pytest.raises(ClientError) as refused:
            client.resume(pause.resolve("yes"))
        assert (refused.value.code, refused.value.run.pauses) == ("invalid_answer", [pause])
        with pytest.raises(ClientError, match="answered 500"):
            client.resume(pause.approve())
        assert client.resume(pause.approve()).text == "Done."

        with Client(f"{client.url}/nobody/agui") as lost, pytest.raises(ClientError) as missing:
            lost.send("hi")
        assert (missing.value.code, missing.value.status) == ("not_found", 404)
    with (
        Client(f"http://127.0.0.1:{free_port()}") as nowhere,
        pytest.raises(ClientError, match="Is the server running"),
    ):
        nowhere.send("hi")


def test_a_stream_that_just_ends_is_an_error():
    async def truncating(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b'data: {"type":"RUN_STARTED"}\n\n'})

    with (
        testing.serve_app(truncating) as url,
        Client(url, "a") as client,
        pytest.raises(ClientError, match="ended early"),
    ):
        client.send("hi")


def test_a_restore_or_a_repeated_answer_gives_the_last_reply():
    with testing.serve(Shop(["One moment.", REFUND], "It is on its way.").agent) as client:
        run = client.send("refund")
        assert client.restore(run.thread_id).text == run.text == "One moment."
        client.answer(run.pauses[0].approve())
        assert client.restore(run.thread_id).text == "It is on its way."
        assert client.resume(run.pauses[0].approve()).text == "It is on its way."


@pytest.mark.parametrize(
    ("ending", "code"), [("Done.", None), (REFUND, "disconnected"), (None, "shutting_down")]
)
def test_a_run_that_ends_during_a_drain_is_told_as_it_ended(spawn, ending, code):
    release = threading.Event()

    def respond(request):
        release.wait(60)
        return text(ending) if ending == "Done." else calls(("get_location", {}))

    with OpenAIServer(respond) as model:
        drain = "60" if ending else "0"
        server = spawn(PAUSEPOINT_MODEL="m", OPENAI_BASE_URL=model.url, PAUSEPOINT_DRAIN_SECONDS=drain)
        sent = in_background(lambda: server.client().send("hi"))
        eventually(lambda: model.requests)
        server.process.terminate()
        eventually(lambda: not server.is_up() if ending else sent.done())
        release.set()
        assert getattr(sent.exception(), "code", None) == code
        assert code or sent.result().text == "Done."


async def test_both_clients_wait_for_someone_else_s_decision():
    shop = Shop(REFUND, "On its way.", approvers=["finance"])
    with (
        testing.serve(shop.agent, jwt_secret=SECRET) as anyone,
        Server(anyone.url, "shop", SECRET, None) as server,
    ):
        ada, fay = server.client("ada"), server.client("fay", "finance")
        [pause] = ada.send("refund").pauses
        assert [still.id for still in ada.wait(pause, timeout=0.1).pauses] == [pause.id]
        with pytest.raises(ClientError, match="no such thread"):
            fay.wait(pause)

        async with AsyncClient(server.url, token=server.token("ada")) as other:
            waits = asyncio.gather(other.wait(pause), asyncio.to_thread(ada.wait, pause))
            await asyncio.to_thread(fay.answer, pause.approve())
            assert [run.text for run in await waits] == ["On its way."] * 2


def test_a_wait_outlasts_a_restart(spawn):
    server = spawn()
    client = server.client()
    [pause] = client.send("send an email to ada@example.com").pauses
    responses = []
    client.http.event_hooks["response"].append(responses.append)
    waiting = in_background(lambda: client.wait(pause))
    eventually(lambda: len(responses) > 1)
    server.kill()
    server.start()
    server.client().answer(pause.approve())
    assert "written to outbox.jsonl" in waiting.result().text


def test_a_message_with_an_id_of_its_own_can_be_sent_again(serve):
    shop = Shop(call("look_up", order="A1"))
    client = serve(shop.agent).client()
    runs = [client.send("Look it up.", "t", message_id="m1") for _ in range(2)]
    assert runs[0].messages == runs[1].messages and shop.effects == [("look_up", "A1")]
