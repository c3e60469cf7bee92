import asyncio
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from enum import StrEnum

import psutil
from pydantic import SecretStr

from pausepoint import Agent, tool
from pausepoint.cli import main
from pausepoint.demo import ag2, assistant
from pausepoint.errors import ModelError
from pausepoint.testing import ScriptedModel, call
from tests.support.process import free_port
from tests.support.server import SECRET
from tests.support.shop import DRINK, LOCATE, REFUND, UNLOCK, Shop
from tests.support.waiting import eventually, in_background

REFUNDED = [("refund", "A1", 10)]


class Screen:
    """`pausepoint chat` on a real terminal."""

    def __init__(self, url):
        self.text, self._read = "", 0
        self._terminal, theirs = pty.openpty()
        command = [sys.executable, "-m", "pausepoint", "chat", url]
        self.process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    def after(self, prompt, keys=""):
        while prompt not in self.text[self._read :]:
            assert select.select([self._terminal], [], [], 60)[0], self.text
            self.text += os.read(self._terminal, 4096).decode()
        self._read = self.text.index(prompt, self._read) + len(prompt)
        os.write(self._terminal, keys.encode())

    def interrupt(self):
        """Ctrl-C, once the program waits. CPython keeps a signal that comes just before a blocking read
        until that read returns, and a test, unlike a person, can follow an echo that closely."""
        eventually(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_SLEEPING)
        self.process.send_signal(signal.SIGINT)


def test_an_approval_runs_the_call_and_each_answer_is_shown_once(serve, chat):
    shop = Shop(["One moment.", REFUND], "All done.", "Bye.")
    status, out = chat(serve(shop.agent), "refund me", "a", "thanks")
    assert (status, shop.effects) == (0, REFUNDED)
    for line in ("One moment.", 'order = "A1"', "<- Refunded 10 on A1.", "All done.", "Bye.", "refund me"):
        assert out.count(line) == 1, out


def test_nothing_but_the_word_approves_and_the_end_of_input_leaves_the_pause_open(serve, chat):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    status, out = chat(server, "refund me", "", " ", "yes", "true", "approve not")
    assert (status, shop.effects, out.count("Type one of")) == (1, [], 5)
    assert "still open" in out

    status, out = chat(server, "approve", options=re.search(r"(--agent .*)", out)[1].split())
    assert (status, shop.effects) == (0, REFUNDED)
    assert "user: refund me" in out


def test_a_rejection_carries_its_note(serve, chat):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    chat(server, "refund me", "r", "Too late.")
    assert shop.effects == []
    assert server.records("decide.reject")[0]["comment"] == "Too late."


def test_an_edit_is_shown_as_a_difference_before_it_is_sent(serve, chat):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    _, out = chat(server, "go", "e", "", "9", "b", "e", "007", "lots", "7.5", "a", "Less postage.")
    assert shop.effects == [("refund", "007", 7.5)]
    assert "amount must be a number." in out
    assert " + amount = 7.5" in out
    assert server.records("decide.override")[0]["rationale"] == "Less postage."


def test_an_edit_that_the_input_ends_in_approves_nothing(serve, chat):
    shop = Shop(REFUND)
    assert chat(serve(shop.agent), "go", "e", "", "9", "a")[0] == 1
    assert shop.effects == []


def test_every_kind_in_one_response(serve, chat):
    shop = Shop([UNLOCK, DRINK, REFUND, LOCATE])
    status, _ = chat(serve(shop.agent), "go", "", "0123", "3", "1 2", "2", "c", "r", "Lisbon")
    assert (status, shop.effects) == (0, [("unlock", "ada", "0123", 5)])
    told = [content for role, content in shop.prompt if role == "tool"]
    assert [told[1], told[3]] == ['The user chose: {"Drink?":["Coffee"]}', "Lisbon"]
    assert told[2].startswith("Cancelled")


def test_several_choices_a_failure_and_a_cancelled_form(serve, chat):
    options = [{"label": "2"}, {"label": "1"}, {"label": "x"}]
    several = call("ask_user", questions=[{"question": "Q", "options": options, "multi_select": True}])
    shop = Shop(several, LOCATE, UNLOCK)
    chat(serve(shop.agent), "go", "3, 1 1", "f", "No signal", "/cancel")
    chosen, located, unlocked = (m for m in shop.model.prompts[-1].messages if m["role"] == "tool")
    assert json.loads(chosen["content"].partition(": ")[2]) == {"Q": ["x", "2"]}
    assert located["error"] == "No signal"
    assert unlocked["content"].startswith("Cancelled")


