// Polls an unfinished job, and shows its progress and J history.

import { ROOT, callApi, formatNumber, sleep, setMessage } from "./api.js";

const POLL_MS = 400;
const MAX_POINTS = 500;

const progressCard = document.getElementById("job-progress");
const queueWarning = document.getElementById("queue-warning");
const badge = document.querySelector("#status .badge");

function drawHistory(history) {
  if (!history.length) return;
  const [first, last] = [history[0], history.at(-1)];
  const steps = history.length - 1;
  document.getElementById("cost").textContent = steps
    ? `from ${formatNumber(first)} to ${formatNumber(last)} in ${formatNumber(steps)} step${steps > 1 ? "s" : ""}`
    : `${formatNumber(first)} at the start`;
  const stride = Math.ceil(history.length / MAX_POINTS);
  const points = history
    .map((cost, step) => [(100 * step) / (steps || 1), 4 + (88 * (first - cost)) / (first - last || 1)])
    .filter((_, step) => step % stride === 0 || step === steps)
    .join(" ");
  progressCard.querySelector("polyline").setAttribute("points", points);
  progressCard.querySelector("polygon").setAttribute("points", steps ? `0,100 ${points} 100,100` : "");
}

function describeActivity({ queue_position: position, current_candidate: candidate }) {
  if (position) return `Position ${position} in the queue.`;
  if (!candidate) return "";
  const labels = { basis: "", degree: "degree ", lambda: "λ = ", l1_ratio: "L1 ratio ", fold: "fold " };
  const settings = Object.entries(labels)
    .filter(([key]) => (candidate[key] ?? null) !== null)
    .map(([key, label]) => label + (typeof candidate[key] === "number" ? formatNumber(candidate[key]) : candidate[key]));
  return `Candidate ${candidate.index}: ${settings.join(", ")}`;
}

function showJob(job) {
  document.getElementById("activity").textContent = describeActivity(job);
  if (badge.textContent !== job.status) {
    Object.assign(badge, { className: `badge ${job.status}`, textContent: job.status });
  }
  progressCard.querySelector("progress").value = job.progress;
  document.getElementById("percent").textContent = `${Math.floor(100 * job.progress)}%`;
  drawHistory(job.j_history);
}

let lastMessage = "";
function showQueueWarning(message) {
  if (message !== lastMessage) setMessage(queueWarning, (lastMessage = message));
}

async function pollJob() {
  for (;; await sleep(POLL_MS)) {
    try {
      const job = await callApi("GET", `/v1/jobs/${progressCard.dataset.job}`);
      if (job.model) return location.replace(`${ROOT}/models/${job.model_id}`);
      if (job.finished_at) return location.reload();
      showJob(job);
      showQueueWarning(job.warnings.map((warning) => warning.message).join(" "));
    } catch (error) {
      if (error.status === 404) return location.reload();
      showQueueWarning(`${error.message} This page keeps trying.`);
    }
  }
}

pollJob();
