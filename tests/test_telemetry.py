import json
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from pausepoint import ModelError
from tests.support.shop import REFUND, YES, Shop
from tests.support.waiting import eventually

TRACED_DEMO = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from pausepoint.demo import assistant

provider = TracerProvider()
exporter = ConsoleSpanExporter(out=open("spans.jsonl", "w"), formatter=lambda span: span.to_json(indent=None) + "\\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
agent = assistant.build(offline=True)
"""


def test_metrics_count_runs_pauses_decisions_unknown_outcomes_and_model_errors(serve):
    shop = Shop(REFUND, REFUND, ModelError("500"), timeout=0.01)
    shop.gate.clear()
    server = serve(shop.agent)
    server.page().say("refund")
    page = server.page()
    page.say("refund")
    page.resume(YES)
    shop.gate.set()

    samples = {
        (sample.name.removeprefix("pausepoint_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(server.http.get("/metrics").text)
        for sample in family.samples
    }
    assert (samples["runs_total", "shop", "paused"], samples["runs_total", "shop", "model_error"]) == (2, 1)
    for name in ("open_pauses", "decision_seconds_count", "unknown_outcomes_total", "model_errors_total"):
        assert samples[name, "shop"] == 1, name


def test_logs_and_spans_carry_ids_and_no_text(spawn):
    Path("traced.py").write_text(TRACED_DEMO)
    server = spawn("traced.py")
    client = server.client()
    [pause] = client.send("email ada@example.com", 'thread "1"').pauses
    client.resume(pause.approve("confidential"))
    eventually(lambda: server.log.count("run ended") == 2)

    lines = [json.loads(line) for line in server.log.splitlines()]
    about_the_pause = [line for line in lines if line.get("pause_id") == pause.id]
    assert [line["event"] for line in about_the_pause] == ["open", "approve", "succeed"]
    assert all(line["thread_id"] == 'thread "1"' and line["run_id"] for line in about_the_pause)

    exported = Path("spans.jsonl").read_text()
    spans = {span["name"]: span for span in map(json.loads, exported.splitlines())}
    run = spans["invoke_agent assistant"]["context"]["span_id"]
    assert spans["chat assistant"]["parent_id"] == spans["execute_tool send_email"]["parent_id"] == run
    for text in (server.log, exported):
        assert "ada@example.com" not in text and "confidential" not in text