def test_an_answer_that_the_server_refuses_is_asked_again(serve, chat):
    status, out = chat(serve(assistant.build(True)), "unlock account ada", "12", "1234")
    assert status == 0
    assert "Invalid answer for unlock: code" in out
    assert "ada is unlocked for 5 minutes" in out


def test_a_form_is_asked_as_its_schema_says(serve, chat):
    got = []

    class Room(StrEnum):
        SMALL = "small"
        LARGE = "large"

    @tool(user_input_fields=["room", "guests", "lunch", "days", "floor", "remark"])
    def book(
        room: Room, guests: int, lunch: bool, days: list[int], floor: int = 2, remark: str | None = None
    ):
        got.append((room, guests, lunch, days, floor, remark))

    server = serve(Agent("desk", model=ScriptedModel(call("book"), "Booked."), tools=[book]))
    _, out = chat(server, "go", "large", "true", "2.5", "4", "maybe", "n", "1 2", "[1, 2]", "", "1e5")
    assert got == [(Room.LARGE, 4, False, [1, 2], 2, "1e5")]
    for said in (
        "room (small or large): ",
        "floor (a whole number; default 2): ",
        "lunch must be yes or no.",
    ):
        assert said in out


def test_turns(serve, chat):
    server = serve(ag2.build())
    edit = ["e", "", "45.5", "a", ""]
    status, out = chat(server, "refund 50 to Bo", *edit, "s", "", "s", "refund 9", "r", "No.", "s", "exit")
    assert status == 0
    assert "<- Refunded 45.50 to Bo." in out
    assert [m for m in server.methods() if m.startswith("decide")] == ["decide.override", "decide.reject"]


def test_a_pause_for_approvers_says_so_and_can_be_waited_for(serve, chat):
    shop = Shop([REFUND, UNLOCK], "All done.", approvers=["finance"])
    server = serve(shop.agent, jwt_secret=SECRET)
    finance = server.client("fay", "finance")

    def approve():
        eventually(lambda: shop.effects)
        finance.answer(next(finance.inbox()).approve("Fine."))

    approving = in_background(approve)
    status, out = chat(server, "go", "1234", "a", "w", options=["--token", server.token("ada")])
    approving.result()
    assert (status, shop.effects[1:]) == (0, REFUNDED)
    for line in ("Waits for someone with the role finance.", "Approved by fay", "All done."):
        assert line in out


def test_the_owner_can_cancel_what_waits_for_approvers(serve, chat, monkeypatch):
    shop = Shop(REFUND, approvers=["finance"], quorum=2)
    server = serve(shop.agent, jwt_secret=SECRET)
    monkeypatch.setenv("PAUSEPOINT_TOKEN", server.token("ada"))
    status, out = chat(server, "go", "c")
    assert (status, shop.effects, server.methods()[-1]) == (0, [], "control.cancel")
    assert "Waits for 2 people with the role finance; 0 so far." in out


def test_no_text_can_drive_the_terminal_and_no_argument_can_hide(serve, chat):
    order = "A\x1b[2K\r\n\u202e\u200b\x9b" + "x" * 5000 + "END"
    shop = Shop(["Hi\x1b]0;title\x07\rthere\u202e 👩\u200d💻\n", call("refund", order=order, amount=1)])
    _, out = chat(serve(shop.agent), "go", "a")
    assert not set(out) & set("\x1b\x07\r\x9b\u202e\u200b")
    assert "Hi\\x1b]0;title\\x07\\rthere\\u202e 👩\u200d💻\n" in out
    assert "\\u202e\\u200b\\x9b" + "x" * 5000 + "END" in out


def test_windows_line_ends_stray_bytes_and_an_ascii_terminal(serve):
    shop = Shop(REFUND, "Voilà")
    command = [sys.executable, "-m", "pausepoint", "chat", serve(shop.agent).url]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output(command, input=b"caf\xe9\r\n A \r\n", env=environment, timeout=120)
    assert (shop.prompt[0], shop.effects) == (("user", "caf\ufffd"), REFUNDED)
    assert b"Voil\\xe0" in out


