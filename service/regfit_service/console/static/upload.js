// The start page: a dropped file or a sample becomes a dataset.

import { ROOT, runAction, callApi, onSubmit, splitList } from "./api.js";

const form = document.getElementById("upload");
const dropzone = form.querySelector(".dropzone");
const fileInput = dropzone.querySelector("input");
const progress = dropzone.querySelector("progress");
const uploadStatus = document.getElementById("upload-status");
const continueLink = document.getElementById("continue-link");

let selectedFile = null;
// A stored dataset with an ambiguous column. Uploading the file again replaces it.
let ambiguousDatasetId = null;

function buildUploadQuery() {
  const query = new URLSearchParams({ name: selectedFile.name });
  for (const field of form.querySelectorAll("[name]")) {
    const values = "list" in field.dataset ? splitList(field.value) : [field.value];
    for (const value of values.filter(Boolean)) query.append(field.name, value);
  }
  return query;
}

function showProgress(fraction) {
  progress.hidden = false;
  progress.value = fraction;
  uploadStatus.textContent = `${fraction < 1 ? "Sending" : "Reading"} ${selectedFile.name}…`;
}

async function uploadFile() {
  if (!selectedFile) return fileInput.click();
  if (ambiguousDatasetId) await callApi("DELETE", `/v1/datasets/${ambiguousDatasetId}`).catch(() => {});
  ambiguousDatasetId = null;
  continueLink.hidden = true;
  document.getElementById("reupload").hidden = false;
  let dataset;
  try {
    showProgress(0);
    dataset = await callApi("POST", `/v1/datasets?${buildUploadQuery()}`, { file: selectedFile, onProgress: showProgress });
  } finally {
    progress.hidden = true;
    uploadStatus.textContent = selectedFile.name;
  }
  // Resolving an ambiguity needs the file, which only this page holds.
  const issues = dataset.columns.flatMap((column) => column.doubts);
  const ambiguity = issues.find((issue) => issue.code.startsWith("ambiguous"));
  if (!ambiguity) return location.assign(`${ROOT}/datasets/${dataset.id}`);
  ambiguousDatasetId = dataset.id;
  Object.assign(continueLink, { href: `${ROOT}/datasets/${dataset.id}`, hidden: false });
  throw new Error(ambiguity.message);
}

function selectFile(file) {
  if (!file || form.ariaBusy) return;
  // Read options apply to one file.
  if (selectedFile && selectedFile.name !== file.name) form.reset();
  selectedFile = file;
  runAction(form, uploadFile);
}

onSubmit(form, uploadFile);
fileInput.addEventListener("change", () => {
  selectFile(fileInput.files[0]);
  // Clear the input, so that selecting the same file again fires a change event.
  fileInput.value = "";
});

// Handle drops on the whole page. Otherwise the browser would open a file dropped outside the zone.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  dropzone.classList.add("drag-over");
});
document.addEventListener("dragleave", () => dropzone.classList.remove("drag-over"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  dropzone.classList.remove("drag-over");
  selectFile(event.dataTransfer.files[0]);
});

for (const button of document.querySelectorAll("[data-sample]")) {
  const { sample } = button.dataset;
  button.addEventListener("click", () =>
    runAction(button, async () => {
      const response = await fetch(`${ROOT}/samples/${sample}.csv`);
      if (!response.ok || response.redirected) return location.assign(response.url);
      const file = await response.blob();
      const dataset = await callApi("POST", `/v1/datasets?name=${sample}.csv`, { file });
      location.assign(`${ROOT}/datasets/${dataset.id}?sample=${sample}`);
    }),
  );
}
