// The knob and the number are what the relay has confirmed. A ring shows what has been asked, until it answers.

import { $, slideOnPurpose, write } from "./elements.js";
import { relay } from "./link.js";

const IN_FRONT = ["clarity", "exposure"];

let asked = {}, unsent = {}, sending = false;

// One request at a time, so that the last value given is the one that holds.
async function change(name, value, send) {
  if (!(name in relay.state.off)) asked[name] = unsent[name] = value;
  drawSliders();
  if (sending) return;
  sending = true;
  while (Object.keys(unsent).length) {
    const values = unsent;
    unsent = {};
    await send(values);
  }
  [asked, sending] = [{}, false];
  drawSliders();
}

export function buildSliders(send) {
  for (const { name, help, low, high, step } of relay.fields) {
    const row = $("field").content.firstElementChild.cloneNode(true), input = row.querySelector("input");
    Object.assign(input, { id: `set-${name}`, min: low, max: high });
    Object.assign(row, { id: `field-${name}` }).querySelector("label").htmlFor = input.id;
    write(row.querySelector("b"), name);
    write(row.querySelector("small"), help);
    input.oninput = () => change(name, input.valueAsNumber, send);
    slideOnPurpose(row.querySelector(".track"), input);
    for (const [word, sign] of [["less", -1], ["more", 1]]) {
      const button = row.querySelector(`.${word}`);
      button.setAttribute("aria-label", `${word} ${name}`);
      button.onclick = () => {
        const now = asked[name] ?? relay.state.settings[name]; // A flag may have set it past the slider's end.
        change(name, Number(Math.min(Math.max(now + sign * step, low), Math.max(high, now)).toFixed(6)), send);
      };
    }
    $(IN_FRONT.includes(name) ? "front" : "fields").append(row);
  }
}

export function drawSliders() {
  const { settings, off } = relay.state;
  for (const { name, low, high } of relay.fields) {
    const row = $(`field-${name}`), value = settings[name], wanted = asked[name] ?? value;
    const place = (number) => Math.min((number - low) / (high - low), 1);
    row.querySelector("input").value = wanted;
    row.style.setProperty("--confirmed", place(value));
    row.style.setProperty("--asked", place(wanted));
    row.classList.toggle("off", name in off);
    write(row.querySelector("output"), off[name] ?? value.toFixed(2) + (settings.bypass ? ", bypassed" : ""));
  }
}
