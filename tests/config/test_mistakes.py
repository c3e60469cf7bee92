import json
from contextlib import aclosing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pausepoint import ConfigurationError
from pausepoint.config import tables
from tests.config.writing import load

SECRET = "hunter2"
RULE = 'mcp.s.command = "x"\nagents.a.mcp = ["s"]\n[agents.a.tools.t]\n'
SERVER = "[agents.a]\n[mcp.s]\n"
STAGE = 'stages = [{ approvers = ["x"]'
TOOLBOX = 'mcp.s.command = "x"\n[toolboxes.a]\nmcp = ["s"]\n'
REMOTE = '[agents.a]\nurl = "http://127.0.0.1:8000"\n'


@pytest.mark.parametrize(
    ("text", "key", "suggestion"),
    [
        ("", "agents.toml", "[agents.NAME]"),
        ("[agent.a]", "agent:", "Did you mean agents?"),
        ("[[agents]]", "agents:", "single brackets"),
        ('[agents]\nname = "hunter2"', "agents.name:", "must be a table"),
        ('[agents."a b"]', 'agents."a b":', "letters, digits"),
        ('[agents.a]\ninstruction = "hunter2"', "agents.a.instruction:", "Did you mean instructions?"),
        ('[agents.a]\napprovers = ["x"]', "agents.a.approvers:", "[agents.NAME.tools.TOOL]"),
        ('[agents.a]\nmax_steps = "${KEY}"', "agents.a.max_steps:", "without quotes"),
        ('[agents.a]\nask_user = "yes"', "agents.a.ask_user:", "true or false"),
        ("[agents.a]\nstate.day = 2020-01-01", "agents.a:", "state must be JSON"),
        ('[agents.a]\ntools = ["x"]', "agents.a.tools:", 'mcp = ["NAME"]'),
        ("[agents.a.tools.t]", "agents.a.tools:", 'mcp = ["NAME"]'),
        ('mcp.files.command = "x"\nagents.a.mcp = ["file"]', "agents.a.mcp:", "Did you mean files?"),
        ('[agents.a]\nmembers = ["${KEY}"]', "agents.a.members:", "Declare it as [agents.NAME]"),
        ('agents.a.members = ["b"]\nagents.b.members = ["a"]', "agents.b.members:", "a > b > a"),
        (REMOTE + '[agents.b]\nmembers = ["a"]', "agents.b.members:", "model agents only"),
        ('[agents.a.model]\napikey = "hunter2"', "agents.a.model.apikey:", "Did you mean api_key?"),
        ('[agents.a.model]\nname = "m"\nprovider = "claude"', "agents.a.model:", "openai, anthropic"),
        ('[agents.a.model]\napi_key = "hunter2"', "agents.a.model:", "PAUSEPOINT_MODEL"),
        ('[agents.a.model]\nname = "m"\nbase_url = "${KEY}"', "agents.a.model:", "http or https"),
        ('[agents.a.model]\nname = "m"\nmedia = ["${KEY}"]', "agents.a.model:", "image"),
        ('[agents.a]\ninstructions = "${key}"', "agents.a.instructions:", "Did you mean KEY?"),
        ('[agents.a]\ninstructions = "${hunter2 }"', "agents.a.instructions:", "Write ${NAME}"),
        (SERVER + 'command = ["x", "${UNSET}"]', "mcp.s.command[1]:", "UNSET is not set"),
        (SERVER + 'command = "x \'hunter2"', "mcp.s.command:", "quote"),
        (SERVER + 'command = "x"\nargs = ["hunter2"]', "mcp.s.args:", "in command"),
        (SERVER + 'command = "x"\nallow = "read"', "mcp.s.allow:", "in brackets"),
        (SERVER + 'command = "x"\nenv.PORT = 1', "mcp.s.env.PORT:", "in quotes"),
        (SERVER + 'url = "${KEY}"', "mcp.s:", "http or https"),
        (SERVER + 'url = "http://127.0.0.1"\nheaders.a = "hunter2\\nb"', "mcp.s: headers.a", "one line"),
        (SERVER, "mcp.s:", "command or url"),
        (RULE + 'aprovers = ["x"]', "agents.a.tools.t.aprovers:", "Did you mean approvers?"),
        (RULE + "approvers = []", "agents.a.tools.t.approvers:", "at least one"),
        (RULE + "quorum = 2", "agents.a.tools.t:", "needs approvers"),
        (RULE + 'expires_in = "1h"', "agents.a.tools.t.expires_in:", "3600 is an hour"),
        (RULE + "timeout = 0", "agents.a.tools.t.timeout:", "above 0"),
        (RULE + "when = \"__import__('os')\"", "agents.a.tools.t.when:", "when.amount.above = 100"),
        (RULE + "when = {}", "agents.a.tools.t.when:", "when.amount.above = 100"),
        (RULE + "when.amount.abve = 1", "agents.a.tools.t.when.amount.abve:", "Did you mean above?"),
        (RULE + 'when.amount.above = "100"', "agents.a.tools.t.when.amount.above:", "without quotes"),
        (RULE + "when.amount.above = nan", "agents.a.tools.t.when.amount.above:", "must be a number"),
        (RULE + "when.x.one_of = []", "agents.a.tools.t.when.x.one_of:", "list of one type"),
        (RULE + "when.x.equals = [1]", "agents.a.tools.t.when.x.equals:", "use one_of"),
        (RULE + "deny = true", "agents.a.tools.t.deny:", "deny.amount.above = 100"),
        (RULE + "deny.amount.over = 1", "agents.a.tools.t.deny.amount.over:", "unknown test"),
        (RULE + "stages = []", "agents.a.tools.t.stages:", "at least one"),
        (RULE + 'stages = ["lead"]', "agents.a.tools.t.stages[0]:", "must be a table"),
        (RULE + "stages = [{ quorum = 2 }]", "agents.a.tools.t.stages[0].approvers:", "is missing"),
        (RULE + "stages = [{ approvers = [] }]", "agents.a.tools.t.stages[0].approvers:", "at least one"),
        (RULE + STAGE + ", escalate_after = 5 }]", "agents.a.tools.t.stages[0]:", "escalate_to"),
        (RULE + STAGE + ' }]\napprovers = ["y"]', "agents.a.tools.t:", "either stages"),
        (RULE + "escalate_after = 5", "agents.a.tools.t.escalate_after:", "in a stage"),
        (RULE + 'grantable = "yes"', "agents.a.tools.t.grantable:", "true or false"),
        ("[agents.a]\naccess = []", "agents.a.access:", "at least one"),
        ('agents.a.members = ["b"]\nagents.b.erasable = true', "agents.a:", "same erasable"),
        ("[toolboxes.a]", "toolboxes.a.mcp:", "is missing"),
        (TOOLBOX + 'approvers = ["x"]', "toolboxes.a.approvers:", "[toolboxes.NAME.tools.TOOL]"),
        (TOOLBOX + 'model = "m"', "toolboxes.a.model:", "no model"),
        (TOOLBOX + "[agents.a]", "toolboxes.a:", "Rename one"),
        (REMOTE + "tools.t.when.x.above = 1", "agents.a.tools.t.when:", "decides for itself"),
        (REMOTE + 'model = "m"', "agents.a.model:", "model.base_url"),
        ('[agents.a]\nurl = "${KEY}"', "agents.a:", "http"),
        ("[agents.a]\nmodel = hunter2", "line 2", "in quotes"),
        ("[agents.a]\nmodel = \u201chunter2\u201d", "line 2", "straight quotes"),
        ('[agents.a]\nmodel = "C:\\Users\\hunter2"', "line 2", "single quotes"),
        ("```toml\n[agents.a]\n```", "line 1", "Markdown fence"),
        ("[agents.a.tools.*]", "line 1", '"*"'),
        ("[agents.a]\n[agents.a]", "line 2", "only once"),
        ('# caf\xe9\nkey = "hunter2"'.encode("cp1252"), "agents.toml", "as UTF-8"),
    ],
)
def test_a_mistake_has_its_key_and_a_suggestion_but_no_secret(text, key, suggestion):
    with pytest.raises(ConfigurationError) as raised:
        load(text, KEY=SECRET)

    message = str(raised.value)
    assert key in message and suggestion in message
    assert SECRET not in message and "\n" not in message


