import assert from "node:assert/strict";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { distDir } from "../../src/common/paths.ts";
import { createProject } from "../support/project.js";

const { createTestApp } = await import(pathToFileURL(join(distDir, "testing.js")).href);

const { dir } = createProject({
  "hedge.edn": `{:app "shop" :env {"TOKEN" #env "TOKEN"} :channels {"out" {}}
    :queue {"flow" {:handler h/flow :queue "jobs" :durable true :attempts 3 :backoff "1m" :sends ["out"] :middleware [h/around]}
            "refund" {:handler h/flow :queue "jobs" :durable true :type "refund"}
            "quick" {:handler h/flow :queue "quick" :durable true :attempts 1 :timeout "2s"}
            "plain" {:handler h/flow :queue "plain" :attempts 1 :notifies ["flow"]}}}`,
  "src/h.js": "export const flow = () => {}; export const around = () => {};",
});

const DAY = 86_400_000;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

describe("a durable handler", () => {
  let app;
  /** The handler's code, which a test may change under a run. */
  let flow;
  let calls;
  let skips;
  const module = {
    flow: (message, context) => flow(context, message),
    around: (_, __, next) => (skips() ? next.skip() : next().finally(() => calls.push("end of call"))),
  };
  async function start(code, options) {
    [flow, calls, skips] = [code, [], options?.skips ?? (() => false)];
    app = await createTestApp({
      config: dir,
      env: { TOKEN: "s3cr3t-token" },
      importModule: async () => module,
      ...options,
    });
    await app.send(options?.queue ?? "jobs", { n: 1 }, { id: "r", ...options?.send });
  }
  const run = () => app.runs()[0];
  const note = (name) => () => void calls.push(name);
  const noted = () => calls.filter((name) => name !== "end of call");
  afterEach(() => app.close());

  it("sleeps for a year with two calls, and runs neither catch nor finally meanwhile", async () => {
    await start(async ({ sleep }) => {
      try {
        await sleep("year", "365d");
      } finally {
        calls.push("finally");
      }
    });
    await app.advance("364d");
    assert.deepEqual([run().state, run().dueAt, calls], ["sleeping", "2026-01-01T00:00:00.000Z", ["end of call"]]);
    await app.advance("1d");
    assert.deepEqual([run().state, noted()], ["done", ["finally"]]);
    assert.deepEqual(
      app.calls().map(({ outcome }) => outcome),
      ["suspended", "handled"],
    );
    assert.deepEqual(app.handled("flow")[0].payload, { n: 1 });
  });

  const deadlines = {
    timeout: async ({ waitFor }) => calls.push(await waitFor("paid", { timeout: "1d" })),
    sleep: async ({ waitFor, sleep }) => calls.push(await Promise.race([waitFor("paid"), sleep("day", "1d")])),
  };
  for (const [deadline, code] of Object.entries(deadlines))
    for (const [when, after, expected] of [
      ["is sent in time", "23h", "yes"],
      ["is sent too late", "25h", undefined],
      ["is never sent", undefined, undefined],
    ])
      it(`decides between a ${deadline} and an event that ${when} under a pause, in any order`, async () => {
        for (const interleave of [undefined, 1, 2, 3, 4, 5]) {
          await app?.close();
          await start(code, { interleave });
          await app.pause("flow");
          await app.notify("flow", "r", "unrelated");
          await app.advance(after ?? "0s");
          if (after) await app.notify("flow", "r", "paid", "yes");
          await app.advance("20d");
          await app.resume("flow");
          await app.advance("2s");
          assert.deepEqual([run().state, noted()], ["done", [expected]], `seed ${interleave}`);
        }
      });

  it("puts a timeout off only once, however many messages come late", async () => {
    await start(deadlines.timeout);
    const states = [];
    for (const name of ["first", "second"]) {
      await app.pause("flow");
      await app.notify("flow", "r", name);
      await app.advance("2d");
      await app.resume("flow");
      states.push(run().state);
    }
    assert.deepEqual(states, ["waiting", "done"]);
  });

  it("ends a sleep at the resume if it waits for no event", async () => {
    await start(({ sleep }) => sleep("day", "1d"));
    await app.pause("flow");
    await app.advance("20d");
    await app.resume("flow");
    assert.equal(run().state, "done");
  });

  it("is replayed after every step, unless replay is false, and logs each line once", async () => {
    const code = async ({ step, log, sleep }) => {
      let inMemory = "lost";
      log("first");
      await step("set", () => {
        inMemory = "kept";
      });
      log("second");
      await step("use", () => log(inMemory));
      await sleep("nap", new Date("2025-01-02"));
      log("last");
    };
    for (const [replay, expected] of [
      [undefined, "lost"],
      [false, "kept"],
    ]) {
      await start(code, { replay });
      await app.drain();
      assert.deepEqual(
        app.logs().map(({ message }) => message),
        ["first", "second", expected, "last"],
      );
    }
  });

  it("passes a result through JSON the first time too, and masks what is shown of it", async () => {
    const result = { at: new Date(0), none: undefined, big: 2n ** 70n, token: "s3cr3t-token" };
    await start(async ({ step }) => void calls.push(await step("a", () => result), await step("b", () => {})), {
      replay: false,
    });
    assert.deepEqual(noted(), [{ at: "1970-01-01T00:00:00.000Z", big: 2n ** 70n, token: "s3cr3t-token" }, undefined]);
    await app.send("jobs", "s3cr3t-token", { id: "other" });
    assert.doesNotMatch(JSON.stringify(app.runs()), /s3cr3t/);
  });

  it("runs once for an id, for 14 days, apart from the other handlers of its subscription", async () => {
    await start(({ handler }) => void calls.push(handler));
    await app.advance("13d");
    await app.send("jobs", {}, { id: "r" });
    await app.send("jobs", {}, { id: "r", type: "refund" });
    assert.deepEqual(noted(), ["flow", "refund"]);
    await app.advance("1d");
    await app.send("jobs", {}, { id: "r" });
    assert.deepEqual(noted(), ["flow", "refund", "flow"]);
  });

  it("backs off a step while the others go on, and an event does not hasten its retry", async () => {
    await start(async ({ step, waitFor }, message) => {
      const failing = step("failing", () => Promise.reject(new Error(`no ${message.attempt} ${message.lastAttempt}`)));
      await Promise.all([failing, waitFor("go").then(() => step("other", note("other")))]).catch(note("caught"));
    });
    await app.notify("flow", "r", "go");
    assert.deepEqual([run().state, run().error, noted()], ["running", "no 1 false", ["other"]]);
    await app.advance("1h");
    assert.deepEqual([run().state, noted(), app.deadLetters()[0].error], ["dead", ["other"], "no 3 true"]);
    assert.deepEqual(app.deadLetters()[0].payload, { n: 1 });
    await app.send("jobs", {}, { id: "r" });
    await app.cancel("flow", "r");
    assert.deepEqual([run().state, app.deadLetters().length], ["cancelled", 1]);
  });

  it("retries its own code, with its lines, and takes postpone inside a step as no attempt", async () => {
    let polls = 0;
    await start(async ({ step, log }, message) => {
      await step("poll", () => (++polls < 6 ? message.postpone("1d") : "ready"));
      log(`attempt ${message.attempt}`);
      if (message.attempt < 3) throw new Error("not yet");
    });
    await app.drain();
    const lines = app.logs().flatMap(({ message }) => (message.startsWith("attempt") ? message : []));
    assert.deepEqual(
      [run().state, run().steps[0].result, lines],
      ["done", "ready", ["attempt 1", "attempt 2", "attempt 3"]],
    );
  });

  it("keeps an event from before its run, counts the first of a name, and ignores ttl once started", async () => {
    await start(async ({ waitFor }) => void calls.push([await waitFor("a"), await waitFor("b", { timeout: "1d" })]), {
      send: { delay: "1h", ttl: "2h" },
    });
    await app.notify("flow", "r", "a", 0);
    await app.notify("flow", "r", "a", 1);
    assert.deepEqual(app.runs(), []);
    await app.drain();
    assert.deepEqual([noted(), run().steps.map(({ state }) => state)], [[[0, undefined]], ["done", "timed-out"]]);
    assert.equal(app.now - new Date("2025-01-01"), DAY + DAY / 24);
  });

  it("gives a race the winner that it first had, once the loser is over too", async () => {
    await start(async ({ waitFor, sleep }) => {
      calls.push(await Promise.race([waitFor("late"), sleep("limit", "1h").then(() => "slept"), waitFor("b")]));
      await sleep("rest", "1d");
    });
    await app.advance("2h");
    await app.notify("flow", "r", "late", "event");
    await app.drain();
    assert.deepEqual([run().state, noted()], ["done", ["slept", "slept", "slept"]]);
  });

  it("takes new code under a run: a new name runs, and a missing one is ignored", async () => {
    await start(async ({ step, waitFor }) => [
      await step("old", note("old")),
      await step("kept", note("kept")),
      await waitFor("go"),
    ]);
    flow = async ({ step, waitFor }) => [
      await step("new", note("new")),
      await step("kept", note("kept")),
      await waitFor("on"),
    ];
    await app.notify("flow", "r", "on");
    assert.deepEqual([run().state, noted()], ["done", ["old", "kept", "new"]]);
  });

  it("does not end before a step or a send that it did not await", async () => {
    await start(({ step, send }, message) => {
      step("send", () => void send(message.attempt === 1 ? "nowhere" : "out", "hello"));
    });
    assert.match(run().error, /may not send to "nowhere"/);
    await app.drain();
    assert.deepEqual([run().state, app.sent("out").length], ["done", 1]);
  });

  it("goes on in a new call near its timeout, with no attempt used", async () => {
    const first = ({ signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve));
    await start(
      async (context) => [
        await context.step("a", () => first(context).then(note("a"))),
        await context.step("b", note("b")),
      ],
      { queue: "quick", replay: false },
    );
    assert.deepEqual(
      [run().state, noted(), app.calls().map(({ outcome }) => outcome)],
      ["done", ["a", "b"], ["suspended", "handled"]],
    );
  });

  it("says so if it awaits something else while a wait is open", async () => {
    await start(async ({ waitFor, step }) => {
      await Promise.race([waitFor("a"), step("b", () => {})]);
      await pause(20);
    });
    while (app.logs().length === 0) await pause(10);
    assert.match(app.logs()[0].message, /went on after its run was suspended .*await nothing but steps/);
  });

  it("may be skipped by a middleware at its start, and is a dead letter if skipped later", async () => {
    await start(({ sleep }) => sleep("nap", "1d").then(note("woke")), { skips: () => calls.length > 0 });
    await app.send("jobs", {}, { id: "other" });
    await app.drain();
    assert.deepEqual([app.runs().map(({ state }) => state), noted()], [["dead", "done"], []]);
    assert.match(run().error, /a middleware skipped the handler in the middle of its run/);
  });

  const MISTAKES = {
    '"a" is used twice.*add the index': ({ step }) => step("a", () => {}).then(() => step("a", () => {})),
    '"b" is inside the step "a"': ({ step, sleep }) => step("a", () => sleep("b", 1)),
    "context.send was called outside a step.*put it in a step": ({ send }) => send("out", "x"),
    "1 to 200 characters": ({ step }) => step(() => {}),
    '"a" has no function': ({ step }) => step("a", Promise.resolve()),
    'cannot wait for "soon"': ({ sleep }) => sleep("a", "soon"),
    "other options than timeout": ({ waitFor }) => waitFor("a", "3d"),
    "limit of a year": ({ sleep }) => sleep("a", "400d"),
    "cannot be JSON": ({ step }) => step("a", () => globalThis),
    "past the limit of 256KB": ({ step }) => step("a", () => "x".repeat(262_143)),
    "past its limit of 4MB": ({ step }) =>
      Promise.all(Array.from({ length: 17 }, (_, n) => step(`${n}`, () => "x".repeat(262_000)))),
    '"1000" is past the limit of 1,000 steps': async ({ step }) => {
      for (let n = 0; ; n++) await step(`${n}`, () => n);
    },
  };
  for (const [pattern, mistake] of Object.entries(MISTAKES)) {
    it(`is a dead letter at once: ${pattern}`, async () => {
      await start((context) => mistake(context).catch(note("caught")), { replay: false });
      assert.match(app.deadLetters("jobs")[0].error, RegExp(pattern));
      assert.deepEqual([run().state, noted(), app.sent()], ["dead", [], []]);
    });
  }

  it("is the only kind with steps, and is notified only by those that list it", async () => {
    await start(({ step }) => step("a", () => {}), { queue: "plain" });
    flow = ({ notify }) => notify("quick", "r", "a");
    await app.send("plain", {});
    flow = ({ notify }) => notify("flow", "r", "a", "x".repeat(300_000));
    await app.send("plain", {});
    const [steps, unlisted, large] = app.deadLetters().map(({ error }) => error);
    assert.match(steps, /only a :durable handler has steps/);
    assert.match(unlisted, /may not notify "quick".*:notifies/);
    assert.match(large, /an event of 300002 bytes is too large/);
    assert.throws(() => app.runs("plain"), /"plain" is not a :durable handler/);
  });
});
