import assert from "node:assert/strict";
import { DAY, HOUR } from "../../../src/common/duration.ts";
import { appOn, sharedRig } from "./support.js";

const LARGE = `bad ${"x".repeat(9000)}`;

describe("a system, in memory", () => {
  const rig = sharedRig("in-memory");

  it("has plan name each key in which two of its apps disagree, and no other stage or system", async () => {
    await appOn(rig, "billing", ':system "one" :channels {"paid" {:topic true :max-size "1MB"}}').deploy();
    const app = appOn(rig, "mail", ':system "one" :channels {"paid" {:binary true :uploads {:name "bills"}}}');
    const { stderr } = await app.ok("plan");
    assert.match(
      stderr,
      /"billing" disagrees about "paid": :service is :queue here and :topic there; :binary.*:max-size.*:uploads is \{:name "bills"\} here and none/,
    );
    assert.equal((await app.ok("plan --stage test")).stderr, "");
    app.edit(':system "two" :channels {"paid" {:binary true}}');
    assert.equal((await app.ok("plan")).stderr, "");
    app.edit(':system "two" :channels {"paid" {:topic true}}');
    assert.match((await app.ok("plan")).stderr, /"billing" has a topic "paid" too/);
  });

  it("keeps a letter whose body has nowhere to go, until the channel has :max-size again", async () => {
    const keys = (more) => `:queue {"a" {:handler h/first :queue "scans" :attempts 1 ${more}}}`;
    const app = appOn(rig, "archive");
    await app.deploy(keys(':max-size "1MB"'));
    await app.send("scans", [LARGE]);
    await app.runUntil(async () => (await app.deadTexts()).length === 1);
    assert.match((await app.deploy(`:system "three" ${keys("")}`)).stdout, /is kept: .*"scans" has no :max-size/);
    assert.doesNotMatch((await app.deploy(`:system "three" ${keys(':max-size "1MB"')}`)).stdout, /is kept/);
    assert.deepEqual(await app.deadTexts(), [LARGE]);
  });

  it("keeps the body of a renewed message whose channel had no :max-size for a month, and no longer", async () => {
    const keys = (more) => `:channels {"negatives" {${more}}}`;
    const app = appOn(rig, "darkroom");
    await app.deploy(keys(':max-size "1MB"'));
    await app.send("negatives", [LARGE]);
    await rig.memory.pass(DAY);
    await app.deploy(keys(""));
    await rig.memory.pass(30 * DAY);
    await app.deploy(keys(':max-size "1MB"'));
    await rig.memory.pass(30 * DAY);
    const [{ text, stored }] = await app.json("queue dequeue negatives");
    await rig.memory.pass(18 * DAY);
    assert.deepEqual([text, rig.memory.readBody(stored)], [LARGE, ""]);
  });

  it("shows and dequeues the body of a message that a move or a removal has left behind", async () => {
    for (const name of ["moved", "removed"]) {
      const keys = `:queue {"a" {:handler h/first :queue "${name}" :max-size "1MB"}}`;
      const app = appOn(rig, name, keys);
      await app.deploy();
      await app.send(name, [LARGE], "--delay 1h");
      await app.deploy(name === "moved" ? `:system "seven" ${keys}` : "");
      await rig.memory.pass(HOUR);
      const taken = await app.json(`queue dequeue ${name} --subscription ${name}-subscription`);
      assert.deepEqual(
        taken.map(({ text }) => text),
        [LARGE],
        name,
      );
    }
  });

  it("has the bodies of retained messages follow an app that joins it, and is the last to leave", async () => {
    const keys = ':queue {"a" {:handler h/first :queue "films" :max-size "1MB" :retain "7d"}}';
    const app = appOn(rig, "studio");
    const texts = ["own", "shared"].map((word) => word.padEnd(9000, "x"));
    const handled = (count) => app.runUntil(() => app.handled().length === count);
    await app.deploy(keys);
    await app.send("films", [texts[0]]);
    await handled(1);

    // Each deploy is cut off a little later than the one before.
    app.edit(`:system "six" ${keys}`);
    for (let writes = 0; (await rig.memory.cutAfter(writes, () => app.hedge("deploy --yes"))).status !== 0; writes++);
    await app.ok("replay films --since 1d --yes");
    await app.send("films", [texts[1]]);
    await handled(3);

    assert.doesNotMatch((await app.deploy(keys)).stdout, /is kept/);
    await app.ok("replay films --since 1d --yes");
    await handled(5);
    assert.deepEqual(
      app.handled().map((text) => texts.indexOf(text)),
      [0, 0, 0, 1, 1],
    );
  });

  for (const [what, between] of Object.entries({
    "a move to a system": (app, keys) => app.deploy(`:system "eight" ${keys}`).then(() => ':system "eight"'),
    "a rename and a destroy": async (app, keys) => {
      await app.deploy(keys.replace('"old"', '"new"'));
      await app.ok("destroy --yes");
      return "";
    },
  }))
    it(`gives a renamed subscription what ${what} had to leave behind`, async () => {
      const channel = what.replaceAll(" ", "-");
      const keys = `:queue {"a" {:handler h/first :queue "${channel}" :topic true :subscription "old"}}`;
      const app = appOn(rig, channel, keys);
      await app.deploy();
      await app.send(channel, ["late"], "--subscription old --delay 1h");
      const system = await between(app, keys);
      await rig.memory.pass(HOUR);
      await app.deploy(`${system} ${keys.replace('"old"', '"new"')}`);
      await app.runUntil(() => app.handled().includes("late"));
    });

  it("is not joined under a pause, which the new queues would not have", async () => {
    const keys = ':queue {"a" {:handler h/first :queue "parcels"}}';
    const app = appOn(rig, "depot", keys);
    await app.deploy();
    await app.ok("pause a");
    app.edit(`:system "five" ${keys}`);
    await app.refuses("deploy --yes", /is paused.*hedge resume a/s);
  });

  it("refuses a change of service on the way in, and hedge's own connections", async () => {
    const app = appOn(rig, "jobs", ':channels {"work" {}}');
    await app.deploy();
    app.edit(':system "four" :channels {"work" {:in-memory {:service :text-queue}}}');
    await app.refuses("deploy --yes", /strand its producers/);
    app.edit(':channels {"work" {:connection "HEDGE_SYSTEM_FOUR_BUS"}}');
    assert.match((await app.hedge("check")).stderr, /a setting of hedge's own/);
  });
});
