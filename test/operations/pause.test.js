import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { DAY, MINUTE } from "../../src/common/duration.ts";
import { createClock } from "../support/clock.js";
import { FULL } from "../support/full.js";
import { createProject, eventually } from "../support/project.js";

const HANDLERS = `
import { appendFileSync } from "node:fs";
const note = (line) => appendFileSync(process.env.PROJECT + "/calls.jsonl", JSON.stringify(line) + "\\n");
const record = (by) => ({ text, attempt }) => note({ by, text, attempt });
export const [a, b, c, d, other] = ["a", "b", "c", "d", "other"].map(record);
export const tick = () => note({ by: "tick" });
export async function order(_, { waitFor, step }) {
  const text = (await waitFor("paid", { timeout: "1d" })) ?? "timeout";
  await step("note", () => note({ by: "order", text }));
}
export const hello = () => "hello";
`;

/** A new `version` in `edit` gives a deploy something to do. */
function createApp(target, edn, env = {}) {
  const variables = { ...env };
  const project = createProject({ "src/h.js": HANDLERS }, variables);
  variables.PROJECT = project.dir;
  const edit = (text = edn, version = 1) =>
    project.write({
      "hedge.edn": `{:app "shop" :azure {:location "northeurope"} :env {"PROJECT" #env "PROJECT" "VERSION" "${version}"} ${text}}`,
    });
  edit();
  const commands = ["ok", "json", "hedge", "start"].map((name) => [
    name,
    (words, options) => project[name](`${words} --target ${target}`, options),
  ]);
  const calls = (by) => project.lines("calls.jsonl").filter((call) => call.by === by);
  return { ...Object.fromEntries(commands), project, edit, calls };
}

async function listPaused(app) {
  const { subscriptions, timers } = await app.json("status --check");
  return [...subscriptions, ...timers].flatMap(({ paused, handler, handlers = [handler] }) => (paused ? handlers : []));
}

/** Sends by each producer in turn until it is stopped. Each text is the producer's name and a number. */
function startTraffic(producers) {
  const traffic = { sent: Object.fromEntries(Object.keys(producers).map((name) => [name, []])), isStopped: false };
  const running = (async () => {
    for (let number = 0; !traffic.isStopped; number++) {
      for (const [name, produce] of Object.entries(producers)) {
        if ((await produce(`${name} ${number}`, number)) !== false) traffic.sent[name].push(`${name} ${number}`);
      }
      await sleep(Math.min(2000, 200 + 60 * number));
    }
  })();
  traffic.stop = () => {
    traffic.isStopped = true;
    return running;
  };
  return traffic;
}

/** Pauses, deploys, rolls back, lets the days pass and resumes, while `traffic` goes on. */
async function sitOutAnOutage(app, { edn, changed, traffic, paused, settle, fireTimers, pass20Days }) {
  const queues = Object.keys(traffic.sent).filter((name) => name !== "other");
  await eventually(() => queues.every((name) => app.calls(name).length > 0));
  const [{ id: first }] = await app.json("releases");
  for (const name of paused) await app.ok(`pause ${name}`);
  await settle();
  const count = () => paused.map((name) => app.calls(name).length);
  const [before, others] = [count(), app.calls("other").length];
  assert.deepEqual([await listPaused(app), (await app.json("plan")).changes], [paused, []]);

  app.edit(changed, 2);
  await app.ok("deploy");
  await fireTimers();
  await app.ok(`rollback ${first} --yes`);
  app.edit(edn);
  await pass20Days();
  await eventually(() => app.calls("other").length > others);
  assert.deepEqual([count(), await listPaused(app)], [before, paused]);

  for (const name of paused) await app.ok(`resume ${name}`);
  await traffic.stop();
  for (const [name, sent] of Object.entries(traffic.sent)) {
    await eventually(() => app.calls(name).length >= sent.length, { explain: () => `${sent.length} calls of ${name}` });
  }
  await fireTimers();
  await settle();
  for (const [name, sent] of Object.entries(traffic.sent)) {
    const calls = app.calls(name).map(({ text, attempt }) => `${text} #${attempt}`);
    assert.deepEqual(calls.sort(), sent.map((text) => `${text} #1`).sort());
  }
  assert.deepEqual([app.calls("tick").length, await listPaused(app), (await app.json("plan")).changes], [1, [], []]);
}

