// The page of a test caller. The test calls `commands` over a WebSocket.

const audio = new AudioContext({ sampleRate: 48000 });
const ear = new AnalyserNode(audio, { fftSize: 8192 });
const mouth = new MediaStreamAudioDestinationNode(audio);
let connection, sender;

// Without this, Chromium says nothing when its tab closes.
addEventListener("pagehide", () => connection.close());

function listen({ track }) {
  if (track.kind !== "audio") return;
  const stream = new MediaStream([track]);
  // Chromium decodes a remote track only while an element plays it.
  Object.assign(document.querySelector("audio"), { srcObject: stream, volume: 0 });
  audio.createMediaStreamSource(stream).connect(ear);
}

/** Starts over with a connection that offers these kinds of media, in this order. */
function newConnection({ media, bundlePolicy }) {
  connection?.close();
  connection = new RTCPeerConnection({ iceServers: [], bundlePolicy });
  connection.ontrack = listen;
  for (const kind of media) {
    if (kind === "audio") sender = connection.addTrack(mouth.stream.getTracks()[0], mouth.stream);
    else if (kind === "video") connection.addTransceiver("video");
    else connection.createDataChannel("chat");
  }
}

async function offer(options) {
  await connection.setLocalDescription(await connection.createOffer(options));
  return connection.localDescription.sdp;
}

const commands = {
  async start({ hz, amplitude }) {
    // Holding the microphone lets the browser use every interface, as in a real call.
    window.microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
    const tone = new OscillatorNode(audio, { frequency: hz });
    tone.connect(new GainNode(audio, { gain: amplitude })).connect(mouth);
    tone.start();
    newConnection({ media: ["audio"] });
  },
  newConnection,
  offer,
  answer: (sdp) => connection.setRemoteDescription({ type: "answer", sdp }),
  state: () => connection.connectionState,
  heard() {
    const samples = new Float32Array(ear.fftSize);
    ear.getFloatTimeDomainData(samples);
    return Array.from(samples, (sample) => Math.round(sample * 32768));
  },
  press: (keys) => sender.dtmf.insertDTMF(keys),
  stats: async () => [...(await connection.getStats()).values()],
  hangUp: () => connection.close(),
  closeTab: () => void setTimeout(() => window.close()),
};

const test = new WebSocket(`ws://127.0.0.1:${location.hash.slice(1)}/`);
test.onmessage = async ({ data }) => {
  const { command, argument } = JSON.parse(data);
  try {
    test.send(JSON.stringify({ result: await commands[command](argument) }));
  } catch (error) {
    test.send(JSON.stringify({ error: String(error) }));
  }
};
