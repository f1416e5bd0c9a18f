// OpenAI's own Twilio adapter, wired as its guide shows, but to the mock model at MODEL_URL.

import { RealtimeAgent, RealtimeSession } from "@openai/agents/realtime";
import { TwilioRealtimeTransportLayer } from "@openai/agents-extensions";
import { WebSocketServer } from "ws";

const url = process.env.MODEL_URL;
if (!url) throw new Error("Set MODEL_URL, or the adapter would dial the real service.");

const server = new WebSocketServer({ host: "127.0.0.1", port: 0 }, () => {
  console.log(`listening on ws://127.0.0.1:${server.address().port}`);
});
server.on("connection", async (twilioWebSocket) => {
  const transport = new TwilioRealtimeTransportLayer({ twilioWebSocket, url });
  const session = new RealtimeSession(new RealtimeAgent({ name: "Agent" }), { transport, tracingDisabled: true });
  session.on("error", (error) => console.error(error));
  await session.connect({ apiKey: "unused", url });
});
