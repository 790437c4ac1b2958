// What can be done to a session as a whole: challenge, export and delete it.

import { importButton } from "../create/import.js";
import { besideItsField } from "../create/request.js";
import { nameField } from "../create/settings.js";
import { forgetProgress } from "../file/progress.js";
import { client, unchangedCheck } from "../lib/api.js";
import { button, h } from "../lib/dom.js";
import { number, plural } from "../lib/format.js";
import { confirm, elementsOf, field, form, menu, textBox } from "../lib/forms.js";
import { parseJson } from "../lib/parse.js";

export function actions(session, changed) {
  const challenging = form(
    "writes.forks",
    () => challenge(session, changed),
    h("button", {}, "Add a challenger…"),
  );
  challenging.hidden = session.info.lag != null;
  return h(
    "div.tools",
    {},
    challenging,
    form("export", () => download(session), h("button", {}, "Export")),
    importButton(),
    button("Delete…", () => remove(session), ".writes"),
  );
}

async function download(session) {
  const href = URL.createObjectURL(await session.export());
  h("a", { href, download: `${session.name}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function remove(session) {
  const rounds = plural(session.info.counter.rounds, "round");
  const { followers } = session.info;
  const checkUnchanged = unchangedCheck(session);
  confirm({
    title: `Delete ${session.name}?`,
    body: h(
      "p",
      {},
      `Its model and the history of its ${rounds} go for good. Export keeps a copy of the model.`,
      followers?.length > 0 && ` Its challengers stay: ${followers.join(", ")}.`,
    ),
    verb: "Delete",
    danger: true,
    action: async () => {
      await checkUnchanged();
      await session.delete();
      forgetProgress(session.info);
      location.hash = "#/";
    },
  });
}

async function challenge(session, changed) {
  const { kind, algorithm: own, followers = [] } = session.info;
  const { oldest_round: oldest } = await session.roundsPage({ limit: 1 });
  const alike = (await client.algorithms()).filter((algorithm) => algorithm.kind === kind);
  const names = [...new Set([...alike.map(({ name }) => name), own])];
  const name = { ...nameField("Its name", null), path: "name" };
  const algorithm = field("Algorithm", menu(names.map((each) => [each, each])));
  const params = field("Params", textBox({ placeholder: 'e.g. {"half_life": 1000}' }), {
    hint: "Optional.",
    parse: (text) => parseJson(text, '{"half_life": 1000}'),
  });
  const ordinal = followers.length ? `-${followers.length + 1}` : "";
  name.control.value = `${session.name.slice(0, 112)}-challenger${ordinal}`;
  algorithm.control.value = names.find((each) => each !== own && each.startsWith("auto_")) ?? own;
  confirm({
    title: "Add a challenger",
    body: [
      h(
        "p",
        {},
        "It replays this session's history, then learns from each new round. It serves nothing.",
      ),
      oldest > 1 &&
        h(
          "p",
          {},
          `The history before round ${number(oldest)} is not kept, so another algorithm, or other `,
          "params, start untrained there and need time to catch up.",
        ),
      elementsOf([name, algorithm, params]),
    ],
    verb: "Add",
    working: "Replaying the history",
    action: async () => {
      const fork = { name: name.read(), algorithm: algorithm.read(), params: params.read() };
      const follow = (from_round) => session.fork({ ...fork, from_round, follow: true });
      const fromOldest = (error) =>
        error.code === "history_trimmed"
          ? follow(error.problem.oldest_round)
          : Promise.reject(error);
      await follow()
        .catch(fromOldest)
        .catch((error) => {
          throw besideItsField(error, [name, { ...params, path: "params" }]);
        });
      changed();
    },
  });
}
