import assert from "node:assert/strict";
import { consoles } from "../../support/console.js";
import { describeOn } from "../../support/full.js";
import { appOn, POLICY_TARGETS, sharedRig } from "./support.js";

/** `:concurrency` makes SNS feed a queue, where messages can be seen to wait. */
const subscribers = (channel, byExport, keys = "") =>
  `:channels {"${channel}" {:topic true}} :queue {${Object.entries(byExport)
    .map(
      ([name, subscription]) =>
        `"${name}" {:handler h/${name} :queue "${channel}" :subscription "${subscription}" :attempts 1 :concurrency 4 ${keys}}`,
    )
    .join(" ")}}`;

for (const target of ["local", "in-memory", "aws", "azure"]) {
  describeOn(target, `renaming a subscription on ${target}`, function () {
    this.timeout(300_000);
    const rig = sharedRig(target);
    const openConsole = consoles();

    /** Deploys, and leaves each subscription a dead letter and two waiting messages. */
    async function withBacklog(name, channel, byExport, flags = "") {
      const app = appOn(rig, name, subscribers(channel, byExport));
      await app.deploy(undefined, flags);
      await app.send(channel, ["bad"], flags);
      const count = Object.keys(byExport).length;
      await app.runUntil(async () => (await app.deadTexts(flags)).length === count, flags);
      await app.send(channel, ["one", "two"], flags);
      return app;
    }

    if (target === "local" || target === "in-memory") {
      it("does not end its pause", async () => {
        const app = appOn(rig, "paused", subscribers("bills", { first: "old" }));
        await app.deploy();
        await app.ok("pause first");
        app.edit(subscribers("bills", { first: "new" }));
        if (target === "local") assert.ok((await app.json("status")).subscriptions[0].paused);
        else assert.match((await app.hedge("deploy --yes")).stderr, /is paused.*hedge resume first/s);
      });
    }

    it("moves its waiting messages and dead letters to the heir, and to nobody else", async () => {
      const [channel, stage] = ["order_events", "--stage test"];
      const app = await withBacklog("heir", channel, { first: "billing_v1", second: "audit" }, stage);
      await app.deploy(subscribers(channel, { first: "payments", second: "audit" }), stage);

      const letters = await app.json(`dlq list ${stage}`);
      assert.deepEqual(letters.map(({ subscription, text, error }) => `${subscription} ${text} ${error}`).sort(), [
        "audit bad not today",
        "payments bad not today",
      ]);
      app.write({ fixed: "" });
      await app.ok(`dlq redrive ${stage}`);
      await app.runUntil(() => app.handled().length === 6, stage);
      assert.deepEqual([app.handled("first"), app.handled("second")], Array(2).fill(["bad", "one", "two"]));
      const { subscriptions } = await app.json(`status ${stage}`);
      assert.deepEqual(subscriptions.map(({ subscription }) => subscription).sort(), ["audit", "payments"]);
    });

    if (target !== "local" && !POLICY_TARGETS.includes(target)) return;

    it("keeps them visible and reachable where an unrelated handler takes its place [full]", async () => {
      const app = await withBacklog("split", "news", { first: "old" });
      const stranded = async () =>
        (await app.json("status")).subscriptions
          .filter((each) => each.stranded)
          .map(({ queue, subscription, ready, dead }) => ({ queue, subscription, ready, dead }));
      const expected = [{ queue: "news", subscription: "old", ready: 2, dead: 1 }];

      await app.deploy(subscribers("news", { second: "right" }));
      assert.deepEqual(await stranded(), expected);
      // A later rename is not about them, even once their handler is back.
      await app.deploy(subscribers("news", { first: "left", second: "east" }));
      assert.deepEqual([await stranded(), await app.deadTexts()], [expected, ["bad"]]);

      assert.match((await app.hedge("status --check")).stderr, /news\/old is no longer in hedge.edn/);
      const refused = await app.hedge("dlq redrive news --subscription old");
      assert.match(refused.stderr, /--to/);
      assert.equal(refused.status, 1);
      app.write({ fixed: "" });
      assert.deepEqual(await app.json("dlq redrive news --subscription old --to left"), { redriven: 1, moved: 2 });
      await app.runUntil(() => app.handled().length === 3);
      assert.deepEqual([app.handled("first"), await stranded()], [["bad", "one", "two"], []]);
    });

    it("gives messages that have no group to an :ordered subscription [full]", async () => {
      const app = await withBacklog("ungrouped", "events", { first: "old" });
      await app.deploy(':queue {"second" {:handler h/second :queue "line" :ordered true}}');
      app.write({ fixed: "" });
      assert.deepEqual(await app.json("dlq redrive events --subscription old --to line/line-subscription"), {
        redriven: 1,
        moved: 2,
      });
      await app.runUntil(() => app.handled().length === 3);
      assert.deepEqual(app.handled("second"), ["bad", "one", "two"]);
    });

    // The console is a process of its own.
    if (target === "in-memory") return;

    it("shows what a removed channel leaves behind, until it is purged [full]", async () => {
      const on = (channel) => `:aws {:service :sqs} :queue {"a" {:handler h/first :queue "${channel}" :attempts 1}}`;
      const app = appOn(rig, "removed", on("jobs"));
      await app.deploy();
      await app.send("jobs", ["bad"]);
      await app.runUntil(async () => (await app.deadTexts()).length === 1);
      await app.send("jobs", ["one"]);
      await app.deploy(on("tasks"));

      assert.match((await app.ok("status")).stdout, /jobs +jobs-subscription +1 +0 +0 +1 +stranded/);
      assert.deepEqual(await app.deadTexts("jobs"), ["bad"]);
      const page = await openConsole({ start: (args) => app.start(args.join(" ")) }, "console");
      const units = (await page.call("overview")).nodes.flatMap(({ id, stranded }) => (stranded ? id : []));
      const { ready, dead } = (await page.call("depths"))[units[0]];
      assert.deepEqual([units.length, ready, dead], [1, 1, 1]);
      assert.equal((await page.call("selectDeadLetters", { units })).count, 1);
      await app.ok("dlq purge jobs --yes");
      assert.deepEqual(
        (await app.json("queue dequeue jobs")).map(({ text }) => text),
        ["one"],
      );
      assert.doesNotMatch((await app.ok("status")).stdout, /jobs/);
    });
  });
}
