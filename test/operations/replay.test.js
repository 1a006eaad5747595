import assert from "node:assert/strict";
import { DAY, HOUR } from "../../src/common/duration.ts";
import { loadProject, withSession } from "../../src/operations/project.ts";
import { prepareReplay } from "../../src/operations/replay.ts";
import { createConsumer } from "../../src/runtime/receive/consumer.ts";
import { publish } from "../../src/runtime/send/publish.ts";
import { planSweeps } from "../../src/topology/bodies.ts";
import { identifyApp } from "../../src/topology/extensions.ts";
import { planTableSweep } from "../../src/topology/shared-state.ts";
import { sweepBodies } from "../../src/worker/body-sweep.entry.ts";
import { sweepTable } from "../../src/worker/table-sweep.entry.ts";
import { FULL } from "../support/full.js";
import { createProject } from "../support/project.js";

const HANDLERS = `
import { appendFileSync } from "node:fs";
const record = (by) => ({ id, text, type, group, attributes, attempt }) =>
  appendFileSync("calls.jsonl", JSON.stringify({ by, id, text, type, group, attributes, attempt }) + "\\n");
export const [bill, audit] = ["bill", "audit"].map(record);
export const ignore = () => {};
`;
const edn = ({ channel = "", billing = "billing", audit = "" } = {}) => `{:app "shop" :channels {"orders" {${channel}}}
  :queue {"bill" {:handler h/bill :queue "orders" :subscription "${billing}" :retain "30d"}
          "audit" {:handler h/audit :queue "orders" :subscription "audit" ${audit}}}}`;

/** Runs billing in this process, on a clock that the test moves. `wrap` may replace its table. */
function withBilling(options, use) {
  const { dir } = createProject({ "hedge.edn": edn(options), "src/h.js": HANDLERS });
  return withSession(loadProject({ cwd: dir, target: "local" }), async (session) => {
    const { app, topology, connection } = session;
    const [billing] = topology.subscriptions;
    const world = { session, now: Date.now(), calls: [], logs: [], wrap: (state) => state };
    const state = (store) => {
      const real = connection.stores.state(store);
      return { ...real, write: (...write) => world.wrap(real).write(...write) };
    };
    const host = {
      ...{ sender: connection.brokers, stores: { ...connection.stores, state }, identity: identifyApp(app) },
      load: async () => (message) => void world.calls.push(message),
      ...{ log: ({ message }) => world.logs.push(message), now: () => world.now, secrets: () => [] },
    };
    const consume = createConsumer(billing, host);
    const broker = await connection.brokers.of(billing.retry);
    world.drain = async () => {
      const options = { max: 100, leaseMs: HOUR, wait: false, signal: new AbortController().signal };
      for (;;) {
        const leases = await broker.receive(billing.retry, options);
        if (leases.length === 0) return world.calls.splice(0);
        await consume(leases.map(({ delivery }) => delivery));
        await Promise.all(leases.map((lease) => lease.acknowledge()));
      }
    };
    world.handle = (messages) => publish(host, billing.channel, messages).then(world.drain);
    world.consumeWaiting = async () => {
      for await (const batch of broker.browse(billing.retry, 100))
        await consume(batch.map((each) => ({ ...each, deliveries: 1 })));
      await broker.purge(billing.retry, Infinity);
    };
    world.replay = async (request, through = session) =>
      (await prepareReplay(through, { queue: "orders", since: "90d", ...request }, world.now)).run();
    world.sweep = async () => {
      const { removed } = await sweepTable(host, planTableSweep(host.identity, topology.subscriptions));
      return [removed, await sweepBodies(connection, planSweeps(app, topology), world.now)];
    };
    await use(world);
  });
}

const listTexts = (messages) => messages.map(({ text }) => text);

