// Draws the console from the engine's session status and events.

/**
 * @typedef {{level_dbfs: number | null, packets: number, lost_packets?: number, fec?: boolean}} Direction
 * @typedef {Record<string, Record<string, number>>} Gains
 * @typedef {object} Session
 * @property {string} session_id
 * @property {string} state
 * @property {{gains: Gains} | null} consult
 * @property {Direction} inbound
 * @property {Direction} outbound
 * @property {{speaking_level_dbfs: number | null, hearing_level_dbfs: number | null} | null} agent
 * @typedef {object} Call
 * @property {string} scene
 * @property {{role: string, text: string} | null} line
 * @property {Session | null} caller
 * @property {Session | null} specialist
 */

const METER_RANGE_DB = 48;
const METER_TOP_DBFS = -12;
const EVENTS_SHOWN = 100;

/** @type {Record<string, string>} */
const SOURCES = {
  caller: "you, WebRTC",
  agent: "AI, WebSocket",
  specialist: "phone, RTP",
  dialer: "AI, WebSocket",
  hold: "built-in tone",
};
const LISTENERS = ["caller", "agent", "specialist", "dialer"];

/** A session outside a consult reports no table. @type {Gains} */
const OWN_AGENT_ONLY = { caller: { agent: 1 }, agent: { caller: 1 } };

/** @type {Record<string, string>} */
const SUMMARIES = {
  idle: "Press Call. An agent answers, and each phase on the left rewires the call.",
  off: "You and the agent hear each other, and nobody else.",
  hold: "You hear the hold tone while the dialer briefs the specialist. Nobody hears you.",
  hold_listening: "You hear the briefing, and nobody hears you.",
  merged: "You and the specialist are alone. Both agents are muted.",
  merged_with_agent: "You, the specialist and the agent all hear each other.",
  merged_with_both: "Both agents stay on. They hear the humans, but not each other.",
  whisper: "The agent coaches the specialist, and you cannot hear it.",
  translated: "Translators take both agents' seats. Each speaks over the ducked original.",
};

/** @param {string} selector @param {ParentNode} [within] */
export function find(selector, within = document) {
  return /** @type {HTMLElement} */ (within.querySelector(selector));
}

