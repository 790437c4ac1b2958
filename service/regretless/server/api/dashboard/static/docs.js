// The API reference: Swagger UI on the server's own OpenAPI document.

import { ask, authorization, client } from "./lib/api.js";
import { reportTrouble } from "./lib/connection.js";
import { button, fill, h, notice } from "./lib/dom.js";
import { withKey } from "./lib/key.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", followScheme);
followScheme();

const RETRY_MS = 2000;

async function load() {
  const spec = await (await withKey(() => ask("openapi.json"))).json();
  SwaggerUIBundle({
    dom_id: "#reference",
    spec: { ...spec, servers: [{ url: client.url }] },
    deepLinking: true,
    validatorUrl: null,
    defaultModelsExpandDepth: 0,
    requestInterceptor: (request) => ({
      ...request,
      headers: { ...authorization(), ...request.headers },
    }),
  });
  reportTrouble(null);
}

function offerAgain(error) {
  reportTrouble(error.name === "ReferenceError" ? null : error);
  const again = button("Try again", () => location.reload(), ".primary");
  fill(
    document.querySelector("main"),
    notice("The reference could not be loaded", h("p", {}, again)),
  );
  if (error.name === "ConnectionError" || error.status >= 500) setTimeout(start, RETRY_MS);
}

const start = () => load().catch(offerAgain);
start();
