// The whole browser side of a call. The page talks only to its own back end.

const button = /** @type {HTMLButtonElement} */ (document.querySelector("button"));
const output = /** @type {HTMLOutputElement} */ (document.querySelector("output"));
const speaker = /** @type {HTMLAudioElement} */ (document.querySelector("audio"));

/** @type {RTCPeerConnection | undefined} */
let peer;

async function call() {
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const connection = (peer = new RTCPeerConnection());
  connection.addTrack(microphone.getAudioTracks()[0]);
  connection.ontrack = ({ track }) => (speaker.srcObject = new MediaStream([track]));
  connection.onconnectionstatechange = () => {
    output.value = connection.connectionState;
    if (connection.connectionState === "failed") hangUp("The connection failed");
  };

  // The engine learns this browser's address from its first packet, so no candidates are needed.
  await connection.setLocalDescription();
  const response = await fetch("call", { method: "POST", body: connection.localDescription?.sdp });
  if (!response.ok) throw new Error(await response.text());
  await connection.setRemoteDescription({ type: "answer", sdp: await response.text() });

  const transport = connection.getSenders()[0].transport;
  transport?.addEventListener("statechange", () => transport.state === "closed" && hangUp("Ended"));
  button.textContent = "Hang up";
}

/** @param {string} why */
function hangUp(why) {
  peer?.getSenders().forEach((sender) => sender.track?.stop());
  peer?.close(); // The engine sees this and ends the session.
  peer = undefined;
  button.textContent = "Call";
  output.value = why;
}

// Without this, Chromium closes a tab without telling the engine.
addEventListener("pagehide", () => hangUp("Ended"));

button.onclick = async () => {
  if (peer) return hangUp("Ended");
  button.disabled = true;
  await call().catch((error) => hangUp(error.message));
  button.disabled = false;
};
