"""Our own model loop. One step is one model response."""

import re
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from contextlib import aclosing
from dataclasses import asdict, replace

from pausepoint import jsonvalue
from pausepoint.agents.agent import Agent
from pausepoint.agents.providers import Injection
from pausepoint.agents.restore import dump
from pausepoint.agents.tool import Tool
from pausepoint.engines import protocol as out
from pausepoint.engines.proposals import Draft, propose
from pausepoint.engines.protocol import Output, Step
from pausepoint.errors import InvalidValue, ModelError, StepLimit
from pausepoint.ids import new_id
from pausepoint.jsonvalue import Json
from pausepoint.models import protocol as chunks
from pausepoint.models.protocol import Model, Prompt, ToolSpec
from pausepoint.pauses.call import Style
from pausepoint.pauses.schemas import validated
from pausepoint.pauses.thread import Inputs
from pausepoint.pauses.views import present

_FENCED = re.compile(r"\s*```(?:json)?\s(.*)```\s*", re.DOTALL)


class _Response:
    """One model response as it arrives."""

    def __init__(self, prefix: str, live: frozenset[str], hold_text: bool) -> None:
        self.message_id = new_id(prefix)
        self.drafts: dict[int, Draft] = {}
        self.held_text: list[str] = []
        self._reasoning_id = new_id(prefix)
        self._live = live
        self._hold_text = hold_text
        self._truncated = False

    def take(self, chunk: chunks.Chunk) -> Output | None:
        match chunk:
            case chunks.Text() if self._hold_text:
                self.held_text.append(chunk.text)
            case chunks.Text():
                return out.Text(self.message_id, chunk.text)
            case chunks.Reasoning():
                return out.Reasoning(self._reasoning_id, chunk.text)
            case chunks.CallStart():
                draft = self.drafts[chunk.index] = Draft(chunk.name, live=chunk.name in self._live)
                return out.CallStart(draft.id, draft.name, self.message_id) if draft.live else None
            case chunks.CallArguments():
                draft = self.drafts[chunk.index]
                draft.pieces.append(chunk.text)
                return out.CallArguments(draft.id, chunk.text) if draft.live else None
            case chunks.CallFields():
                self.drafts[chunk.index].provider_fields |= chunk.fields
            case chunks.Truncated():
                self._truncated = True
            case _:
                return chunk
        return None

    def without_arguments(self) -> list[chunks.Chunk]:
        """No arguments at all mean `{}`, unless the response was cut off before they could begin."""
        whole = list(self.drafts.items())[: -1 if self._truncated else None]
        return [
            chunks.CallArguments(index, "{}") for index, draft in whole if not "".join(draft.pieces).strip()
        ]

    def padding(self, predicted: Collection[str]) -> list[chunks.Chunk]:
        """Clients predict state from the arguments before each delta, so the last one must add nothing."""
        return [chunks.CallArguments(index, " ") for index, d in self.drafts.items() if d.name in predicted]


