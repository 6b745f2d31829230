// HTTP API calls and error display. No text is ever inserted as HTML.

/** The path prefix of a reverse proxy, or "". */
export const ROOT = new URL("..", import.meta.url).pathname.slice(0, -1);
const UNREACHABLE = "The server is unreachable. Check that regfit is running, then try again.";

/** Resolves to the response's JSON. XMLHttpRequest, because fetch cannot report on an upload. */
export function callApi(method, path, { json, file, headers = {}, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, ROOT + path);
    request.responseType = "json";
    if (json) request.setRequestHeader("Content-Type", "application/json");
    for (const header of Object.entries(headers)) request.setRequestHeader(...header);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onload = () => {
      const { status, response } = request;
      if (status < 300) return resolve(response);
      // The session has expired. Reloading redirects to the sign-in page and back.
      if (status === 401) location.reload();
      const detail = response?.detail ?? `The server returned ${status}.`;
      reject(Object.assign(new Error(detail), { status }));
    };
    request.send(json ? JSON.stringify(json) : file);
  });
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const splitList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

export function formatNumber(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-5)) return value.toExponential(5);
  const digits = size >= 1e6 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 6 };
  return value.toLocaleString("en", digits);
}

/** Sets the text of `note`, or hides it if `message` is empty. Backticks become code elements. */
export function setMessage(note, message = "") {
  const parts = message.split(/`([^`]+)`/);
  note.replaceChildren(...parts.map((text, i) => (i % 2 ? createElement("code", { textContent: text }) : text)));
  note.hidden = !message;
  return note;
}

/** Runs one action at a time for a form or a button, and shows its failure. */
export async function runAction(control, action) {
  if (control.ariaBusy === "true") return;
  const note = control.querySelector("[role=alert]") ?? document.getElementById("alert");
  setMessage(note);
  markInvalidFields(control, "");
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    setMessage(note, error.message).scrollIntoView({ block: "nearest" });
    markInvalidFields(control, error.message);
  } finally {
    control.ariaBusy = null;
  }
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(form, action);
  });
}

/** Marks and reveals the fields that `message` names, and focuses the first. */
function markInvalidFields(form, message) {
  const invalidFields = [];
  for (const field of form.querySelectorAll(".field > [name]")) {
    const isMentioned = new RegExp(`(\`"?|')${field.name}\\b`).test(message);
    field.ariaInvalid = isMentioned ? "true" : null;
    if (!isMentioned) continue;
    invalidFields.push(field);
    field.closest("details")?.setAttribute("open", "");
  }
  invalidFields[0]?.focus();
}

/** Resolves to the parsed page at `url`, or null on an error or a redirect. */
export async function fetchPage(url) {
  try {
    const response = await fetch(url);
    if (!response.ok || response.redirected) return null;
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

export function replaceRegions(page) {
  for (const region of page.querySelectorAll("[data-region]")) {
    document.getElementById(region.id)?.replaceWith(region);
  }
}
