import pytest

from pausepoint import testing
from pausepoint.demo import assistant


@pytest.fixture(scope="module")
def client():
    with testing.serve(assistant.build(offline=True)) as client:
        yield client


def test_it_says_that_it_is_not_a_language_model_and_every_example_that_it_offers_works(client):
    introduction, *examples = client.send("who are you?").text.split("\n- ")
    runs = [client.send(example) for example in examples]

    assert "not a language model" in introduction
    assert [pause.kind for run in runs for pause in run.pauses] == [
        "confirmation",
        "user_input",
        "user_feedback",
        "external",
    ]
    assert runs[-1].state == {"items": ["milk"]}


def test_it_reads_an_emails_fields_from_the_words(client):
    [pause] = client.send("Mail ada@example.com about Lunch saying See you at noon.").pauses
    assert pause.arguments == {"to": "ada@example.com", "subject": "Lunch", "body": "See you at noon."}
