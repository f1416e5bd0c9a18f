// Makes the call and presses the phases. The back end holds the engine's key; this page never does.

import { buildTable, find, showCall, showEvent } from "./view.js";

const REFRESH_MS = 80;
const UNREACHABLE =
  "The browser could not reach the engine on 127.0.0.1. " +
  "Firefox needs the microphone, and media.peerconnection.ice.loopback set to true in about:config.";

/** This page's call. It has an id once the engine has answered.
 * @type {{connection: RTCPeerConnection, microphone?: MediaStream, id?: string} | undefined} */
let own;

/** @param {string} path @param {object} [body] */
async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {string} text */
function showProblem(text) {
  Object.assign(find("#problem"), { textContent: text, hidden: !text });
}

/** @param {string} selector @param {(button: HTMLButtonElement) => Promise<unknown>} action */
function onPress(selector, action) {
  for (const button of document.querySelectorAll(selector)) {
    button.addEventListener("click", () => {
      showProblem("");
      action(/** @type {HTMLButtonElement} */ (button)).catch((error) => showProblem(error.message));
    });
  }
}

async function call() {
  const connection = new RTCPeerConnection({ iceServers: [] });
  /** @type {NonNullable<typeof own>} */
  const attempt = { connection };
  own = attempt;
  connection.ontrack = ({ track }) => {
    Object.assign(find("#speaker"), { srcObject: new MediaStream([track]) });
  };
  connection.onconnectionstatechange = () => {
    if (connection.connectionState !== "failed") return;
    showProblem(UNREACHABLE);
    hangUp();
  };
  try {
    attempt.microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
    connection.addTrack(attempt.microphone.getAudioTracks()[0]);
  } catch (error) {
    if (own !== attempt) return hangUp(attempt);
    showProblem(`There is no microphone, so you can only listen. (${error})`);
    connection.addTransceiver("audio");
  }
  try {
    await connection.setLocalDescription();
    const answer = await (await post("call", { sdp: connection.localDescription?.sdp })).json();
    await connection.setRemoteDescription({ type: "answer", sdp: answer.sdp });
    attempt.id = answer.session_id;
  } catch (error) {
    hangUp(attempt);
    throw error;
  }
}

/** Closing the connection is enough: the engine sees it and ends the session. */
function hangUp(which = own) {
  which?.connection.close();
  which?.microphone?.getTracks().forEach((track) => track.stop());
  if (which === own) own = undefined;
}

async function follow() {
  for (let after = 0; ; await new Promise((resume) => setTimeout(resume, REFRESH_MS))) {
    const state = await (await fetch(`state?after=${after}`)).json();
    for (const [number, event] of state.events) {
      after = number;
      showEvent(event);
      if (event.type === "session_end" && event.session_id === own?.id) hangUp();
    }
    showCall(state.call, own !== undefined);
  }
}

buildTable();
// Without this, Chromium says nothing when its tab closes, and the engine must wait to notice.
addEventListener("pagehide", () => hangUp());
onPress("#call", async () => (own ? hangUp() : call()));
onPress("#scenes [value]", (button) => post("scene", { scene: button.value }));
onPress("#end-consult", () => post("end-consult"));
follow().catch(() => {
  hangUp();
  showCall(null, false);
  showProblem("The demo has stopped. Start it again and open the address that it prints.");
});