/** `queues` are by their handlers, each of which has `:retain`. `expired` counts each one's calls that are past it. */
async function replayAll(app, queues, expired = {}) {
  for (const [name, queue] of Object.entries(queues)) {
    const handled = app.calls(name);
    const retained = handled.slice(expired[name]);
    assert.equal((await app.json(`replay ${queue} --since 30d --yes`)).replayed, retained.length);
    await eventually(() => app.calls(name).length >= handled.length + retained.length);
    const listSorted = (calls) => calls.map((call) => JSON.stringify(call)).sort();
    assert.deepEqual(listSorted(app.calls(name).slice(handled.length)), listSorted(retained));
  }
}

describe("pause and resume", () => {
  const edn = `:queue {"a" {:handler h/a :queue "orders" :subscription "billing"}
                       "other" {:handler h/other :queue "orders" :subscription "mail"}}
               :timer {"tick" {:handler h/tick :cron "0 3 * * *"}} :api {"hello" {:handler h/hello}}`;

  it("stops one subscription of a running worker, which --until-empty does not wait for, and says who did", async () => {
    const app = createApp("local", edn);
    const worker = app.start("worker");
    await worker.printed(/is ready/);
    const { paused } = await app.json("pause a");
    await app.ok("pause tick");
    await worker.printed(/paused: a/);
    await app.ok("send orders one");
    await eventually(() => app.calls("other").length === 1);
    await app.ok("worker --until-empty");

    assert.deepEqual((await app.json("pause a")).paused, paused);
    assert.ok(Date.now() - Date.parse(paused.at) < DAY && paused.by.includes("@"));
    assert.match((await app.ok("status")).stdout, /billing +a +1 +0 +0 +0 +paused by .+ at 2.*\ntick .* paused by /s);
    assert.deepEqual([app.calls("a"), await listPaused(app)], [[], ["a", "tick"]]);

    await app.ok("resume a");
    await eventually(() => app.calls("a").length > 0);
    assert.deepEqual([app.calls("a"), await listPaused(app)], [[{ by: "a", text: "one", attempt: 1 }], ["tick"]]);
    assert.equal((await worker.stop()).status, 0);
  });

  it("refuses an endpoint and an unknown name", async () => {
    const app = createApp("local", edn);
    for (const [words, message] of [
      ["pause hello", /answers requests/],
      ["resume othr", /did you mean.*other/],
    ]) {
      const { status, stderr } = await app.hedge(words);
      assert.equal(status, 2);
      assert.match(stderr, message);
    }
  });
});

