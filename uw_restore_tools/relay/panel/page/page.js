// A press only asks. `draw` alone changes what is shown, and only from the relay's state.

import { $, kept, write } from "./elements.js";
import { ask, followState, Refusal, refresh, relay } from "./link.js";
import { drawAge, followPicture } from "./picture.js";
import { buildSliders, drawSliders } from "./sliders.js";

const LATE_MS = 1500, REPLY_MS = 10000, DRAW_MS = 250;
// After a button's meaning has changed, a tap this soon was aimed at what it meant before.
const BOUNCE_MS = 500, RECORD_BOUNCE_MS = 1000;

const changedAt = {};
let replyTimer, layoutChangedAt = -Infinity;
// The relay's last state, and its state before a restart that cost something. Both outlast a reload of the page.
let { known, interrupted } = kept("sessionStorage", "relay") || {};

const isOn = (id) => $(id).getAttribute("aria-pressed") === "true";
const differ = (one, other) => JSON.stringify(one) !== JSON.stringify(other);

function lostSince(before, now) {
  return [
    before.recording.running && "The recording ended.",
    before.settings.locked && (!now.settings.locked || differ(before.lock, now.lock)) && "The colour lock was lost.",
    differ({ ...before.settings, locked: 0 }, { ...now.settings, locked: 0 }) && "The settings were reset.",
  ].filter(Boolean);
}

function takeNews() {
  const { state } = relay;
  if (state && !$("front").children.length) buildSliders((values) => command("PATCH", "settings", values));
  if (state && known && known.run !== state.run) {
    // After a second restart, what was lost at the first may still be waiting for the pilot.
    const before = interrupted && !known.recording.running && !known.settings.locked ? interrupted.before : known;
    const lost = lostSince(before, state);
    if (lost.length) interrupted = { before, text: `The relay restarted. ${lost.join(" ")}` };
  }
  known = state || known;
  kept("sessionStorage", "relay", { known, interrupted });
  draw();
}

function drawSwitch(id, on, whenOn, whenOff) {
  if (isOn(id) !== on) changedAt[id] = performance.now();
  $(id).setAttribute("aria-pressed", on);
  write($(id), on ? whenOn : whenOff);
}

function draw() {
  const state = relay.failure ? null : relay.state, silence = performance.now() - relay.askedAt;
  const isLate = silence > LATE_MS, late = `No news from the relay for ${Math.round(silence / 1000)} s.`;
  const { settings = {}, recording = {} } = state || {};
  document.body.classList.toggle("unsure", !state || isLate);
  document.body.classList.toggle("troubled", Boolean(relay.failure || isLate || (state && state.troubled)));
  document.body.classList.toggle("writing", Boolean(recording.writing) && !isLate);
  write($("state"), relay.failure || (isLate ? late : state ? state.words : "Connecting."));
  write($("recording"), state && !isLate ? recording.words : "");
  drawSwitch("bypass", Boolean(settings.bypass), "Bypass is ON", "Bypass");
  drawSwitch("locked", Boolean(settings.locked), "Unlock colour", "Lock colour");
  drawSwitch("record", Boolean(recording.running), "Stop", "Record");
  const alarm = interrupted ? interrupted.text : recording.failure || "";
  if (!alarm && $("alarm").contains(document.activeElement)) $("state").focus();
  $("alarm").hidden = !alarm;
  write($("alarm-text"), alarm);
  for (const id of ["figures", "details", "problem"]) write($(id), state ? state[id] : "");
  if (relay.state) drawSliders();
  drawAge();
}

function reply(text, failed = false) {
  write($("reply"), text);
  $("reply").classList.toggle("failed", failed);
  clearTimeout(replyTimer);
  replyTimer = setTimeout(() => write($("reply"), ""), REPLY_MS);
}

// Whether the relay confirmed it. By then the page shows the state that followed.
async function command(method, path, body) {
  try {
    const { files = [], remarks = [] } = await ask(method, path, body);
    const words = [files.length && `Saved ${files.join(" and ")}.`, ...remarks].filter(Boolean).join(" ");
    if (words || $("reply").classList.contains("failed")) reply(words);
    return true;
  } catch (error) {
    reply(error instanceof Refusal ? error.message : "The relay did not confirm that.", true);
    return false;
  } finally {
    await refresh();
  }
}

// A busy button is not `disabled`, which would drop the keyboard's focus.
function onPress(id, action, bounceMs = 0) {
  $(id).onclick = async () => {
    if ($(id).hasAttribute("aria-busy") || performance.now() - changedAt[id] < bounceMs) return;
    $(id).setAttribute("aria-busy", true);
    await action();
    $(id).removeAttribute("aria-busy");
  };
}

async function endAlarm(resume) {
  if (!interrupted) await command("POST", resume ? "recording/start" : "recording/dismiss");
  else if (!resume || (await command("POST", "resume", interrupted.before))) interrupted = undefined;
  layoutChangedAt = performance.now();
  takeNews();
}

function showRest() {
  const open = $("rest").hidden;
  [$("rest").hidden, changedAt.more] = [!open, performance.now()];
  $("more").setAttribute("aria-expanded", open);
  write($("more"), open ? "Less" : "More");
  if (open) $("locked").scrollIntoView({ block: "nearest" });
}

const defaults = () => Object.fromEntries((relay.fields || []).map((field) => [field.name, field.default]));
const setDark = (dark) => document.documentElement.classList.toggle("dark", dark);

onPress("bypass", () => command("PATCH", "settings", { bypass: !isOn("bypass") }), BOUNCE_MS);
onPress("locked", () => command("PATCH", "settings", { locked: !isOn("locked") }), BOUNCE_MS);
onPress("record", () => command("POST", isOn("record") ? "recording/stop" : "recording/start"), RECORD_BOUNCE_MS);
onPress("more", showRest, BOUNCE_MS);
onPress("snapshot", () => command("POST", "snapshot"));
onPress("defaults", () => command("PATCH", "settings", defaults()));
onPress("save", () => command("POST", "settings/save"));
onPress("resume", () => endAlarm(true));
onPress("dismiss", () => endAlarm(false));
onPress("theme", () => kept("localStorage", "dark", setDark()));

// A second tap on an alarm that has just gone would land on whatever lay under it.
$("steer").addEventListener("click", (tap) => performance.now() - layoutChangedAt < BOUNCE_MS && tap.stopPropagation(), true);
// In Cockpit's frame, a tap leaves the keyboard with Cockpit.
if (window !== top) addEventListener("mousedown", (event) => event.preventDefault());

setDark(kept("localStorage", "dark") ?? matchMedia("(prefers-color-scheme: dark)").matches);
relay.onNews = takeNews;
setInterval(draw, DRAW_MS);
followState();
followPicture();
