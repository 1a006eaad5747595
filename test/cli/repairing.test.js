import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { saveConfig } from "../../src/config/saved.ts";
import { redrive } from "../../src/operations/dead-letter-removal.ts";
import { loadProject } from "../../src/operations/project.ts";
import { loadSchemaChecker } from "../../src/operations/schemas.ts";
import { checkJson } from "../../src/operations/written-bodies.ts";
import { addDeadLetters, inLocalSession } from "../support/dead-letters.js";
import { createProject } from "../support/project.js";

const shop = (channel = "", handler = "") =>
  createProject({
    "hedge.edn": `{:channels {"orders" {${channel}}}
      :queue {"charge" {:handler h/charge :queue "orders" :subscription "billing" ${handler}}
              "audit" {:handler h/audit :queue "orders" :subscription "audit" ${handler}}}}`,
    "src/h.js": `export const charge = () => {}; export const audit = () => {};
      const validate = (value) => (value.id ? { value } : { issues: [{ message: "no id" }] });
      export const order = { "~standard": { version: 1, vendor: "test", validate } };`,
  });

const refuses = async (project, args, pattern, input) => {
  const { status, stderr } = await project.hedge(args, { input });
  assert.match(stderr, pattern);
  assert.equal(status, 2);
};

describe("hedge dlq redrive --body", () => {
  it("keeps all but the body, checks it first, and reaches the one subscription", async () => {
    const project = shop(`:schema h/order :max-size "3MB"`);
    const labels = { id: "o-1", type: "order.placed", group: "ann", attributes: { region: "eu" } };
    await addDeadLetters(project, [labels, { id: "other" }]);
    const [{ key }] = await project.json("dlq list");
    const large = JSON.stringify({ id: 1, note: "é".repeat(1e6) });
    project.write({ "large.json": `\uFEFF${large}\r\n`, "huge.json": `{"id":"${"x".repeat(4e6)}"}` });

    const edit = `dlq redrive --key ${key} --body`;
    await refuses(project, `${edit} -`, /does not match the :schema.*no id/, "{}");
    await refuses(project, `${edit} -`, /not valid JSON at line 2, column 1/, '{"id":1,\n}');
    await refuses(project, `${edit} absent.json`, /cannot read absent\.json/);
    await refuses(project, "dlq redrive --id o-1 --body large.json", /--body is for one letter/);
    assert.match((await project.hedge(`${edit} huge.json`)).stderr, /past the :max-size/);
    assert.deepEqual(await project.json(`${edit} large.json`), { redriven: 1 });

    const [{ id, type, group, attributes, subscription, text }, ...others] = await project.json("peek orders");
    assert.deepEqual({ id, type, group, attributes }, labels);
    assert.deepEqual([subscription, text === large, others], ["billing", true, []]);
    assert.match((await project.hedge(`${edit} large.json`)).stderr, /no dead letter has the key/);
  });
});

describe("the schema of a release's channel", () => {
  it("is taken from the project's source, and is missed by name where there is none", async () => {
    const { dir } = shop(":schema h/order");
    const saved = { ...saveConfig(loadProject({ cwd: dir, target: "local" }).app), shownAs: "release 1" };
    const loadIn = (cwd) => {
      const { app, topology } = loadProject({ cwd, saved, target: "local" });
      return loadSchemaChecker(app, topology.channels[0]);
    };
    await assert.rejects((await loadIn(dir))([{ payload: "{}" }]), /no id/);
    await assert.rejects(loadIn(createProject().dir), /cannot load the :schema of "orders": there is no hedge\.edn/);
  });
});

describe("a redrive that partly fails", () => {
  /** The local broker, but for the sends and deletes of some ids. */
  const redriveWith = (project, { refused, undeletable = [] }) =>
    inLocalSession(project, ({ topology, connection: { brokers, stores } }) => {
      const isOneOf = (ids, { body }) => ids.some((id) => body.includes(`"id":"${id}"`));
      const send = async (to, messages) => {
        if (messages.some((each) => isOneOf(refused, each))) throw new Error("refused");
        return brokers.send(to, messages);
      };
      const of = async (queue) => {
        const broker = await brokers.of(queue);
        const keep = (lease) =>
          isOneOf(undeletable, lease.delivery)
            ? { ...lease, acknowledge: () => Promise.reject(new Error("no")) }
            : lease;
        return {
          depth: () => broker.depth(queue),
          receive: async (...args) => (await broker.receive(...args)).map(keep),
        };
      };
      return redrive({ brokers: { of, send }, stores }, { subscriptions: topology.subscriptions });
    });
  const ids = (letters) => letters.map(({ id }) => id).join();
  const reasons = ({ failures }) => failures.map(({ message, letters }) => `${ids(letters)}: ${message}`);

  it("counts those that went, and names each of the others with its reason", async () => {
    const project = shop();
    await addDeadLetters(
      project,
      [..."abcde"].map((id) => ({ id })),
    );
    const result = await redriveWith(project, { refused: ["b", "d"], undeletable: ["c"] });
    assert.deepEqual([result.count, ...reasons(result)], [3, "b,d: refused", "c: sent, but not deleted: no"]);
    assert.deepEqual([ids(await project.json("peek orders")), ids(await project.json("dlq list"))], ["a,c,e", "b,c,d"]);
  });

  it("lets no letter overtake one of its group that stayed", async () => {
    const project = shop(":ordered true");
    await addDeadLetters(
      project,
      ["a1", "a2", "b1", "a3", "b2"].map((id, n) => ({ id, group: id[0], deadAt: n + 1 })),
    );
    const result = await redriveWith(project, { refused: ["a2"] });
    assert.deepEqual(reasons(result), ["a2: refused", "a3: an earlier letter of their group did not go"]);
    assert.equal(ids(await project.json("peek orders")), "a1,b1,b2");
  });
});

