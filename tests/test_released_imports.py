"""What the docs of a release showed can still be imported from where they showed it."""

import pytest

SHOWN = {
    "pausepoint": (
        "AG2Agent Agent AsyncClient BaseAgent Client ClientError ConfigurationError ContextProvider FileProvider "
        "MCPServer Media ModelError OpenAIModel OutcomeUnknown PausepointError PredictState RemoteAgent "
        "RunContext Settings TimeProvider ToolError User ask_user create_app testing tool"
    ),
    "pausepoint.ag2": "record_turns",
    "pausepoint.cli": "main",
    "pausepoint.client": "Answer AsyncClient Client ClientError Pause Run",
    "pausepoint.errors": "ModelError",
    "pausepoint.models": "OfflineModel Rule call",
    "pausepoint.models.protocol": "CallArguments Chunk Model Prompt Reasoning Text",
    "pausepoint.testing": "Reasoning ScriptedModel ToolCall call serve serve_app",
}


@pytest.mark.parametrize(("module", "names"), SHOWN.items(), ids=SHOWN)
def test_the_import_works(module, names):
    imported = {}
    exec(f"from {module} import {', '.join(names.split())}", imported)
    assert imported.keys() >= set(names.split())
