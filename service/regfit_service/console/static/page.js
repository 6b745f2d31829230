// Shared by all pages: API buttons, image retries, table search and live lists.

import { ROOT, runAction, callApi, fetchPage, sleep, replaceRegions } from "./api.js";

const MAX_IMAGE_RETRIES = 3;

function requestConfirmation(message, verb) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = message;
  dialog.querySelector("[value=yes]").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-method]");
  if (!button) return;
  const { method, url, confirm, redirect } = button.dataset;
  if (confirm && !(await requestConfirmation(confirm, button.textContent))) return;
  runAction(button, async () => {
    await callApi(method, url);
    if (redirect) location.replace(ROOT + redirect);
    else location.reload();
  });
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-search]")) return;
  const searchText = target.value.trim().toLowerCase();
  for (const heading of target.closest(".card").querySelectorAll("tbody th")) {
    heading.parentElement.hidden = !heading.firstChild.textContent.toLowerCase().includes(searchText);
  }
});

// Enter in a search box must not send the form around it.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("[data-search]")) event.preventDefault();
});

/** Under load the server rejects plot requests first, so a failed image is retried. */
async function retryImage(image) {
  const failures = Number(image.dataset.failures ?? 0) + 1;
  image.dataset.failures = failures;
  if (failures > MAX_IMAGE_RETRIES) return image.parentElement.classList.add("broken");
  await sleep(500 * failures);
  image.src = image.getAttribute("src");
}

document.addEventListener("error", ({ target }) => target.matches(".plot-image img") && retryImage(target), true);
for (const image of document.querySelectorAll(".plot-image img")) {
  if (image.complete && image.currentSrc && !image.naturalWidth) retryImage(image);
}

while (document.querySelector("[data-live]")) {
  await sleep(1500);
  const page = document.hidden ? null : await fetchPage(location.href);
  // Replacing the list would discard the keyboard focus inside it.
  if (page && !document.querySelector("[data-live] :focus, dialog[open]")) replaceRegions(page);
}