/** @param {HTMLElement} parent @param {string} tag @param {string} [text] */
function add(parent, tag, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

/** Leaves unchanged text alone, so that screen readers do not repeat it.
 * @param {string} selector @param {string} text */
function write(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

/** @param {string} party */
function title(party) {
  return party[0].toUpperCase() + party.slice(1);
}

/** @param {HTMLElement} row @param {"col" | "row"} scope @param {string} party @param {string} note */
function addHeading(row, scope, party, note) {
  const heading = add(row, "th", title(party));
  heading.setAttribute("scope", scope);
  heading.dataset.party = party;
  add(heading, "small", note);
  add(heading, "div").className = "meter";
}

export function buildTable() {
  const top = add(add(find("#gains"), "thead"), "tr");
  add(top, "td");
  for (const [source, note] of Object.entries(SOURCES)) addHeading(top, "col", source, note);
  const body = add(find("#gains"), "tbody");
  for (const listener of LISTENERS) {
    const row = add(body, "tr");
    row.dataset.listener = listener;
    addHeading(row, "row", listener, "hears");
    for (const source of Object.keys(SOURCES)) {
      const cell = add(row, "td");
      cell.dataset.party = source;
      cell.classList.toggle("self", source === listener);
    }
  }
}

/** @param {HTMLElement} element @param {number | null | undefined} dbfs */
function showLevel(element, dbfs) {
  const level = 1 + ((dbfs ?? -Infinity) - METER_TOP_DBFS) / METER_RANGE_DB;
  element.style.setProperty("--level", String(Math.min(1, Math.max(0, level))));
}

/** @param {Call | null} call @param {Gains} gains */
function showTable(call, gains) {
  const [near, far] = [call?.caller, call?.specialist];
  // Each party's levels, speaking and then hearing. An absent party has none.
  /** @type {Record<string, (number | null)[] | null | undefined>} */
  const levels = {
    caller: near && [near.inbound.level_dbfs, near.outbound.level_dbfs],
    agent: near?.agent && [near.agent.speaking_level_dbfs, near.agent.hearing_level_dbfs],
    specialist: far && [far.inbound.level_dbfs, far.outbound.level_dbfs],
    dialer: far?.agent && [far.agent.speaking_level_dbfs, far.agent.hearing_level_dbfs],
    hold: near && [gains.caller?.hold ? near.outbound.level_dbfs : null],
  };
  for (const heading of find("#gains").querySelectorAll("th")) {
    const own = levels[heading.dataset.party ?? ""];
    heading.classList.toggle("absent", !own);
    showLevel(heading, own?.[heading.scope === "col" ? 0 : 1]);
  }
  for (const listener of LISTENERS) {
    for (const source of Object.keys(SOURCES).filter((name) => name !== listener)) {
      const selector = `[data-listener=${listener}] td[data-party=${source}]`;
      const gain = gains[listener]?.[source] ?? 0;
      write(selector, gain ? gain.toFixed(1) : "0");
      find(selector).classList.toggle("open", gain > 0);
      showLevel(find(selector), (levels[source]?.[0] ?? -Infinity) + 20 * Math.log10(gain));
    }
  }
}

/** @param {Call | null} call @param {Gains} gains */
function showCaption(call, gains) {
  const line = call?.line;
  const audience = line ? LISTENERS.filter((listener) => gains[listener]?.[line.role]) : [];
  const names = audience.map((party) => (party === "caller" ? "you" : `the ${party}`));
  const heardBy = `heard by ${new Intl.ListFormat("en").format(names) || "nobody"}`;
  find("#caption").dataset.party = line?.role ?? "";
  const seat = line ? title(line.role) : "";
  const translating = call?.scene === "translated" && line?.role !== "specialist";
  write("#caption b", seat && translating ? "Translator" : seat);
  write("#caption q", line?.text ?? "");
  write("#caption span", line ? heardBy : "The built-in parties speak recorded lines, shown here.");
}

/** @param {Session | null | undefined} caller */
function describePath(caller) {
  if (!caller) return "";
  const { inbound, outbound } = caller;
  const fec = outbound.fec ? "on" : "off";
  return `Your leg: ${inbound.packets} packets in, ${inbound.lost_packets} lost, ${outbound.packets} out. Opus error correction is ${fec}.`;
}

/** @param {Call | null} call @param {boolean} calling whether this page has a call up */
export function showCall(call, calling) {
  const connected = call?.caller?.state === "connected";
  const gains = call?.caller ? (call.caller.consult?.gains ?? OWN_AGENT_ONLY) : {};
  document.body.classList.toggle("calling", calling);
  document.body.classList.toggle("connected", connected);
  write("#call", calling ? "Hang up" : "Call");
  write("#status", connected ? "Connected" : calling ? "Connecting" : "No call");
  write("#summary", SUMMARIES[call?.scene ?? "idle"]);
  write("#path", describePath(call?.caller));
  find("#scenes").toggleAttribute("disabled", !connected);
  find("#end-consult").toggleAttribute("disabled", !call?.specialist);
  for (const button of find("#scenes").querySelectorAll("button")) {
    if (button.value) button.setAttribute("aria-pressed", String(button.value === call?.scene));
  }
  showTable(call, gains);
  showCaption(call, gains);
}

/** @param {Record<string, unknown>} event */
export function showEvent(event) {
  const item = document.createElement("li");
  const details = ["kind", "phase", "result", "code", "reason", "digit"].map((name) => event[name]);
  item.title = JSON.stringify(event, null, 2);
  add(item, "b", String(event.type));
  add(item, "time", new Date().toLocaleTimeString("en-GB"));
  add(item, "span", [event.session_id, ...details].filter(Boolean).join(" · "));
  find("#events").prepend(item);
  find("#events").children[EVENTS_SHOWN]?.remove();
}
