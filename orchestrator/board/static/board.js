// Keeps a page up to date, and sends its forms without leaving it. Every page also works with no script.

import { morph, settle } from "./morph.js";
import { carefully, wouldDisturb } from "./steady.js";

const ASK_EVERY_MS = 1500;
const PATIENCE_MS = 40000;
const VERSION = "X-Board-Version";
const OFFLINE = "Crewline does not answer, so this page may be out of date.";
const SIGNED_OUT = "You are signed out. Copy anything that you have typed, then reload.";

const page = document.getElementById("page");
const toast = document.getElementById("toast");
const updates = document.getElementById("updates");
let source = page.dataset.source ?? location.href; // a task's own address, since a newer one may take its name
let version = "";
let latest = ""; // the page as the server last drew it
let isShown = true;
let isPressed = false;
let asked = 0;
let trouble = "";
let toastTimer;

function say(text, isRefusal = false) {
  clearTimeout(toastTimer);
  toast.textContent = text;
  toast.classList.toggle("refused", isRefusal);
  if (text && !isRefusal) toastTimer = setTimeout(() => say(""), 3000 + 60 * text.length);
}

// Say a lasting trouble once, and take it back when it is over.
function report(now) {
  if (now !== trouble && (now || toast.textContent === trouble)) say(now, true);
  trouble = now;
}

// Show what can be shown without moving a control, or with `all` everything. The rest waits behind a button.
function show(all) {
  if (isShown || (isPressed && !all)) return;
  const fresh = new DOMParser().parseFromString(latest, "text/html");
  document.title = fresh.title;
  source = fresh.getElementById("page").dataset.source ?? source;
  carefully(page, () => {
    isShown = all || !wouldDisturb(page, "page", fresh.getElementById("page"));
    if (isShown) return morph(page, fresh.getElementById("page"));
    for (const part of page.querySelectorAll("[data-live]")) {
      const twin = fresh.getElementById(part.id);
      if (twin && !wouldDisturb(page, part.id, twin)) morph(part, twin);
    }
    for (const one of page.querySelectorAll("article[id], form[id]")) {
      if (!fresh.getElementById(one.getAttribute("id"))) settle(one);
    }
  });
  updates.hidden = isShown;
}

async function refresh(all = false) {
  if ("still" in document.body.dataset) return;
  const turn = ++asked;
  try {
    const headers = all ? {} : { [VERSION]: version };
    const answer = await fetch(source, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    const text = await answer.text();
    if (!answer.ok) return report(answer.status === 401 ? SIGNED_OUT : OFFLINE);
    report("");
    if (answer.status === 200 && (turn === asked || all)) {
      version = answer.headers.get(VERSION);
      isShown &&= text === latest && !all;
      latest = text;
    }
  } catch {
    return report(OFFLINE);
  }
  show(all);
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, ASK_EVERY_MS);
}

function typedIn(form) {
  return [...form.querySelectorAll("input:not([type=hidden]), textarea")].map((one) => one.value).join("\0");
}

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const sent = typedIn(form);
  const headers = { Accept: "application/json" };
  const options = { method: "POST", body, headers, signal: AbortSignal.timeout(PATIENCE_MS) };
  let outcome;
  try {
    const answer = await fetch(form.getAttribute("action"), options);
    const refusal = answer.status === 401 ? "You are signed out, so nothing was done." : null;
    outcome = answer.ok ? await answer.json() : { said: refusal ?? (await answer.text()) };
  } catch {
    outcome = { said: "No answer came, so that may or may not have been done. Look before you try again." };
  }
  say(outcome.said, !outcome.ok);
  if (!outcome.ok) return;
  if (typedIn(form) === sent) form.reset();
  if (outcome.go) {
    history.replaceState(null, "", outcome.go);
    source = outcome.go;
    scrollTo(0, 0);
  }
  await refresh(true);
  if (document.activeElement === document.body) document.getElementById("main").focus({ preventScroll: true });
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "leaves" in form.dataset) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  await send(form, event.submitter);
  form.removeAttribute("aria-busy");
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  if (event.key === "Escape") say("");
});
document.addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(end, () => (isPressed = false));
}
document.addEventListener("visibilitychange", () => document.hidden || refresh());
toast.addEventListener("click", () => say(""));
updates.addEventListener("click", () => show(true));
setTimeout(keepFresh, ASK_EVERY_MS);
