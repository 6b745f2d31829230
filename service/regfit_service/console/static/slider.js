// The slider over a job's candidates. The image changes at once; the details are debounced.

import { ROOT, fetchPage, replaceRegions } from "./api.js";

const DEBOUNCE_MS = 120;

const slider = document.getElementById("slider");
const candidates = [...slider.parentElement.querySelectorAll("li")].map((candidate) => candidate.dataset);
const link = document.querySelector("#primary-plot .plot-image");
const plot = link.pathname.split("/").at(-1);

const getImageUrl = (candidate) => `${ROOT}/v1/models/${candidate.model}/plots/${plot}`;
let debounceTimer;

function showLabel(candidate) {
  document.getElementById("candidate").textContent = candidate.label;
  slider.ariaValueText = candidate.label;
}

function preloadAdjacentImages() {
  for (const candidate of [candidates[slider.valueAsNumber - 1], candidates[slider.valueAsNumber + 1]]) {
    if (candidate) new Image().src = getImageUrl(candidate);
  }
}

async function showDetails(candidate) {
  const url = `${ROOT}/models/${candidate.model}`;
  const page = await fetchPage(url);
  if (candidate !== candidates[slider.valueAsNumber]) return;
  if (!page) return location.assign(url);
  replaceRegions(page);
  history.replaceState(null, "", url);
  document.dispatchEvent(new Event("modelchange"));
  preloadAdjacentImages();
}

slider.addEventListener("input", () => {
  const candidate = candidates[slider.valueAsNumber];
  showLabel(candidate);
  link.classList.remove("broken");
  link.href = link.querySelector("img").src = getImageUrl(candidate);
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(showDetails, DEBOUNCE_MS, candidate);
});

showLabel(candidates[slider.valueAsNumber]);
addEventListener("load", preloadAdjacentImages);
