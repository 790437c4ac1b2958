// The API reference: Swagger UI on the server's own OpenAPI document.

import { client, withKey } from "./api.js";

const authorization = () => (client.apiKey ? { Authorization: `Bearer ${client.apiKey}` } : {});

async function fetchSpec() {
  const response = await fetch("openapi.json", { headers: authorization() });
  if (response.ok) return response.json();
  throw Object.assign(new Error(`openapi.json answered ${response.status}`), {
    status: response.status,
  });
}

const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", followScheme);
followScheme();

try {
  SwaggerUIBundle({
    dom_id: "#reference",
    spec: { ...(await withKey(fetchSpec)), servers: [{ url: client.url }] },
    deepLinking: true,
    validatorUrl: null,
    defaultModelsExpandDepth: 0,
    requestInterceptor: (request) => ({
      ...request,
      headers: { ...authorization(), ...request.headers },
    }),
  });
} catch (error) {
  document.querySelector("#connection").textContent = error.message;
}
