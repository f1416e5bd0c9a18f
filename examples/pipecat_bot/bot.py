"""An ordinary Pipecat bot. Its runner serves `pipecat` at /ws-client and `twilio` at /ws."""

import os

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import LLMRunFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.runner.run import main
from pipecat.runner.types import WebSocketRunnerArguments
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

from consult import Consult

PROMPT = "You are on a phone call. Say hello, and answer in one or two short sentences."


async def serializer_for(call: WebSocketRunnerArguments) -> FrameSerializer:
    if call.transport_type == "websocket":
        return ProtobufFrameSerializer()
    _, twilio = await parse_telephony_websocket(call.websocket)
    # The call is not Twilio's, so the bot must not ask Twilio to hang it up.
    params = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    return TwilioFrameSerializer(twilio["stream_id"], params=params)


async def bot(call: WebSocketRunnerArguments) -> None:
    serializer = await serializer_for(call)
    is_twilio = isinstance(serializer, TwilioFrameSerializer)
    params = FastAPIWebsocketParams(audio_in_enabled=True, audio_out_enabled=True, serializer=serializer)
    params.audio_out_sample_rate = 8000 if is_twilio else 24000
    transport = FastAPIWebsocketTransport(call.websocket, params)
    context = LLMContext([{"role": "system", "content": PROMPT}])
    listening = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    user, assistant = LLMContextAggregatorPair(context, user_params=listening)
    stt, llm, tts = OpenAISTTService(), OpenAILLMService(), OpenAITTSService()
    pipeline = Pipeline([transport.input(), stt, user, llm, tts, transport.output(), assistant])
    # No idle timeout: an agent hears nothing while its caller is on hold or handed off.
    worker = PipelineWorker(pipeline, idle_timeout_secs=None)
    runner = WorkerRunner(handle_sigint=False)

    async def greet(*_: object) -> None:
        await worker.queue_frame(LLMRunFrame())

    async def leave(*_: object) -> None:
        await runner.cancel()

    transport.add_event_handler("on_client_disconnected", leave)
    if is_twilio:
        transport.add_event_handler("on_client_connected", greet)
    elif controller := os.getenv("MEDIA_PROXY_CONTROLLER_URL"):
        await Consult(controller, worker, llm, context).offer_tools()
    else:
        worker.rtvi.add_event_handler("on_client_ready", greet)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    main()
