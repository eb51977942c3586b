"use strict";
// Whatever the relay says is shown through textContent, never as markup.

const STATUS_MS = 500, TIMEOUT_MS = 2500, DISK_TIMEOUT_MS = 20000, REPLY_MS = 10000;
const OPEN_ENDED_SLIDER = 2; // The slider's end, for a setting with no upper limit.
const LOW_DISK_BYTES = 2e9;

const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const token = new URLSearchParams(location.search).get("token");

let fields = null; // By name; fetched again whenever the relay has been away.
let settings = {}, recording = false, video = false;
let unsent = {}, sending = false, changes = 0, replyTimer;

// Writing the same text again would have the browser paint it again.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

class Refusal extends Error {}

async function ask(path, method = "GET", body = undefined) {
  const response = await fetch(path, {
    method,
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(method === "POST" ? DISK_TIMEOUT_MS : TIMEOUT_MS),
  });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

function reply(text, failed = false) {
  write($("reply"), text);
  $("reply").classList.toggle("failed", failed);
  clearTimeout(replyTimer);
  replyTimer = setTimeout(() => ($("reply").textContent = ""), REPLY_MS);
}

function replyFailure(error) {
  reply(error instanceof Refusal ? error.message : "Not done: the relay did not answer.", true);
}

// One request at a time, so that the last value given is the one that holds.
async function change(name, value) {
  unsent[name] = settings[name] = value;
  changes++;
  showSettings();
  if (sending) return;
  sending = true;
  while (Object.keys(unsent).length) {
    const values = unsent;
    unsent = {};
    await ask("settings", "PATCH", values).catch(replyFailure);
  }
  sending = false;
  changes++;
}

async function act(path, done) {
  try {
    const { files } = await (await ask(path, "POST")).json();
    reply(files.length ? `${done} ${files.join(" and ")}` : "Nothing was recorded.");
    return true;
  } catch (error) {
    replyFailure(error);
    return false;
  }
}

function buildField(field) {
  const row = $("field").content.firstElementChild.cloneNode(true), input = row.querySelector("input");
  const { name, limits: [low, high] } = field;
  row.querySelector("b").textContent = name.replaceAll("_", " ");
  row.querySelector("small").textContent = field.help;
  row.querySelector("label").htmlFor = input.id = `set-${name}`;
  row.id = `field-${name}`;
  if (typeof field.default === "number") {
    const end = high ?? low + OPEN_ENDED_SLIDER, step = (end - low) / 10;
    Object.assign(input, { type: "range", min: low, max: end, step: step / 10 });
    input.oninput = () => change(name, input.valueAsNumber);
    for (const [word, sign] of [["less", -1], ["more", 1]]) {
      const button = row.querySelector(`.${word}`);
      button.ariaLabel = `${word} ${name}`;
      button.onclick = () =>
        change(name, Number(Math.min(Math.max(settings[name] + sign * step, low), high ?? Infinity).toFixed(6)));
    }
  } else {
    input.type = typeof field.default === "boolean" ? "checkbox" : "text";
    input.onchange = () => change(name, input.type === "checkbox" ? input.checked : input.value);
    row.querySelectorAll("button").forEach((button) => (button.style.visibility = "hidden"));
  }
  return row;
}

function showSwitch(id, on, whenOn, whenOff) {
  $(id).setAttribute("aria-pressed", on);
  write($(id), on ? whenOn : whenOff);
}

function showSettings() {
  showSwitch("bypass", settings.bypass, "Bypass is ON", "Bypass");
  showSwitch("locked", settings.locked, "Unlock colour", "Lock colour");
  showSwitch("record", recording, "Stop recording", "Record");
  write($("right-label"), settings.bypass ? "Raw (bypass)" : "Restored");
  for (const field of fields ?? []) {
    const row = $(`field-${field.name}`), input = row.querySelector("input"), value = settings[field.name];
    if (input.type === "checkbox") input.checked = value;
    else if (input.type === "range" || document.activeElement !== input) input.value = value;
    write(row.querySelector("output"), typeof value === "number" ? value.toFixed(2) : "");
    row.classList.toggle("held", settings.locked && !field.under_lock);
  }
}

function ago(seconds) {
  return seconds < 2 ? "now" : seconds < 90 ? `${Math.round(seconds)} s ago` : `${Math.round(seconds / 60)} min ago`;
}

function showStatus(status) {
  const diskIsLow = recording && status.free_bytes !== null && status.free_bytes < LOW_DISK_BYTES;
  const state = [status.activity, ...status.problems, diskIsLow ? "The disk is nearly full." : ""].join(" ").trim();
  document.body.className = `${status.video ? "" : "no-video"} ${status.problems.length || diskIsLow ? "troubled" : ""}`;
  write($("alarm-title"), "No video");
  write($("alarm-text"), state);
  write($("state"), state);
  write($("rate"), status.video ? `${status.output_fps.toFixed(0)} FPS` : "-");
  write($("delay"), status.video ? `${status.delay_ms.toFixed(0)} ms` : "-");
  write($("disk"), status.free_bytes === null ? "no disk" : `${(status.free_bytes / 1e9).toFixed(1)} GB`);
  const isPast = status.last_problem && !state.includes(status.last_problem);
  write($("problem"), isPast ? `Last problem, ${ago(status.seconds_since_problem)}: ${status.last_problem}` : "");
  const files = status.recordings.map((each) => `${each.started ? "Recording" : "Waiting for a key frame for"} ${each.file}.`);
  write($("details"), [`${status.size}, ${status.losses}.`, ...files].join(" "));
  if (status.shape) $("view").style.setProperty("--shape", status.shape);
}

async function followStatus() {
  for (;; await sleep(STATUS_MS)) {
    try {
      if (!fields) {
        const described = await (await ask("fields")).json();
        $("fields").replaceChildren(...described.map(buildField));
        fields = described;
      }
      const before = changes, status = await (await ask("status")).json();
      if (before === changes && !sending) { // Else it is older than the pilot's last touch.
        settings = status.settings;
        recording = status.recordings.length > 0;
      }
      video = status.video;
      showSettings();
      showStatus(status);
    } catch (error) {
      [fields, video, document.body.className] = [null, false, "no-relay"];
      write($("alarm-title"), error instanceof Refusal ? "Not allowed" : "The relay is not answering");
      write($("alarm-text"), error instanceof Refusal ? error.message : "This page carries on when it is back.");
    }
  }
}

// The next picture is asked for only once the last is on screen, and the relay sets the pace.
async function followPicture() {
  for (;;) {
    try {
      if (!video || document.hidden) throw new Error("Nothing to show");
      const blob = await (await ask(`picture.jpg?split=${$("split").value}`)).blob(), earlier = $("picture").src;
      $("picture").src = URL.createObjectURL(blob);
      URL.revokeObjectURL(earlier);
      await $("picture").decode();
    } catch {
      await sleep(STATUS_MS / 2);
    }
  }
}

// A browser may deny storage to a page in a frame.
function remembered(key, value) {
  try {
    if (value) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
document.documentElement.classList.toggle("dark", (remembered("theme") ?? systemTheme) === "dark");
$("theme").onclick = () => remembered("theme", document.documentElement.classList.toggle("dark") ? "dark" : "light");
$("split").oninput = () => $("view").style.setProperty("--split", $("split").value);
$("bypass").onclick = () => change("bypass", !settings.bypass);
$("locked").onclick = () => change("locked", !settings.locked);
$("snapshot").onclick = () => act("snapshot", "Saved");
$("save").onclick = () => act("settings/save", "Saved");
$("record").onclick = async () => {
  const wanted = !recording;
  if (await (wanted ? act("recording/start", "Recording") : act("recording/stop", "Saved"))) recording = wanted;
  changes++;
  showSettings();
};
followStatus();
followPicture();
