// Fits, polls and scores through the types that openapi-typescript generates.

import createClient from "openapi-fetch";
import type { paths } from "./api.d.ts";

declare const process: { argv: string[] };

const client = createClient<paths>({ baseUrl: process.argv[2] });
const records = [1, 2, 3, 4].map((size) => ({ size, colour: size % 2 ? "red" : "blue" }));

let { data: job } = await client.POST("/v1/jobs", {
  body: { kind: "linear", x: records, y: [3, 5, 7, 9], lambda: 0 },
});
while (job?.status === "queued" || job?.status === "running") {
  ({ data: job } = await client.GET("/v1/jobs/{job_id}", {
    params: { path: { job_id: job.id }, query: { wait: 10 } },
  }));
}
if (!job?.model) throw new Error(JSON.stringify(job));

const params = { path: { ref: job.model.id } };
const scored = await client.POST("/v1/models/{ref}/predict", { params, body: { x: [{ size: 5, colour: "red" }] } });
const rejected = await client.POST("/v1/models/{ref}/predict", { params, body: { x: [[1, 2, 3]] } });
// @ts-expect-error The types reject an unknown kind.
const invalid: paths["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"] = { kind: "cubic" };

const code: string | undefined = rejected.error?.code;
const prediction = typeof scored.data === "object" ? scored.data.predictions[0] : null;
console.log(JSON.stringify({ prediction, code }));