describe("hedge queue dequeue", () => {
  it("keeps a message whose body it cannot read, and takes the others", async () => {
    const project = shop(':max-size "2MB"');
    const large = "x".repeat(1_100_000);
    await project.ok("send orders --lines", { input: `${large}\nsmall` });
    const edn = readFileSync(join(project.dir, "hedge.edn"), "utf8");
    const dequeue = "queue dequeue orders --subscription billing --count 5";

    project.write({ "hedge.edn": edn.replace(':max-size "2MB"', "") });
    const { status, stdout, stderr } = await project.hedge(`${dequeue} --json`);
    assert.deepEqual([status, JSON.parse(stdout).map(({ text }) => text)], [1, ["", "small"]]);
    assert.match(stderr, /1 message stayed in orders/);

    project.write({ "hedge.edn": edn });
    assert.deepEqual(
      (await project.json(dequeue)).map(({ text }) => text === large),
      [true],
    );
  });
});

describe("selecting dead letters", () => {
  it("looks in a binary body's bytes and not its base64, nor in the reference to a body that is gone", async () => {
    const project = shop(`:binary true :max-size "2MB"`);
    const { bodies } = await inLocalSession(project, async ({ topology }) => topology.channels[0]);
    const stored = { store: bodies.address, id: crypto.randomUUID(), size: 5 };
    await addDeadLetters(project, [
      { id: "chance", body: Buffer.from("acme////", "base64") },
      { id: "real", body: Buffer.from("\xffacme", "latin1") },
      { id: "gone", stored, body: JSON.stringify(stored) },
    ]);
    assert.deepEqual(await project.json(`dlq list --match ${stored.id}`), []);
    assert.deepEqual(await project.json("dlq purge --match acme --yes"), { purged: 1 });
    const [chance, gone] = await project.json("dlq list");
    assert.deepEqual([chance.id, gone.text], ["chance", ""]);
    assert.match(gone.stored.unreadable, /^its body is gone/);
  });

  it("takes no other letter for a key from before .hedge/ was deleted", async () => {
    const project = shop();
    await addDeadLetters(project, [{ id: "old", deadAt: 1000 }]);
    const [{ key }] = await project.json("dlq list");
    rmSync(join(project.dir, ".hedge"), { recursive: true });
    await addDeadLetters(project, [{ id: "new" }]);
    assert.match((await project.hedge(`dlq purge --key ${key} --yes`)).stderr, /no dead letter has the key/);
    assert.equal((await project.json("dlq list")).length, 1);
  });

  it("refuses --no- before a flag that is not a switch", async () => {
    const project = shop();
    for (const line of [
      "dlq purge --yes --no-match",
      "dlq list --no-key",
      "logs --no-match",
      "send orders x --no-stage",
    ])
      await refuses(project, line, /Unknown argument: no-/);
    await project.ok("dlq list --no-summary");
  });
});

describe("hedge send", () => {
  it("reaches one subscription, and says when none takes the message", async () => {
    const project = shop("", `:filter {:region "eu"}`);
    await project.ok("send orders one --subscription audit --attribute region=eu --id mine --delay 1h");
    await refuses(project, "send orders two --subscription audit", /"audit" does not take this message/);
    await refuses(project, "send orders two --subscription audti", /did you mean "?audit/);
    assert.match((await project.ok("send orders three")).stdout, /no subscription of this app takes it/);
    assert.equal((await project.json("send orders --lines", { input: "a\nb" })).untaken, 2);
    assert.equal((await project.json("send orders four --attribute region=eu")).untaken, undefined);
    const delayed = await project.json("peek orders --state delayed");
    assert.deepEqual(
      delayed.map(({ id, subscription, text, attributes }) => [id, subscription, text, attributes]),
      [["mine", "audit", "one", { region: "eu" }]],
    );
  });

  it("refuses what looks like JSON and does not parse, unless it is marked as text", async () => {
    const project = shop();
    await refuses(project, ["send", "orders", '{"id":1,'], /not valid JSON at line 1, column 9/);
    await refuses(project, "send orders --lines", /at line 1, .*jq -c/s, JSON.stringify([{ id: 1 }], null, 2));
    await refuses(project, "send orders --lines", /at line 3, column 2/, '{"id":1}\r\n\r\n{id:2}\r\n');
    assert.deepEqual(await project.json("peek orders"), []);
    await project.ok(["send", "orders", '{"id":1,', "--text"]);
    await project.ok("send orders --lines", { input: "[INFO] started" });
    assert.equal((await project.json("peek orders --subscription audit")).length, 2);
  });

  it("finds the line on which any JSON was cut short", async () => {
    const whole = JSON.stringify([{ id: 1, tags: ["a", "é\n"], more: { ok: true, no: null } }, -1.5e21], null, 2);
    await checkJson(whole, "it", "");
    for (let length = 1; length < whole.length; length++) {
      const cut = whole.slice(0, length);
      await assert.rejects(checkJson(cut, "it", ""), new RegExp(`at line ${cut.split("\n").length},`), cut);
    }
  });
});
