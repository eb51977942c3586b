// Whatever the relay says is shown through textContent, never as markup.

const SIDEWAYS_PX = 20;

export const $ = (id) => document.getElementById(id);

// Writing the same text again would have the browser paint it again.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Reads what was kept, after keeping `value` if one is given. A browser may deny storage to a page in a frame.
export function kept(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(key, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

// A native slider jumps to any finger that lands on it, so `input` takes only keys, and `surface` the pointer.
// A finger moves it from where it was, once it has gone clearly sideways. A mouse takes it to where it points.
export function slideOnPurpose(surface, input) {
  let drag = null;

  function follow(event) {
    if (!drag || event.pointerId !== drag.pointer) return;
    const across = event.clientX - drag.x, down = event.clientY - drag.y;
    drag.meant = drag.meant || Math.abs(across) > Math.max(SIDEWAYS_PX, 2 * Math.abs(down));
    if (!drag.meant) return;
    const before = input.value;
    input.value = drag.from + across * drag.perPixel;
    if (input.value !== before) input.dispatchEvent(new Event("input"));
  }

  surface.onpointerdown = (event) => {
    if (!event.isPrimary || event.button) return;
    const box = input.getBoundingClientRect(), perPixel = (input.max - input.min) / box.width;
    const meant = event.pointerType === "mouse";
    const from = meant ? Number(input.min) + (event.clientX - box.left) * perPixel : input.valueAsNumber;
    drag = { pointer: event.pointerId, x: event.clientX, y: event.clientY, from, perPixel, meant };
    surface.setPointerCapture(event.pointerId);
    follow(event);
  };
  surface.onpointermove = follow;
  surface.onpointerup = surface.onpointercancel = () => (drag = null);
}