def test_a_failed_run_is_reported_and_the_chat_goes_on(serve, chat):
    server = serve(Shop(ModelError("The provider is down."), "Back.", ModelError("Again.")).agent)
    status, out = chat(server, "one", "two", "three")
    assert status == 1
    assert out.index("Error (model_error): The provider is down.") < out.index("Back.")


def test_a_wrong_server_agent_or_token_is_named_before_anything_is_typed(serve, chat, capsys):
    server = serve(Shop().agent, jwt_secret=SECRET)
    assert "PAUSEPOINT_TOKEN" in chat(server)[1]
    assert "one line of ASCII" in chat(server, options=["--token", "é\nx"])[1]
    assert (
        "no agent named 'nope'"
        in chat(server, options=["--token", server.token("ada"), "--agent", "nope"])[1]
    )
    for url, said in [
        (f"http://127.0.0.1:{free_port()}", "Is the server running?"),
        ("127.0.0.1", "must begin with http://"),
        ("http://127.0.0.1:port", "cannot be used as a URL"),
    ]:
        assert main(["chat", url]) == 1
        assert said in capsys.readouterr().err


def test_on_a_terminal_neither_typeahead_nor_ctrl_c_approves(serve):
    shop = Shop(REFUND)
    server = serve(shop.agent)
    with Screen(server.url) as screen:
        screen.after("> ", "refund me\na\n")
        screen.after("[c]ancel? ", "what\n")
        screen.after("Type one of")
        screen.after("[c]ancel? ", "a")
        screen.after("a")
        screen.interrupt()
        screen.after("The pause is still open.")
        assert screen.process.wait(60) == 130
    assert shop.effects == []
    assert len(list(server.client().inbox())) == 1


def test_on_a_terminal_a_password_is_hidden_and_ctrl_c_stops_a_run(serve):
    got = []

    @tool(user_input_fields=["password"])
    def log_in(password: SecretStr) -> str:
        got.append(password.get_secret_value())
        return "In."

    async def never(prompt):
        await asyncio.Event().wait()

    model = ScriptedModel(call("log_in"), "Welcome.", never, "Here again.")
    with Screen(serve(Agent("door", model=model, tools=[log_in])).url) as screen:
        screen.after("> ", "let me in\n")
        screen.after("password (hidden): ", "hunter2\n")
        screen.after("Welcome.")
        screen.after("> ", "think\n")
        eventually(lambda: len(model.prompts) == 3)
        screen.interrupt()
        screen.after("Stopped.")
        screen.after("> ", "hello\n")
        screen.after("Here again.")
        screen.after("> ", "\x04")
        assert screen.process.wait(60) == 0
    assert got == ["hunter2"]
    assert "hunter2" not in screen.text


def test_on_a_terminal_the_chat_goes_on_when_the_pause_is_answered_elsewhere(serve):
    shop = Shop(REFUND, "On its way.", REFUND, "Left.")
    server = serve(shop.agent)
    elsewhere = server.client()
    with Screen(server.url) as screen:
        screen.after("> ", "refund me\n")
        screen.after("[c]ancel? ", "a")
        elsewhere.answer(next(elsewhere.inbox()).approve("Fine."))
        for said in ("Approved by local", "<- Refunded 10 on A1.", "On its way."):
            screen.after(said)
        # The half-typed answer to the first pause must not reach the prompt, or a later pause.
        screen.after("> ", "again\n")
        screen.after("[c]ancel? ", "r\n\n")
        screen.after("Left.")
    assert (shop.effects, [text for role, text in shop.prompt if role == "user"]) == (
        REFUNDED,
        ["refund me", "again"],
    )


def test_on_a_pipe_the_chat_goes_on_when_an_approver_decides(serve):
    server = serve(Shop(REFUND, "On its way.", approvers=["finance"]).agent, jwt_secret=SECRET)
    fay = server.client("fay", "finance")
    command = [sys.executable, "-m", "pausepoint", "chat", server.url, "--token", server.token("ada")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("refund me", file=process.stdin, flush=True)
        assert any("Waits for someone" in line for line in process.stdout)
        fay.answer(next(fay.inbox()).reject("No."))
        assert any("Rejected by fay" in line for line in process.stdout)
        assert any("On its way." in line for line in process.stdout)
        process.communicate()
    assert process.returncode == 0
