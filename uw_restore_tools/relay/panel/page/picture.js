// The small picture. Its labels and its dividing line belong to the frame on screen, and so does its age.

import { $, slideOnPurpose, write } from "./elements.js";
import { ask, relay, sleep } from "./link.js";

const STALE_MS = 800, RETRY_MS = 250;

let takenAt = null, staleTimer;

export function drawAge() {
  const age = takenAt === null ? Infinity : performance.now() - takenAt;
  const noVideo = relay.state && !relay.failure && !relay.state.video;
  const words = takenAt === null ? "No picture yet" : `Stale picture: ${Math.round(age / 1000)} s old`;
  $("view").classList.toggle("stale", age >= STALE_MS);
  write($("stale"), age < STALE_MS ? "" : noVideo ? "No video" : words);
}

async function showNext() {
  const askedAt = performance.now(), split = $("split").value;
  const { jpeg, headers } = await ask("GET", `picture.jpg?split=${split}`);
  const earlier = $("picture").src;
  $("picture").src = URL.createObjectURL(jpeg);
  URL.revokeObjectURL(earlier);
  await $("picture").decode();
  takenAt = askedAt - 1000 * headers.get("Frame-Age"); // All the time on the link counts towards its age.
  write($("right-label"), headers.get("Frame-Label"));
  $("view").style.setProperty("--shape", headers.get("Frame-Shape"));
  $("view").style.setProperty("--split", split);
  clearTimeout(staleTimer);
  staleTimer = setTimeout(drawAge, takenAt + STALE_MS + 1 - performance.now());
  drawAge();
}

// The next picture is asked for only once the last is on screen, and the relay sets the pace.
export async function followPicture() {
  slideOnPurpose($("view"), $("split"));
  for (;;) {
    if (relay.state && relay.state.video && !document.hidden) await showNext().catch(() => sleep(RETRY_MS));
    else await sleep(RETRY_MS);
  }
}
