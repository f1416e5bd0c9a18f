// The page's back end. It holds the API key and chooses the agent, so that the browser does neither.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const {
  MEDIA_PROXY_API_KEY,
  MEDIA_PROXY_URL = "http://127.0.0.1:8080",
  AGENT_URL = "ws://127.0.0.1:9000",
  AGENT_DIALECT = "native",
  PORT = "8000",
} = process.env;
if (!MEDIA_PROXY_API_KEY) throw new Error("Set MEDIA_PROXY_API_KEY to the engine's key.");

const MAX_OFFER_BYTES = 65536;
let origin = "";

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<[status: number, type: string, body: string | Buffer]>}
 */
async function answer(request) {
  const file = (/** @type {string} */ name) => readFileSync(new URL(name, import.meta.url));
  if (request.url === "/") return [200, "text/html", file("index.html")];
  if (request.url === "/call.js") return [200, "text/javascript", file("call.js")];
  if (request.url !== "/call") return [404, "text/plain", "Not found"];

  // A real application checks who its user is here. This one only keeps other web sites out.
  if (request.headers.origin !== origin) return [403, "text/plain", `Call from ${origin}`];
  if (!(Number(request.headers["content-length"]) <= MAX_OFFER_BYTES)) return [413, "text/plain", "Too large"];
  const response = await fetch(`${MEDIA_PROXY_URL}/v1/webrtc/offer`, {
    method: "POST",
    headers: { authorization: `Bearer ${MEDIA_PROXY_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ sdp: await text(request), agent: { url: AGENT_URL, dialect: AGENT_DIALECT } }),
  });
  const reply = await response.json();
  return response.ok ? [200, "application/sdp", reply.sdp] : [502, "text/plain", reply.detail];
}

const server = createServer((request, response) => {
  answer(request).then(
    ([status, type, body]) => response.writeHead(status, { "content-type": type }).end(body),
    () => response.writeHead(502).end(`No engine answers at ${MEDIA_PROXY_URL}`),
  );
});
server.listen(Number(PORT), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  origin = `http://127.0.0.1:${port}`;
  console.log(`listening on ${origin}`);
});
