import assert from "node:assert/strict";
import { FULL } from "../support/full.js";
import { createProject } from "../support/project.js";
import { COMMANDS, listEditedKeys, runModel, SYSTEM_CHANGES } from "./model.js";

const STEPS = 100;
/** Each has found a fault that the first thirty miss. */
const PROVEN_SEEDS = [43, 70, 72, 75, 118, 176, 381, 416, 472, 523, 693, 866, 1217];
const FULL_SEEDS = [...Array.from({ length: 30 }, (_, index) => index + 1), ...PROVEN_SEEDS];
const SEEDS = process.env.HEDGE_SEED?.split(",") ?? (FULL ? FULL_SEEDS : [1, 2, 3]);

/** These neither change what is deployed nor touch its messages. */
const BYSTANDERS = [
  ...["init", "check", "types", "dev", "export", "resources", "stages", "logs", "console", "invoke", "keys"],
  ...["completion", "queue create", "queue list"],
];
/** The rigs' worlds have these, as this one has `:in-memory`. */
const OTHER_CLOUDS = [":aws", ":azure"];

async function inMemory(use) {
  const world = (await import("./memory/world.js")).openMemoryWorld();
  return use(world).finally(world.close);
}

describe("the model", () => {
  it("has every command", () =>
    inMemory(async (world) => {
      const list = async (...words) => {
        const { stdout } = await world.run(["--get-yargs-completions", "hedge", ...words, ""], { cwd: ".", env: {} });
        return stdout.match(/^[a-z]+/gm).map((name) => [...words, name].join(" "));
      };
      const commands = [...(await list()), ...(await list("dlq")), ...(await list("queue"))];
      assert.deepEqual(
        commands.filter((each) => !["dlq", "queue", ...BYSTANDERS].includes(each)).sort(),
        COMMANDS.toSorted(),
      );
    }));

  it("has every key of a channel and of a handler", () =>
    inMemory(async (world) => {
      const unknown = "{:handler h :zzzzzzzzzzzz 1}";
      const sections = ["queue", "api", "timer"].map((kind) => `:${kind} {"a" ${unknown}}`);
      const { dir } = createProject({ "hedge.edn": `{${sections.join(" ")}}`, "src/h.js": "" });
      const { problems } = JSON.parse((await world.run(["check", "--json"], { cwd: dir, env: {} })).stdout);
      const keys = problems.flatMap(({ message, fix }) => (message.includes("zzz") ? fix.match(/:[\w-]+/g) : []));
      assert.deepEqual([...new Set(keys)].sort(), [...listEditedKeys(world), ...OTHER_CLOUDS].sort());
    }));
});

describe("two apps in two stages on the in-memory cloud [full]", () => {
  const covered = new Set();

  for (const seed of SEEDS) {
    it(`lose and leak nothing in ${STEPS} random steps, with the seed ${seed}`, async () => {
      for (const name of await inMemory((world) => runModel(world, Number(seed), STEPS))) covered.add(name);
    });
  }

  if (!FULL || process.env.HEDGE_SEED) return;
  it("have run every command, deployed every key, and joined, left and been destroyed in a system", () =>
    inMemory(async (world) =>
      assert.deepEqual([...covered].sort(), [...COMMANDS, ...SYSTEM_CHANGES, ...listEditedKeys(world)].sort()),
    ));
});