def test_mistakes_are_reported_together():
    with pytest.raises(ConfigurationError, match="has 3 mistakes"):
        load(RULE + "qorum = 1\n[agents.b]\nmodle = 1\n[mcp.z]")


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("refnud.quorum = 1", r"agents.a.tools.refnud: .* Did you mean refund\?"),
        ("refund.when.amont.above = 1", r"agents.a.tools.refund.when.amont: .* Did you mean amount\?"),
        ("refund.deny.amont.above = 1", r"agents.a.tools.refund.deny.amont: .* Did you mean amount\?"),
        ('"*".deny.amont.above = 1', r'agents.a.tools."\*".deny.amont: no tool .* Did you mean amount\?'),
        ('lookup.approvers = ["x"]', "agents.a.tools.lookup: the tool is in allow"),
    ],
)
async def test_a_rule_that_could_never_apply_is_an_error_at_start(shop, rule, problem):
    [agent] = load(f'[agents.a]\nmcp = ["shop"]\ntools.{rule}{shop}')
    async with aclosing(agent):
        with pytest.raises(ConfigurationError, match=problem):
            await agent.start()


PLACES = {
    "[agents.a]\n": tables.AgentTable,
    '[agents.a.model]\nname = "m"\n': tables.ModelTable,
    REMOTE: tables.RemoteTable,
    SERVER + 'command = "x"\n': tables.ServerTable,
    SERVER: tables.ServerTable,
    RULE: tables.RuleTable,
    TOOLBOX: tables.ToolboxTable,
}
VALUES = st.recursive(
    st.sampled_from(["true", "0", "-1", "2", "1.5", "inf", "nan", "2020-01-01"])
    | st.sampled_from(["", "a", "s", "${KEY}", "\0", "http://["]).map(json.dumps),
    lambda inner: (
        inner.map("[{}]".format) | inner.map("{{ above = {} }}".format) | st.sampled_from(["[]", "{}"])
    ),
    max_leaves=3,
)


@given(
    st.sampled_from([f"{place}{key}" for place, kind in PLACES.items() for key in kind.model_fields]), VALUES
)
def test_any_value_at_any_key_loads_or_is_reported(place, value):
    with suppress(ConfigurationError):
        assert [agent.name for agent in load(f"{place} = {value}", KEY=SECRET)] == ["a"]
