// The dataset page: its form becomes the body of POST /v1/jobs.

import { ROOT, callApi, onSubmit, splitList } from "./api.js";

const form = document.getElementById("fit");
const { target, kind } = form.elements;
const rows = [...document.getElementById("columns").rows];

const hasClasses = () => form.querySelector("[name=kind]:checked").dataset.hasClasses === "true";
const getColumnNames = (selectedRows) => selectedRows.map((row) => JSON.parse(row.dataset.column));
// Other text is sent unchanged, so that the API reports the error.
const parseNumberOrText = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

function readField(field) {
  const text = field.value.trim();
  if (!text) return null;
  if ("json" in field.dataset) return JSON.parse(text);
  if ("list" in field.dataset) return splitList(text).map(parseNumberOrText);
  if (!("numbers" in field.dataset)) return text;
  const numbers = text.toLowerCase().split(/[\s,]+/).filter(Boolean).map(parseNumberOrText);
  return numbers.length === 1 ? numbers[0] : numbers;
}

function buildColumnOptions(request) {
  const reserved = [request.target, request.weights, request.exposure, request.offset];
  const inputs = rows.filter((row) => !reserved.includes(getColumnNames([row])[0]));
  const isChecked = (row) => row.querySelector(".use").checked;
  const leftOut = (row) => "leftOut" in row.dataset;
  const used = inputs.filter(isChecked);
  const labelled = hasClasses() ? [...used, rows[target.selectedIndex]] : used;
  const categorical = getColumnNames(labelled.filter((row) => row.querySelector(".labels")?.checked));
  // With `exclude`, the model still warns about each id or free-text column that it dropped.
  if (used.some(leftOut)) return { categorical, features: getColumnNames(used) };
  return { categorical, exclude: getColumnNames(inputs.filter((row) => !isChecked(row) && !leftOut(row))) };
}

function buildFitRequest() {
  const request = { dataset: form.dataset.dataset, kind: kind.value };
  for (const field of form.querySelectorAll(".field > [name]:enabled")) {
    const value = readField(field);
    if (value !== null) request[field.name] = value;
  }
  for (const [choice, name] of [["missing", "missing_values"], ["real", "literal_values"]]) {
    const values = [...form.querySelectorAll(`.${choice}:checked`)].map((box) => JSON.parse(box.value));
    if (values.length) request[name] = [...(request[name] ?? []), ...values];
  }
  return { ...request, ...buildColumnOptions(request) };
}

function updateFormState() {
  rows.forEach((row, index) => row.classList.toggle("target", index === target.selectedIndex));
  document.getElementById("class-options").disabled = !hasClasses();
  const logLinkOptions = document.getElementById("log-link-options");
  logLinkOptions.disabled = logLinkOptions.hidden = !form.querySelector("[data-has-log-link=true]:checked");
  form.elements.power.disabled = kind.value !== "tweedie";
  for (const name of ["degree", "solver", "standardize"]) {
    form.elements[name].disabled = form.elements.basis.value !== "null";
  }
}

function suggestKind() {
  const suggested = target.selectedOptions[0].dataset.hasClasses;
  form.querySelector(`[name=kind][data-has-classes="${suggested}"]`).checked = true;
}

target.addEventListener("change", suggestKind);
form.addEventListener("change", updateFormState);
// On back navigation, the browser restores form values after the scripts have run.
addEventListener("pageshow", () => setTimeout(updateFormState));
if (!kind.value) suggestKind();
updateFormState();

onSubmit(form, async () => {
  const job = await callApi("POST", "/v1/jobs", { json: buildFitRequest(), headers: { Prefer: "wait=1" } });
  // Show an immediate failure beside the form's fields.
  if (job.status === "failed") throw new Error(job.error.message);
  location.assign(job.model_id ? `${ROOT}/models/${job.model_id}` : `${ROOT}/jobs/${job.id}`);
});
