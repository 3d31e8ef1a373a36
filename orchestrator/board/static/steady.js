// Says whether an update would move something that a finger may be on its way to. It is tried on an unseen copy.

import { morph } from "./morph.js";

const CONTROLS = "button, .button, input:not([type=hidden]), select, textarea";
const TARGETS = `${CONTROLS}, a, summary`;
const DEAF_MS = 500;

function meaning(control) {
  const says = control.matches("button") ? control.value : control.getAttribute("href");
  return [control.form?.getAttribute("id"), says, control.matches("button") && control.textContent].join();
}

function place(control) {
  return control.getBoundingClientRect();
}

function isOnScreen(control) {
  const { top, bottom, width } = place(control);
  return width > 0 && bottom > 0 && top < innerHeight && !isFolded(control);
}

function isPointedAt(link) {
  return link.matches(":hover") && matchMedia("(hover)").matches;
}

function isFolded(control) {
  return control.closest("details:not([open])") && !control.matches("summary");
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function isAt(control, spot) {
  const { left, top } = place(control);
  return Math.abs(left - spot.left) < 1 && Math.abs(top - spot.top) < 1;
}

// A control may stay or go. It may not move, and no other may take its place. A link counts while it is pointed at.
export function wouldDisturb(page, id, fresh) {
  const ghost = page.cloneNode(true);
  const twins = [...ghost.querySelectorAll(TARGETS)];
  const watched = [...page.querySelectorAll(TARGETS)]
    .map((one, at) => ({ one, twin: twins[at] }))
    .filter(({ one }) => (one.matches(CONTROLS) || isPointedAt(one)) && isOnScreen(one))
    .map(({ one, twin }) => ({ twin, spot: place(one), was: meaning(one) }));
  morph(id === "page" ? ghost : ghost.querySelector(`[id="${id}"]`), fresh);
  ghost.classList.add("ghost");
  document.body.append(ghost);
  const after = [...ghost.querySelectorAll(CONTROLS)].filter((one) => !isFolded(one));
  const moves = watched.some(({ twin, spot, was }) =>
    twin.isConnected && meaning(twin) === was ? !isAt(twin, spot) : after.some((one) => overlap(place(one), spot)),
  );
  const scrollsBack = scrollY > 0 && ghost.offsetHeight < Math.min(page.offsetHeight, scrollY + innerHeight - 1);
  ghost.remove();
  return moves || scrollsBack;
}

// Make a change. For a moment, a button that has come to a new place takes no tap, since that was meant for another.
export function carefully(page, change) {
  const buttons = () => [...page.querySelectorAll("button")];
  const before = new Map(buttons().map((one) => [one, { spot: place(one), was: meaning(one) }]));
  change();
  for (const button of buttons()) {
    const known = before.get(button);
    if (!known || known.was !== meaning(button) || !isAt(button, known.spot)) {
      button.animate({ pointerEvents: ["none", "none"] }, DEAF_MS);
    }
  }
}
