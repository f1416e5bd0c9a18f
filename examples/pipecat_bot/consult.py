"""Gives a Pipecat bot the reference controller's tools, as the caller's agent or as the dialer."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp
from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import LLMMessagesAppendFrame, LLMRunFrame
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frameworks.rtvi.models import ClientMessage
from pipecat.services.llm_service import FunctionCallParams, LLMService

Json = dict[str, Any]


@dataclass
class Consult:
    controller_url: str
    worker: PipelineWorker
    llm: LLMService[Any]
    context: LLMContext
    tools_by_role: Json = field(default_factory=dict)

    async def offer_tools(self) -> None:
        self.tools_by_role = await self.request("GET", "/tools")
        self.worker.rtvi.add_event_handler("on_client_message", self.on_engine_event)

    async def on_engine_event(self, _rtvi: object, event: ClientMessage) -> None:
        match event.data:
            case {"event": "start", "session_id": session_id, "parameters": parameters}:
                await self.start(session_id, parameters)
            case {"event": "message", "data": {"text": text}}:  # News from the controller.
                news = LLMMessagesAppendFrame([{"role": "system", "content": text}], run_llm=True)
                await self.worker.queue_frame(news)

    async def start(self, session_id: str, parameters: Json) -> None:
        role = parameters.get("role", "agent")
        schemas = []
        for tool in self.tools_by_role[role]:
            properties, required = tool["parameters"]["properties"], tool["parameters"].get("required", [])
            schemas.append(FunctionSchema(tool["name"], tool["description"], properties, required))
            self.llm.register_function(tool["name"], partial(self.run_tool, session_id, tool))
        self.context.set_tools(ToolsSchema(schemas))
        if role == "dialer":  # It speaks when the controller says that the specialist has answered.
            task = "You are calling a specialist.\nGoal: {ivr_navigation_goal}\nBrief: {brief}"
            self.context.add_message({"role": "system", "content": task.format_map(parameters)})
        else:
            await self.worker.queue_frame(LLMRunFrame())

    async def run_tool(self, session_id: str, tool: Json, call: FunctionCallParams) -> None:
        path = f"/consult/{quote(session_id, safe='')}/{tool['route']}"
        # A refusal is a sentence that the model can act on, so it gets the reply either way.
        await call.result_callback(await self.request("POST", path, {**call.arguments, **tool["fixed"]}))

    async def request(self, method: str, path: str, body: Json | None = None) -> Json:
        headers = {"Authorization": f"Bearer {os.environ['MEDIA_PROXY_CONTROLLER_KEY']}"}
        async with aiohttp.request(method, self.controller_url + path, json=body, headers=headers) as response:
            if method == "GET":
                response.raise_for_status()
            reply: Json = await response.json()
            return reply
