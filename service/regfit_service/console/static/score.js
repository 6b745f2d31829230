// Scoring one point, and the same call written for curl and Python.

import { ROOT, callApi, createElement, formatNumber, onSubmit, setMessage } from "./api.js";

const MAX_PROBABILITIES = 4;

const form = document.getElementById("score");
const byId = (id) => document.getElementById(id);
const getModelId = () => byId("heading").dataset.model;

function readField(field) {
  if (field.value === "") return null;
  if (field.type === "number") return field.valueAsNumber;
  return field.type === "date" ? field.value : JSON.parse(field.value);
}

/** As [column, value] pairs. */
const readPoint = () =>
  [...form.querySelectorAll("[data-column]")].map((field) => [JSON.parse(field.dataset.column), readField(field)]);

// Names and labels come from users' files, so control characters are escaped for the terminal.
const escapeCharacter = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const toJson = (value) => JSON.stringify(value).replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escapeCharacter);
const toPython = (value) => new Map([[null, "None"], [true, "True"], [false, "False"]]).get(value) ?? toJson(value);
const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const formatRecord = (write) => `[{${readPoint().map((pair) => pair.map(write).join(": ")).join(", ")}}]`;

function showSnippets() {
  byId("curl").textContent = [
    `curl ${location.origin}${ROOT}/v1/models/${getModelId()}/predict`,
    ...(form.dataset.requiresKey === "true" ? ['-H "Authorization: Bearer $REGFIT_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoteForShell(`{"x": ${formatRecord(toJson)}}`)}`,
  ].join(" \\\n  ");
  byId("python").textContent = [
    "from regfit import Client",
    `client = Client("${location.origin}${ROOT}")`,
    `model = client.model("${getModelId()}")`,
    `print(model.predict(${formatRecord(toPython)}))`,
  ].join("\n");
}

function formatProbabilities({ probabilities, classes, positive }) {
  const probability = probabilities?.[0] ?? null;
  if (probability === null) return "";
  const pairs = Array.isArray(probability) ? classes.map((label, i) => [label, probability[i]]) : [[positive, probability]];
  return pairs
    .sort((a, b) => b[1] - a[1])
    .slice(0, MAX_PROBABILITIES)
    .map(([label, fraction]) => `P(${label}) = ${fraction.toFixed(3)}`)
    .join(" · ");
}

function showResponse(response) {
  const prediction = response?.predictions[0];
  const isNumeric = !response?.classes && typeof prediction === "number";
  const text = isNumeric ? formatNumber(prediction) : String(prediction ?? "No prediction");
  byId("prediction").textContent = response ? text : "";
  byId("probabilities").textContent = response && prediction !== null ? formatProbabilities(response) : "";
  const note = (warning) => setMessage(createElement("p", { className: "note warning" }), warning.message);
  byId("score-warnings").replaceChildren(...(response?.warnings ?? []).map(note));
}

async function scorePoint() {
  const requestSnippet = byId("curl").textContent;
  const json = { x: [Object.fromEntries(readPoint())] };
  const response = await callApi("POST", `/v1/models/${getModelId()}/predict`, { json });
  // Discard the response if the point or the model has changed since the request.
  if (requestSnippet === byId("curl").textContent) showResponse(response);
}

function resetResult() {
  showResponse(null);
  showSnippets();
}

onSubmit(form, scorePoint);
form.addEventListener("input", resetResult);
document.addEventListener("modelchange", () => {
  const scored = byId("prediction").textContent;
  resetResult();
  if (scored) form.requestSubmit();
});
showSnippets();

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const snippet = byId(button.dataset.copy);
    try {
      await navigator.clipboard.writeText(snippet.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers give the clipboard only to HTTPS and localhost.
      getSelection().selectAllChildren(snippet);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
