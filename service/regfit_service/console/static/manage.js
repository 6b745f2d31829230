// Importing a model, and moving an alias.

import { ROOT, runAction, callApi, onSubmit } from "./api.js";

const fileInput = document.getElementById("import");
fileInput?.addEventListener("change", () => {
  const [file] = fileInput.files;
  fileInput.value = "";
  if (!file) return;
  runAction(fileInput.parentElement, async () => {
    const model = await callApi("POST", "/v1/models", { file });
    location.assign(`${ROOT}/models/${model.id}`);
  });
});

const form = document.getElementById("alias");
if (form) {
  onSubmit(form, async () => {
    const { alias, version } = form.elements;
    const url = `/v1/models/${form.dataset.name}/aliases/${encodeURIComponent(alias.value.trim())}`;
    await callApi("PUT", url, { json: { version: Number(version.value) } });
    location.reload();
  });
}
