// One call of a durable handler: it gives the handler its steps and waits, from the log as far as that goes.
import { AsyncLocalStorage } from "node:async_hooks";
import { sha256 } from "../../common/digest.ts";
import { DAY, DURATION_FORMS, parseDuration } from "../../common/duration.ts";
import { errorText, HedgeError } from "../../common/errors.ts";
import { formatSize } from "../../common/size.ts";
import type { Context, Log, Logger, Message } from "../api.ts";
import type { FailureTracker } from "../call/failure-tracker.ts";
import type { CallResult, Choice } from "../call/types.ts";
import { toJson } from "../message/payload.ts";
import { maskValue } from "./input.ts";
import { checkName, type Entry, MAX_RESULT_BYTES, MAX_RUN_BYTES, MAX_STEPS, OUTSIDE_STEPS, parseValue } from "./log.ts";
import type { RunOwner } from "./owner.ts";

/** Taken now, so that the fake timers of a user's test do not stop a run. */
const { setImmediate, setTimeout, clearTimeout, performance } = globalThis;

const MAX_WAIT_MS = 366 * DAY;
const MAX_LISTED_WAITS = 10;
const ISO_TIME = /^\d{4}-\d\d-\d\dT/;

/** A step or a wait that the handler has asked for, and has not been given. */
interface Request {
  name: string;
  type: "step" | "sleep" | "event";
  resolve(value: unknown): void;
  work?: (step: { key: string }) => unknown;
  until?: number;
}

interface RunningStep {
  flow: Flow;
  request: Request;
  attempt: number;
  /** It began late in a call that had stored a result, so a timeout says nothing about it. */
  isLate: boolean;
  choice?: Choice;
  sends?: FailureTracker;
}

/** Whose code is running: a handler's own, or a step's. */
const scopes = new AsyncLocalStorage<Flow | RunningStep>();

/** What a suspended or stopped handler awaits. It is not shared, so that the handler can be collected. */
const never = <Value>() => new Promise<Value>(() => {});

export class Flow {
  readonly #owner: RunOwner;
  readonly #timeoutMs: number;
  readonly #startedAt = performance.now();
  readonly #names = new Set<string>();
  /** Requests with no result, that are not running. */
  readonly #waiting = new Set<Request>();
  readonly #ready: { order: number; request: Request }[] = [];
  readonly #running = new Set<RunningStep>();
  readonly #writes = new Set<Promise<void>>();
  /** The handler's lines are repeats until it is given the result of this order. -1 for its first lines. */
  readonly #repeatsBefore: number;
  #isRepeating: boolean;
  #context: Context | undefined;
  #end: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isScheduled = false;
  #isClosed = false;
  #hasStored = false;
  /** No wait ends before this time, so that the events in a backlog can arrive. */
  #graceUntil: number | undefined;
  #choice: Choice | undefined;
  /** How the handler itself ended, if it did. */
  #outcome: CallResult | undefined;
  #stepFailure: { thrown: unknown } | undefined;
  /** It stopped only so that the harness can replay it. */
  wantsReplay = false;

  constructor(owner: RunOwner, timeoutMs: number, repeatsBefore: number) {
    this.#owner = owner;
    this.#timeoutMs = timeoutMs;
    this.#repeatsBefore = repeatsBefore;
    this.#isRepeating = repeatsBefore > -1;
  }

