// The API reference: Swagger UI on the server's own OpenAPI document.

import { ask, authorization, client } from "./lib/api.js";
import { reportTrouble } from "./lib/connection.js";
import { withKey } from "./lib/key.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", followScheme);
followScheme();

try {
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
} catch (error) {
  reportTrouble(error);
}