(FULL ? describe : describe.skip)("a pause on AWS [full]", () => {
  const sqs = ":aws {:service :sqs}";
  const handlers = (more = {}) => `
    :queue {"a" {:handler h/a :queue "orders" :subscription "billing" :filter {"type" ["wanted"]} :retain "7d"}
            "b" {:handler h/b :queue "jobs" ${sqs} ${more.b ?? ""}}
            "c" {:handler h/c :queue "line" ${sqs} :ordered true :retain "7d"}
            "d" {:handler h/d :queue "tasks" ${sqs} ${more.d ?? ":run :worker"}}
            "other" {:handler h/other :queue "news"}}
    :timer {"tick" {:handler h/tick :cron "0 ${more.hour ?? 3} * * *"}}`;
  let aws;
  before(async () => {
    aws = await (await import("../targets/aws/support.js")).startCloud({ maxInstances: 1, overtimeMs: 60_000 });
  });
  after(() => aws.stop());

  /** SQS and CloudWatch show each message as older by the days that have passed since it was sent, and 14 end it. */
  function ageQueues() {
    const jumps = [];
    const age = (sentAt) =>
      Date.now() - sentAt + jumps.filter(({ at }) => at > sentAt).reduce((sum, { ms }) => sum + ms, 0);
    const renewedAt = new Map();
    const startedAt = Date.now();
    aws.faults.intercept(async ({ action, input, caller }, proceed) => {
      if (action === "SendMessageBatch" && caller.includes("renewal"))
        renewedAt.set(input.QueueUrl.split("/").at(-1), Date.now());
      if (action === "GetMetricData" && caller.includes("renewal")) {
        const queue = input.MetricDataQueries[0].MetricStat.Metric.Dimensions[0].Value;
        const Values = [age(renewedAt.get(queue) ?? startedAt) / 1000];
        const MetricDataResults = [{ Id: "age", Values, Timestamps: [Date.now() / 1000] }];
        return { ...(await proceed()), body: JSON.stringify({ MetricDataResults }) };
      }
      if (action !== "ReceiveMessage") return undefined;
      const reply = await proceed();
      const { Messages = [] } = JSON.parse(reply.body);
      for (const { Attributes } of Messages) {
        assert.ok(age(Number(Attributes.SentTimestamp)) < 14 * DAY, `a message of ${input.QueueUrl} has expired`);
        Attributes.SentTimestamp = String(Date.now() - age(Number(Attributes.SentTimestamp)));
      }
      return { ...reply, body: JSON.stringify({ Messages }) };
    });
    return { jump: (ms) => jumps.push({ at: Date.now(), ms }), renewedAt };
  }

  it("outlasts a deploy, a rollback and 20 days, under steady traffic", async () => {
    const app = createApp("aws", handlers(), aws.env);
    await app.ok("deploy --yes");
    const worker = app.start("worker d");
    const { jump, renewedAt } = ageQueues();
    const send = (queue, MessageBody, more) =>
      aws.sqs.sendMessage({ QueueUrl: aws.queueUrl(queue), MessageBody, ...more });
    let isRenewing = false;
    const traffic = startTraffic({
      async a(text, number) {
        // Only the gate can apply a filter on a type.
        if (number % 5 === 0) await aws.publish("orders", "unwanted", { Subject: "other" });
        await aws.publish("orders", text, { Subject: "wanted" });
      },
      b: (text) => send("jobs", text),
      // What is sent to a group while it is renewed may get ahead.
      c: (text, number) =>
        !isRenewing &&
        send("line.fifo", text, {
          MessageGroupId: number % 4 ? "long" : "short",
          MessageDeduplicationId: String(number),
        }),
      d: (text) => send("tasks", text),
      other: (text) => aws.publish("news", text),
    });
    try {
      await sitOutAnOutage(app, {
        edn: handlers(),
        changed: handlers({ b: ":batch 5", d: "", hour: 4 }),
        traffic,
        paused: ["a", "b", "c", "d", "tick"],
        settle: () => worker.printed(/paused: d/).then(aws.idle),
        fireTimers: () => aws.fireSchedules({ only: ({ Name }) => Name.startsWith("tick") }),
        async pass20Days() {
          isRenewing = true;
          await sleep(100);
          for (let day = 0; day < 20; day += 4) {
            jump(4 * DAY);
            await aws.fireSchedules();
          }
          isRenewing = false;
        },
      });
    } finally {
      await Promise.all([traffic.stop(), worker.stop()]);
      aws.faults.clear();
    }
    const numbers = app.calls("c").map(({ text }) => Number(text.slice(2)));
    for (const group of [numbers.filter((each) => each % 4), numbers.filter((each) => each % 4 === 0)])
      assert.deepEqual(
        group,
        group.toSorted((one, other) => one - other),
      );
    for (const queue of ["orders_billing__inbox", "jobs", "line.fifo", "tasks"]) assert.ok(renewedAt.has(queue), queue);
    await replayAll(app, { a: "orders", c: "line" });
    await aws.fireSchedules();
    assert.deepEqual(
      [aws.denied, aws.dropped, aws.invocations.filter((each) => each.error && !each.isRefused)],
      [[], [], []],
    );
  });

  it("shows a consumer that was stopped by hand, asks before a deploy starts it, and resumes it", async () => {
    const app = createApp("aws", handlers(), aws.env);
    await app.ok("deploy --yes");
    const { Scheduler } = await import("@aws-sdk/client-scheduler");
    const scheduler = new Scheduler(aws.adminConfig);
    const [{ UUID }] = (await aws.lambda.listEventSourceMappings({ FunctionName: "shop_jobs" })).EventSourceMappings;
    await aws.lambda.updateEventSourceMapping({ UUID, Enabled: false });
    await aws.lambda.putFunctionConcurrency({ FunctionName: "shop_news", ReservedConcurrentExecutions: 0 });
    await scheduler.updateSchedule({
      ...(await scheduler.getSchedule({ GroupName: "hedge-shop", Name: "tick.1" })),
      State: "DISABLED",
    });

    const { status, stderr } = await app.hedge("status --check");
    assert.deepEqual([status, stderr.match(/\w+(?= is Stopped by hand)/g).sort()], [1, ["b", "other", "tick"]]);
    const refused = await app.hedge("deploy");
    assert.deepEqual([refused.status, refused.stderr.match(/restricted by hand/g).length], [2, 3]);

    for (const name of ["b", "other", "tick"]) await app.ok(`resume ${name}`);
    assert.deepEqual([await listPaused(app), (await app.json("plan")).changes], [[], []]);
  });
});