class ModelLoop:
    def __init__(
        self, agent: Agent, model: Model, *, extra_tools: Sequence[Tool] = (), id_prefix: str = "msg"
    ) -> None:
        self._agent = agent
        self._model = model
        self._extra_tools = {tool.name: tool for tool in extra_tools}
        self._id_prefix = id_prefix
        self._injection: Injection | None = None

    async def step(self, step: Step) -> AsyncGenerator[Output, None]:
        agent = self._agent
        taken = 0 if step.fresh else (step.checkpoint or {}).get("steps", 0)
        if taken >= agent.max_steps:
            raise StepLimit(
                f"{agent.name} reached its limit of {agent.max_steps} steps. Send a new message to go on."
            )
        if self._injection is None:
            self._injection = await self._inject(step)
            if self._injection.report:
                yield out.ContextReport(self._injection.report)
            if agent.predict_state:
                yield out.Custom("PredictState", [present(**asdict(entry)) for entry in agent.predict_state])

        tools = await agent.current_tools() | self._extra_tools
        # Where both have a name, the server's tool is the only one: a client cannot declare its way past a pause.
        declared = {tool["name"]: tool for tool in step.inputs.tools if tool["name"] not in tools}
        prompt = self._prompt(step, self._injection, tools, declared)
        live = _streamed_live(tools, declared, step.inputs)
        predicted = [entry.tool for entry in agent.predict_state]

        for retries_left in range(agent.output_retries, -1, -1):
            response = _Response(self._id_prefix, live, hold_text=agent.output is not None)
            async with aclosing(self._model.stream(prompt)) as stream:
                async for chunk in stream:
                    if (delta := response.take(chunk)) is not None:
                        yield delta
            for chunk in response.without_arguments() + response.padding(predicted):
                if (delta := response.take(chunk)) is not None:
                    yield delta
            text = "".join(response.held_text)
            if response.drafts:
                yield out.Text(response.message_id, text)
                calls = [
                    await propose(
                        d, response.message_id, tools.get(d.name), step.ctx, declared=d.name in declared
                    )
                    for d in response.drafts.values()
                ]
                yield out.Calls(calls, {"version": 1, "steps": taken + 1})
                return
            try:
                result = self._result(text)
            except InvalidValue as error:
                if not retries_left:
                    raise ModelError(f"The model's answer does not match the output type: {error}") from None
                prompt = _with_correction(prompt, text, str(error))
                yield out.ResponseEnd()
            else:
                yield out.Text(response.message_id, text)
                yield out.Done(result)
                return

    async def _inject(self, step: Step) -> Injection:
        providers = self._agent.providers
        if providers and self._agent.instructions:
            return await providers.gather(step.ctx, step.messages)
        return providers.skip()

    def _prompt(
        self, step: Step, injection: Injection, tools: Mapping[str, Tool], declared: Mapping[str, Json]
    ) -> Prompt:
        sections = [self._agent.instructions, *injection.system]
        if step.inputs.context:
            items = "\n".join(f"- {item['description']}: {item['value']}" for item in step.inputs.context)
            sections.append(f"Context from the user's application:\n{items}")
        if step.ctx.state != {}:
            sections.append(f"State shared with the user's application:\n{jsonvalue.dumps(step.ctx.state)}")
        no_parameters = {"type": "object", "properties": {}}
        return Prompt(
            system="\n\n".join(filter(None, sections)),
            messages=step.messages,
            trailer="\n\n".join(injection.end),
            tools=[
                *(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools.values()),
                *(
                    ToolSpec(n, t["description"], t.get("parameters") or no_parameters)
                    for n, t in declared.items()
                ),
            ],
            output_schema=self._agent.output_schema,
        )

    def _result(self, text: str) -> Json:
        output = self._agent.output
        if output is None:
            return None
        # Models that do not enforce the schema tend to fence their JSON.
        fenced = _FENCED.fullmatch(text)
        return dump(output, validated(output, fenced[1] if fenced else text))


def _streamed_live(tools: Mapping[str, Tool], declared: Mapping[str, Json], inputs: Inputs) -> frozenset[str]:
    """A client acts on its own tools' calls at once, so those wait while an interrupt could still come first."""
    may_interrupt = any(
        tool.policy.kind and inputs.style_for(tool.name, tool.policy.kind) is Style.INTERRUPT
        for tool in tools.values()
    )
    need_nobody = [tool.name for tool in tools.values() if tool.policy.kind is None]
    return frozenset(need_nobody if may_interrupt else [*need_nobody, *declared])


def _with_correction(prompt: Prompt, text: str, problems: str) -> Prompt:
    correction = f"That does not match the schema: {problems}. Answer again, with the corrected JSON alone."
    exchange = [
        {"id": new_id("msg"), "role": "assistant", "content": text or "(nothing)"},
        {"id": new_id("msg"), "role": "user", "content": correction},
    ]
    return replace(prompt, messages=[*prompt.messages, *exchange])
