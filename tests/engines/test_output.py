from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from tests.support.shop import REFUND, YES, Shop


class Receipt(BaseModel):
    day: date
    total: float


GOOD = '{"day": "2026-01-02", "total": "19.99"}'
VALUE = {"day": "2026-01-02", "total": 19.99}


def test_the_validated_value_is_the_runs_result(serve):
    shop = Shop(f"```json\n{GOOD}\n```", agent={"output_type": Receipt})
    assert serve(shop.agent).client().send("receipt").result == VALUE
    assert shop.model.prompts[0].output_schema == Receipt.model_json_schema()


def test_a_bad_answer_is_retried_with_the_error_and_never_shown(serve):
    shop = Shop('{"day": "soon", "total": 1}', GOOD, agent={"output_type": Receipt})
    stream = serve(shop.agent).page().say("receipt")
    assert (stream.text, stream.events[-1]["result"]) == (GOOD, VALUE)
    assert "day: Input should be a valid date" in shop.prompt[-1][1]


def test_retries_are_bounded(serve):
    shop = Shop(then="no", agent={"output_type": Receipt, "output_retries": 1})
    assert serve(shop.agent).page().say("receipt").error == "model_error"
    assert len(shop.model.prompts) == 2


def test_the_result_comes_after_a_pause_and_again_on_a_repeat(serve):
    page = serve(Shop(REFUND, GOOD, agent={"output_type": Receipt}).agent).page()
    assert "result" not in page.say("refund").events[-1]
    again = page.clone()
    assert page.resume(YES).events[-1]["result"] == again.resume(YES).events[-1]["result"] == VALUE


def test_whatever_a_validator_raises_is_a_bad_answer(serve):
    known = Annotated[str, AfterValidator({"a": "Ada"}.__getitem__)]
    shop = Shop('"b"', '"a"', agent={"output_type": known})
    assert serve(shop.agent).client().send("who?").result == "Ada"