describe("replay", () => {
  it("asks, and then delivers to one subscription what it has handled, as it was", async () => {
    const project = createProject({ "hedge.edn": edn({ audit: ':filter {"region" ["eu"]}' }), "src/h.js": HANDLERS });
    await project.ok("send orders o-1 --id one --type placed --attribute region=eu");
    await project.ok("send orders o-2");
    let seen = 0;
    const work = async () => {
      await project.ok("worker --until-empty");
      const calls = project.lines("calls.jsonl").slice(seen);
      seen += calls.length;
      return calls;
    };
    const billed = (await work()).filter(({ by }) => by === "bill");

    const refused = await project.hedge("replay orders --subscription billing --since 1h");
    assert.match(refused.stderr, /delivers 2 messages to orders\/billing again\n.*--yes/);
    assert.deepEqual(await project.json("replay orders --subscription billing --since 1h --yes"), {
      replayed: 2,
      filtered: 0,
    });
    assert.deepEqual(await work(), billed);

    project.write({ "hedge.edn": edn({ billing: "renamed", audit: ':filter {"region" ["eu"]}' }) });
    const moved = await project.json("replay orders --subscription billing --since 2020-01-01 --to audit --yes");
    assert.deepEqual([moved, await work()], [{ replayed: 1, filtered: 1 }, [{ ...billed[0], by: "audit" }]]);
    // The new name retains what it is given, and a replay of its own is not retained twice.
    await project.ok("replay orders --subscription billing --since 1h --to renamed --yes");
    for (const _ of ["first", "second"]) {
      assert.deepEqual(await work(), billed);
      assert.equal((await project.json("replay orders --since 1h --yes")).replayed, 2);
    }

    for (const [words, message] of [
      ["--subscription audit --since 1h", /has retained nothing.*:retain/s],
      ["--subscription billing --since 1h", /no longer has a handler.*--to/s],
      ["--subscription renamd --since 1h", /did you mean.*renamed/],
      ["--since yesterday", /neither a duration nor a time/],
      ["--since 1h --until 2h", /earlier than --until/],
    ]) {
      const { status, stderr } = await project.hedge(`replay orders ${words} --yes`);
      assert.deepEqual([status, message.test(stderr)], [2, true], stderr);
    }
  });

  it("selects by time and by text, and keeps bodies of every size and kind for as long as :retain says", () =>
    withBilling({ channel: ':max-size "4MB" :binary true' }, async (world) => {
      const bodies = ["small", '"😀\n'.repeat(40_000), `${"x".repeat(2 ** 21)}needle`, Buffer.from([255, 0, 254])];
      for (const payload of bodies) {
        await world.handle([{ payload }]);
        world.now += HOUR;
      }
      const replay = async (request) =>
        world
          .replay(request)
          .then(world.drain)
          .then((calls) =>
            calls.toSorted((one, other) => one.enqueuedAt - other.enqueuedAt).map(({ bytes }) => Buffer.from(bytes)),
          );
      const expected = bodies.map((each) => Buffer.from(each));
      assert.deepEqual(await replay({ since: "3h", until: "1h" }), expected.slice(1, 3));
      assert.deepEqual(await replay({ match: "NEEDLE" }), [expected[2]]);

      for (const days of [20, 9]) {
        world.now += days * DAY;
        assert.deepEqual(await world.sweep(), [0, 0]);
      }
      assert.deepEqual(await replay({}), expected);
      world.now += 2 * DAY;
      assert.deepEqual(await replay({}), []);
      const [rows] = await world.sweep();
      world.now += 20 * DAY;
      assert.deepEqual([rows > bodies.length, (await world.sweep())[0]], [true, 0]);
    }));

  it("keeps what it has retained for a longer :retain, though no message has come since", () =>
    withBilling({ channel: ':max-size "4MB"', audit: ':filter {"region" ["eu"]}' }, async (world) => {
      const bodies = ["paid", "x".repeat(2 ** 21)];
      await world.handle(bodies.map((payload) => ({ payload })));
      world.session.topology.subscriptions[0].handlers[0].retainMs = 60 * DAY;
      const sweepAfter = (days) => {
        world.now += days * DAY;
        return world.sweep();
      };
      for (const days of [45, 1]) assert.deepEqual(await sweepAfter(days), [0, 0]);
      await world.replay({});
      assert.deepEqual(listTexts(await world.drain()).sort(), bodies);
      await sweepAfter(15);
      assert.equal((await sweepAfter(1))[1], 1);
    }));

  it("keeps the order within a group, and carries on from where it was interrupted", () =>
    withBilling({ channel: ":ordered true" }, async (world) => {
      const messages = Array.from({ length: 1200 }, (_, index) => ({ payload: `m${index}`, group: `g${index % 40}` }));
      const handled = await world.handle(messages);
      const { connection } = world.session;
      let sends = 0;
      const send = (...call) => (++sends === 2 ? Promise.reject(new Error("cut")) : connection.brokers.send(...call));
      const failing = { ...world.session, connection: { ...connection, brokers: { send } } };
      await assert.rejects(world.replay({ since: "1h" }, failing), /cut/);

      // The same words now mean a later span, which would leave out the first messages.
      world.now += HOUR - 1;
      assert.equal((await world.replay({ since: "1h" })).replayed, 700);
      const replayed = await world.drain();
      const byGroup = (calls) => listTexts(calls.toSorted((one, other) => one.group.localeCompare(other.group)));
      assert.deepEqual(byGroup(replayed), byGroup(handled));
      assert.equal((await world.replay({ since: "1h" })).replayed, 1200);
    }));

  it("retains a message later, without calling its handler again, if the table is out of reach", () =>
    withBilling({}, async (world) => {
      world.wrap = () => ({ write: () => Promise.reject(new Error("the table is down")) });
      assert.deepEqual(listTexts(await world.handle([{ payload: "paid" }])), ["paid"]);
      assert.match(world.logs.join(), /will be retained later: .*down/);
      world.wrap = (state) => state;
      world.now += HOUR;
      await world.consumeWaiting();
      assert.deepEqual(world.calls, []);
      await world.replay({ until: "30m" });
      assert.deepEqual(listTexts(await world.drain()), ["paid"]);
    }));

  (FULL ? it : it.skip)("replays 100,000 messages in a heap that could not hold them [full]", async () => {
    const config = '{:app "shop" :queue {"a" {:handler h/ignore :queue "orders" :retain "1d"}}}';
    const project = createProject({ "hedge.edn": config, "src/h.js": HANDLERS });
    await project.ok("send orders --lines", { input: `${"x".repeat(1000)}\n`.repeat(100_000) });
    await project.ok("worker --until-empty");
    const env = { NODE_OPTIONS: "--max-old-space-size=48" };
    const { status, stdout, stderr } = await project.start("replay orders --since 1h --yes --json", { env }).exited;
    assert.equal(status, 0, stderr);
    const [{ ready }] = (await project.json("status")).subscriptions;
    assert.deepEqual([JSON.parse(stdout).replayed, ready], [100_000, 100_000]);
  });
});