(FULL ? describe : describe.skip)("a pause on Azure [full]", () => {
  const handlers = (more = {}) => `
    :channels {"new-orders" {:max-size "1MB"} "odd-jobs" {:max-size "1MB"}}
    :queue {"a" {:handler h/a :queue "new-orders" :subscription "billing" :retain "7d"}
            "b" {:handler h/b :queue "odd-jobs" :retain "7d"}
            "c" {:handler h/c :queue "line" :ordered true}
            "d" {:handler h/d :queue "tasks" ${more.d ?? ":run :worker"}}
            "other" {:handler h/other :queue "news"} ${more.order ?? ""}}
    :timer {"tick" {:handler h/tick :cron "0 3 * * *"}}`;
  const clock = createClock();
  let azure;
  let openQueue;
  before(async () => {
    azure = await (await import("../rigs/azure/index.js")).startAzure({ clock });
    const { QueueClient } = await import("@azure/storage-queue");
    openQueue = (name) => new QueueClient(azure.connectionString(), name);
  });
  after(() => azure.stop());

  async function fireTimers() {
    const fired = await azure.fireTimers();
    assert.deepEqual(
      fired.filter(({ error }) => error),
      [],
    );
  }

  /** Whether all that was in the queue at that time has left it, and nothing is leased. */
  async function hasMovedOn(name, time) {
    const { approximateMessagesCount } = await openQueue(name).getProperties();
    const { peekedMessageItems: left } = await openQueue(name).peekMessages({ numberOfMessages: 32 });
    return left.length === approximateMessagesCount && left.every(({ insertedOn }) => insertedOn > time - MINUTE);
  }

  /** The daily timers fire only at the end, which is harder on them than every day. */
  async function skipDays(days) {
    await azure.pause();
    clock.advance(days * DAY);
    azure.resume();
    const now = Date.now();
    await fireTimers();
    // The worker goes by its own timer, and the next jump must not end its leases.
    await eventually(() => hasMovedOn("tasks", now), { everyMs: 500 });
  }

  it("outlasts a deploy, a rollback and 20 days, under steady traffic", async () => {
    const { ServiceBusClient } = await import("@azure/service-bus");
    const app = createApp("azure", handlers(), azure.env);
    await app.ok("deploy --yes");
    const worker = app.start("worker d", { env: { AzureWebJobsStorage: azure.connectionString() } });
    const bus = new ServiceBusClient((await azure.bus()).connectionString);
    const [orders, line] = ["new-orders", "line"].map((name) => bus.createSender(name));
    // Another producer's messages, which live for 7 days.
    const sendTo = (name) => (text) => openQueue(name).sendMessage(text);
    const traffic = startTraffic({
      a: (text) => orders.sendMessages({ body: Buffer.from(text) }),
      b: sendTo("odd-jobs"),
      c: (text) => line.sendMessages({ body: Buffer.from(text), sessionId: "one" }),
      d: sendTo("tasks"),
      other: sendTo("news"),
    });
    const retaining = { a: "new-orders", b: "odd-jobs" };
    const expired = {};
    try {
      await sitOutAnOutage(app, {
        edn: handlers(),
        changed: handlers({ d: "" }),
        traffic,
        paused: ["a", "b", "c", "d", "tick"],
        settle: () =>
          worker
            .printed(/paused: d/)
            .then(azure.pause)
            .then(azure.resume),
        fireTimers,
        async pass20Days() {
          const large = "large ".padEnd(300_000, "x");
          for (const [name, queue] of Object.entries(retaining)) {
            await app.ok(`send ${queue}`, { input: large });
            traffic.sent[name].push(large);
            expired[name] = app.calls(name).length;
          }
          await openQueue("unread").create();
          await sendTo("unread")("nothing keeps this one from expiring");
          // It takes two sweeps after the 16th day to remove a body.
          for (const days of [5, 5, 5, 3, 2]) await skipDays(days);
          assert.deepEqual((await openQueue("unread").peekMessages()).peekedMessageItems, []);
        },
      });
    } finally {
      await Promise.all([traffic.stop().then(() => bus.close()), worker.stop()]);
    }

    assert.deepEqual(
      app.calls("c").map(({ text }) => text),
      traffic.sent.c,
    );
    await replayAll(app, retaining, expired);
    await fireTimers();
    assert.deepEqual([azure.denied, azure.escapes], [[], []]);
  });

  it("shows a function that was stopped by hand, which a deploy leaves stopped, and resumes it", async () => {
    const app = createApp("azure", handlers(), azure.env);
    await app.ok("deploy --yes");
    azure.app().settings["AzureWebJobs.news.Disabled"] = "true";
    const { status, stderr } = await app.hedge("status --check");
    assert.deepEqual([status, stderr.match(/\w+(?= is Stopped by hand)/g)], [1, ["other"]]);

    app.edit(handlers(), 2);
    assert.match((await app.ok("deploy")).stdout, /function of other.*stopped by hand.*hedge resume other/);
    assert.equal(azure.app().settings["AzureWebJobs.news.Disabled"], "true");

    await app.ok("resume other");
    const { changes, kept } = await app.json("plan");
    assert.deepEqual([await listPaused(app), changes, kept], [[], [], []]);
    assert.deepEqual([azure.denied, azure.escapes], [[], []]);
  });

  it("gives a run the event that was sent in time, though another wakes it first, after its timeout", async () => {
    const app = createApp(
      "azure",
      handlers({ order: '"order" {:handler h/order :queue "carts" :durable true :concurrency 1}' }),
      azure.env,
    );
    await app.ok("deploy --yes");
    await app.ok("send carts {} --id cart-1");
    await eventually(async () => (await app.json("runs --state waiting")).length > 0, { everyMs: 500 });
    await app.ok("pause order");
    for (const name of ["viewed", "paid"]) await app.ok(`notify order cart-1 ${name} in-time`);
    await azure.pause();
    clock.advance(2 * DAY);
    await app.ok("resume order");
    azure.resume();
    await eventually(() => app.calls("order").length > 0);
    assert.deepEqual(app.calls("order"), [{ by: "order", text: "in-time" }]);
  });
});
