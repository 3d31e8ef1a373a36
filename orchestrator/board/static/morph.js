// Makes a part of the page look like a fresh copy of it, while keeping focus, open sections and typed text.

const THE_READERS = ["open", "aria-busy"]; // attributes that the server knows nothing of

export function holdsTyping(node) {
  if (!(node instanceof Element)) return false;
  const fields = [node, ...node.querySelectorAll("*")].filter((one) => one.matches("input, textarea"));
  return fields.some((one) => !["hidden", "checkbox"].includes(one.type) && one.value !== one.defaultValue);
}

// Mark something that is no longer on offer, and leave it where it is.
export function settle(node) {
  node.classList.add("settled");
  for (const button of node.querySelectorAll("button")) button.disabled = true;
}

function isSame(old, fresh) {
  return old.nodeName === fresh.nodeName && key(old) === key(fresh);
}

// A form's `id` property would be its field of that name, so attributes are read as such.
// A button or an option is known by its value, so one that has the focus or is chosen never turns into another.
function key(node) {
  if (!(node instanceof Element)) return null;
  return node.getAttribute("id") ?? node.getAttribute(node.matches("button, option") ? "value" : "name");
}

export function morph(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_READERS.includes(name) || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = [...old.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = unused.findIndex((one) => isSame(one, child));
    return [at < 0 ? null : unused.splice(at, 1)[0], child];
  });
  for (const gone of unused) {
    if (holdsTyping(gone)) settle(gone);
    else gone.remove();
  }
  // An element that is moved loses the focus, so text makes way for elements and never the reverse.
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    while (next && next !== kept && (unused.includes(next) || (kept instanceof Element && !(next instanceof Element)))) {
      next = next.nextSibling;
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? document.importNode(child, true), next);
    if (kept) morph(kept, child);
  }
}