  /** What the run has to wait for. Once the handler has returned, that is only the steps that it started. */
  get waiting(): Request[] {
    return [...this.#waiting].filter(({ type }) => type === "step" || !this.#outcome);
  }

  /** What the run waits for, and until when. */
  describePause(at: number): Entry<"park"> {
    const { failures } = this.#owner.log;
    const { waiting } = this;
    const times = waiting.map(({ name, type, until = Infinity }) =>
      type === "step" ? (failures.get(name)?.retryAt ?? at) : Math.max(until, this.#graceUntil ?? until),
    );
    const has = (type: Request["type"]) => waiting.some((request) => request.type === type);
    const dueAt = Math.min(...times);
    return {
      kind: "park",
      at,
      state: has("step") ? "running" : has("event") ? "waiting" : "sleeping",
      dueAt: dueAt === Infinity ? undefined : dueAt,
      waitingFor: waiting.flatMap(({ name }) => name || []).slice(0, MAX_LISTED_WAITS),
    };
  }

  get attempt(): number {
    return this.#currentStep()?.attempt ?? this.#owner.log.nextAttempt();
  }

  /** `retry`, `postpone` and `reject` are about the step that calls them, if one does. */
  choose(choice: Choice): void {
    const step = this.#currentStep();
    if (step) step.choice ??= choice;
    else this.#choice ??= choice;
  }

  /** Settles when the handler has ended or can go no further, so that middleware sees a call that ends. */
  async run(
    handler: (message: Message, context: Context) => unknown,
    message: Message,
    context: Context,
  ): Promise<unknown> {
    const ended = new Promise<void>((resolve) => {
      this.#end = resolve;
    });
    const onEnd = (outcome: CallResult): void => {
      if (this.#isClosed) this.#warnIfSuspended();
      else this.#outcome = outcome;
      this.#schedule();
    };
    this.#context = context;
    scopes
      .run(this, async () => handler(message, this.#extend(context)))
      .then(
        (value) => onEnd(value instanceof Error ? { ok: false, thrown: value } : { ok: true, value }),
        (thrown) => onEnd({ ok: false, thrown }),
      );
    await ended;
    const failure = this.#outcome?.ok === false ? this.#outcome : this.#stepFailure;
    if (failure) throw failure.thrown;
    return this.#outcome?.ok ? this.#outcome.value : undefined;
  }

  /** Records what the end of the call means, for the steps that it cut short and for the handler. */
  async finish(result: CallResult): Promise<void> {
    const isCutShort = !this.#isClosed;
    if (result.ok && !this.#context && !this.#choice && this.#owner.log.hasBegun) {
      const fix = "call next() each time that the run wakes; :durable drops the repeats of an id by itself";
      void this.#refuse("a middleware skipped the handler in the middle of its run", fix);
    }
    this.#close();
    const steps = [...this.#running];
    for (const step of steps) this.#failStep(step, result);
    await Promise.all(this.#writes);
    if (this.#owner.mustStop) return;

    const timedOut = !result.ok && result.timedOut;
    const hasThrown = this.#outcome?.ok === false;
    const isExplained = steps.length > 0 || (timedOut ? !isCutShort && !hasThrown : this.#stepFailure && !hasThrown);
    if (!this.#choice && (result.ok || isExplained)) return;
    // A call that stored a result and then ran out of time has not failed: the run goes on in the next.
    if (this.#choice || !timedOut || hasThrown || !this.#hasStored)
      await this.#owner.fail(OUTSIDE_STEPS, result, this.#choice);
    this.#waiting.clear();
    this.#waiting.add({ name: OUTSIDE_STEPS, type: "step", resolve() {} });
    this.wantsReplay = false;
  }

  #extend(context: Context): Context {
    const inStep =
      <Values extends unknown[], Value>(method: string, act: (...values: Values) => Promise<Value>) =>
      (...values: Values): Promise<Value> => {
        if (scopes.getStore() === this) {
          const fix = `put it in a step, as in context.step("name", () => context.${method}(…))`;
          return this.#refuse(`context.${method} was called outside a step, where every replay would repeat it`, fix);
        }
        const step = this.#currentStep();
        if (!step) return act(...values);
        step.sends ??= this.#owner.options.trackFailures();
        return step.sends.track(act(...values));
      };
    const once =
      (write: Log): Log =>
      (message, fields) =>
        this.#isRepeating && scopes.getStore() === this ? undefined : write(message, fields);
    const { log } = context;
    const levels = { debug: once(log.debug), info: once(log.info), warn: once(log.warn), error: once(log.error) };
    const added: Partial<Context> = {
      step: (name, work) => this.#ask("step", name, work),
      sleep: (name, until) => this.#ask("sleep", name, until),
      waitFor: (name, options) => this.#ask("event", name, options),
      send: inStep("send", context.send),
      sendAll: inStep("sendAll", context.sendAll),
      notify: inStep("notify", context.notify),
      cancel: inStep("cancel", context.cancel),
      log: Object.assign(once(log), levels) as Logger,
    };
    return { ...context, ...added };
  }

  #currentStep(): RunningStep | undefined {
    const scope = scopes.getStore();
    return scope && "flow" in scope && scope.flow === this ? scope : undefined;
  }

  #ask<Value>(type: Request["type"], name: string, argument: unknown): Promise<Value> {
    if (this.#isClosed) {
      if (scopes.getStore() === this) this.#warnIfSuspended();
      return never();
    }
    const { log } = this.#owner;
    const outer = this.#currentStep()?.request.name;
    const problem = checkName(name);
    if (problem) return this.#refuse(problem, "pass it as the first argument");
    if (outer !== undefined)
      return this.#refuse(
        `"${name}" is inside the step "${outer}"`,
        "move it out, since steps and waits cannot be nested",
      );
    if (this.#names.has(name))
      return this.#refuse(
        `the name "${name}" is used twice in this run`,
        "give each its own name; in a loop, add the index",
      );
    if (this.#names.add(name).size > MAX_STEPS)
      return this.#refuse(
        `"${name}" is past the limit of 1,000 steps in a run`,
        "do more in each step, or send a message that starts another run",
      );

    return new Promise((resolve) => {
      const request: Request = { name, type, resolve: resolve as Request["resolve"] };
      const result = log.results.get(name);
      if (result) this.#ready.push({ order: result.order, request });
      else if (this.#readArgument(request, argument)) {
        this.#waiting.add(request);
        if (type === "step") this.#startIfDue(request);
      }
      this.#schedule();
    });
  }

  /** Gives the request its work or its deadline. Returns false if the run has been refused for it. */
  #readArgument(request: Request, argument: unknown): boolean {
    const { name, type } = request;
    const refuse = (message: string, fix: string) => !this.#refuse(message, fix);
    if (type === "step") {
      request.work = argument as Request["work"];
      return (
        typeof argument === "function" || refuse(`the step "${name}" has no function`, "pass one, as in () => work()")
      );
    }
    const stored = this.#owner.log.waits.get(name);
    request.until = stored?.until;
    if (stored) return true;

    const options = (argument ?? {}) as { timeout?: unknown };
    if (type === "event" && (typeof options !== "object" || Object.keys(options).some((key) => key !== "timeout")))
      return refuse(`waitFor "${name}" has other options than timeout`, 'write { timeout: "3d" }');
    const given = type === "event" ? options.timeout : argument;
    const at = this.#owner.now();
    if (type === "sleep" || given !== undefined) {
      const isTime = typeof given === "object" || (typeof given === "string" && ISO_TIME.test(given));
      const waitMs = isTime
        ? new Date((given ?? Number.NaN) as Date).getTime() - at
        : (parseDuration(given) ?? Number.NaN);
      if (Number.isNaN(waitMs))
        return refuse(`"${name}" cannot wait for "${String(given)}"`, `pass a Date, or ${DURATION_FORMS}`);
      if (waitMs > MAX_WAIT_MS)
        return refuse(`"${name}" would wait for more than the limit of a year`, "wait in several parts");
      request.until = at + waitMs;
    }
    this.#owner.recordLater({ kind: "wait", at, name, type, until: request.until });
    return true;
  }

  /** Another attempt would make the same mistake, so the run dies at once. The caller is left waiting, and cannot catch it. */
  #refuse<Value>(message: string, fix: string, step = this.#currentStep()): Promise<Value> {
    const reason = new HedgeError(message, fix);
    if (this.#isClosed) return never();
    if (step) this.#running.delete(step);
    this.#stepFailure = { thrown: reason };
    this.#write(
      this.#owner.fail(step?.request.name ?? OUTSIDE_STEPS, { ok: false, thrown: reason }, { kind: "reject", reason }),
    );
    return never();
  }

  #warnIfSuspended(): void {
    if (this.#running.size > 0 || this.wantsReplay || this.#owner.mustStop || this.#context?.signal.aborted) return;
    const fix = "while a wait is open, await nothing but steps and waits";
    this.#context?.log.error(new HedgeError("the handler went on after its run was suspended", fix));
  }

  #startIfDue(request: Request): void {
    const { log, mustStop, isClaimOver } = this.#owner;
    const elapsedMs = performance.now() - this.#startedAt;
    const isDue = (log.failures.get(request.name)?.retryAt ?? 0) <= this.#owner.now();
    // In the second half of a call a step waits for the next one, which gives it the whole timeout.
    if (
      mustStop ||
      isClaimOver ||
      !isDue ||
      this.#outcome?.ok === false ||
      (this.#hasStored && elapsedMs > this.#timeoutMs / 2)
    )
      return;
    const isLate = this.#hasStored && elapsedMs > this.#timeoutMs / 10;
    const step: RunningStep = { flow: this, request, attempt: log.nextAttempt(request.name), isLate };
    this.#waiting.delete(request);
    this.#running.add(step);
    void this.#runStep(step);
  }

  async #runStep(step: RunningStep): Promise<void> {
    const owner = this.#owner;
    const { name, work } = step.request;
    const { partition, createdAt } = owner.log;
    const { app, stage } = this.#context as Context;
    const startedAt = owner.now();
    const argument = {
      get key() {
        return sha256(JSON.stringify([app, stage, partition, createdAt, name])).slice(0, 32);
      },
    };
    const perform = async (): Promise<unknown> => {
      const value = await work?.(argument);
      if (value instanceof Error) throw value;
      // A stored step is never repeated, so its sends have to be over, awaited or not.
      if (step.sends) await step.sends.finish();
      return value;
    };
    let result: CallResult;
    try {
      const { host, input } = owner.options;
      const tracing = host.extensions?.tracing;
      const traced = () => tracing?.step(name, step.attempt, input.header.lastSpan, perform) ?? perform();
      result = { ok: true, value: await scopes.run(step, traced) };
    } catch (thrown) {
      result = { ok: false, thrown, timedOut: this.#context?.signal.aborted };
    }
    step.sends?.end();
    if (!this.#running.has(step)) return;
    if (result.ok && !step.choice) this.#storeResult(step, result.value, startedAt);
    else this.#failStep(step, result);
  }

  #storeResult(step: RunningStep, value: unknown, startedAt: number): void {
    const owner = this.#owner;
    const { request, attempt } = step;
    const { name } = request;
    const { json, problem } = encodeResult(value, owner.bytes);
    if (problem) {
      void this.#refuse(`the result of "${name}" ${problem}`, "return less, such as where the data is stored", step);
      return;
    }
    this.#running.delete(step);
    this.#hasStored = true;
    const masked = maskValue(json, owner.host);
    this.#store([request], [{ kind: "result", at: owner.now(), name, startedAt, attempt, json, masked }]);
  }

  #failStep(step: RunningStep, result: CallResult): void {
    const { request, choice, isLate } = step;
    this.#running.delete(step);
    const isFree = isLate && !choice && !result.ok && result.timedOut;
    if (!result.ok && !isFree) this.#stepFailure = result;
    const recorded = isFree ? Promise.resolve() : this.#owner.fail(request.name, result, choice);
    // Even with no backoff, the next attempt is in a new call.
    request.work = undefined;
    this.#write(recorded.then(() => void this.#waiting.add(request)));
  }

  /** The handler gets a result only once it is in the log. */
  #store(requests: Request[], entries: Entry[]): void {
    const { log, unseen } = this.#owner;
    const onStored = (): void => {
      for (const request of requests) {
        const result = log.results.get(request.name);
        if (result) this.#ready.push({ order: result.order, request });
        unseen.add(request.name);
      }
    };
    this.#write(this.#owner.record(entries).then(onStored));
  }

  #write(writing: Promise<void>): void {
    const write = writing.then(() => {
      this.#writes.delete(write);
      if (!this.#isScheduled) this.#advance();
    });
    this.#writes.add(write);
  }

  /** Lets the handler do all that it can with what it has been given, and then goes on. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#advance();
    });
  }

  #advance(): void {
    if (this.#isClosed) return;
    const isActive = !this.#owner.mustStop && this.#outcome?.ok !== false;
    if (isActive && this.#ready.length > 0) {
      this.#giveNextResult();
      return;
    }
    if (isActive) this.#settleWaiting();
    if (this.#running.size + this.#writes.size > 0) return;
    // With nothing to wait for, the handler is busy with something of its own.
    if (!isActive || this.#outcome || this.#waiting.size > 0) this.#close();
  }

  /** One at a time and in the log's order, so that a race has the same winner in every replay. */
  #giveNextResult(): void {
    const { log, unseen, host } = this.#owner;
    const ready = this.#ready;
    const first = ready.reduce((best, each) => (each.order < best.order ? each : best));
    const { order, request } = first;
    const isLastStep = request.work !== undefined && this.#running.size + this.#writes.size === 0;
    if (host.replaysEveryStep && isLastStep && !this.#stepFailure && !this.#choice) {
      this.wantsReplay = true;
      this.#close();
      return;
    }
    ready.splice(ready.indexOf(first), 1);
    this.#isRepeating = !unseen.delete(request.name) && order < this.#repeatsBefore;
    request.resolve(parseValue(log.findValue(log.results.get(request.name) as Entry<"result">)?.json));
    this.#schedule();
  }

  /** Stores the waits that are over, earliest first, and starts the steps whose backoff is. */
  #settleWaiting(): void {
    const { log, host } = this.#owner;
    const at = this.#owner.now();
    const over: { request: Request; endedAt: number; timedOut?: true }[] = [];
    let nextAt = Infinity;
    for (const request of this.waiting) {
      const { name, type, work, until = Infinity } = request;
      const sentAt = (type === "event" && log.events.get(name)?.sentAt) || Number.NaN;
      if (work) this.#startIfDue(request);
      else if (sentAt <= until) over.push({ request, endedAt: sentAt });
      else if (until <= at) over.push({ request, endedAt: until, timedOut: true });
      else nextAt = Math.min(nextAt, until);
    }
    // A wait can win a race against a step that is still running.
    clearTimeout(this.#timer);
    if (this.#running.size > 0 && nextAt - at < this.#timeoutMs && !host.virtualClock)
      this.#timer = setTimeout(() => this.#schedule(), nextAt - at);

    over.sort((one, other) => one.endedAt - other.endedAt);
    const graces = over.map(({ timedOut, endedAt }) => timedOut && this.#findGrace(endedAt));
    this.#graceUntil = graces.find(Boolean);
    if (this.#graceUntil) over.splice(graces.indexOf(this.#graceUntil));
    if (over.length === 0) return;

    for (const { request } of over) this.#waiting.delete(request);
    this.#store(
      over.map(({ request }) => request),
      over.map(({ request: { name }, timedOut }) => ({ kind: "result", at, name, timedOut })),
    );
  }

  /** When to decide on a wait that ran out at that time, if an earlier event may still be in the queue. */
  #findGrace(endedAt: number): number | undefined {
    const { log, options } = this.#owner;
    if (!options.backlog) return undefined;
    const { after, before, graceMs, lastPark } = options.backlog;
    const lacksEvent = ({ name, type }: Request): boolean => type === "event" && !log.events.has(name);
    if (endedAt <= after || endedAt >= before || !this.waiting.some(lacksEvent)) return undefined;
    // A grace is never extended, or a stream of late messages could put the timeout off for good.
    return lastPark && lastPark.at > endedAt ? lastPark.dueAt : before + graceMs;
  }

  #close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#end?.();
  }
}

function encodeResult(value: unknown, runBytes: number): { json?: string; problem?: string } {
  let json: string | undefined;
  try {
    json = stringify(value);
  } catch (error) {
    return { problem: `cannot be JSON: ${errorText(error).split("\n")[0]}` };
  }
  const bytes = Buffer.byteLength(json ?? "");
  if (bytes > MAX_RESULT_BYTES)
    return { problem: `is ${bytes} bytes, past the limit of ${formatSize(MAX_RESULT_BYTES)}` };
  return runBytes + bytes > MAX_RUN_BYTES
    ? { problem: `takes the run past its limit of ${formatSize(MAX_RUN_BYTES)}` }
    : { json };
}

function stringify(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch (error) {
    if (!/BigInt/.test(errorText(error))) throw error;
    return toJson(value);
  }
}
