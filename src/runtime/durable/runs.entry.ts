// A message only wakes a durable run. Whatever it is (start, event, cancellation, timer or redrive), it reads the log,
// adds what it brings, claims the run, replays the handler, and parks or ends the run before it is acknowledged.
import { sha256 } from "../../common/digest.ts";
import { MINUTE, SECOND } from "../../common/duration.ts";
import { memoize } from "../../common/memoize.ts";
import { formatSize } from "../../common/size.ts";
import { deriveStateStore } from "../../topology/shared-state.ts";
import type { AppIdentity, Subscription } from "../../topology/types.ts";
import type { Context, Message } from "../api.ts";
import type { CallLimits, callHandler } from "../call/call.ts";
import type { FailureTracker } from "../call/failure-tracker.ts";
import type { Choice } from "../call/types.ts";
import type { HandlerFunction, Host } from "../host.ts";
import { createLogger, describeThrown } from "../logging/log.ts";
import type { Content } from "../message/content.ts";
import { type Envelope, readableText } from "../message/envelope.ts";
import { type Admission, CRASHED, type Fate } from "../receive/gate.ts";
import type { copyForRetry, ReceivedDelivery, settle, Verdict } from "../receive/settle.ts";
import { wakeEnvelope } from "../state/runs.ts";
import { type SharedState, wrapState } from "../state/store.ts";
import { withinTime } from "../time-limit.ts";
import { parseTrace } from "../trace.ts";
import { Flow } from "./flow.ts";
import { decodeInput, encodeInput, maskValue } from "./input.ts";
import { type Entry, locateRuns, MAX_RUN_BYTES, OUTSIDE_STEPS, RunLog } from "./log.ts";
import { type Backlog, describeFailure, RunOwner } from "./owner.ts";

const { setTimeout, clearTimeout } = globalThis;

/** A claim outlasts `:timeout` by this, for the writes that end a call. */
const CLAIM_MARGIN_MS = 5 * SECOND;
/** The SDKs would wait for longer than a function runs. */
const TABLE_TIMEOUT_MS = 10 * SECOND;
const OUTAGE_WAIT_MS = 10 * SECOND;
/** Most calls are over sooner, and save the write that lists their run as running. */
const LISTED_AFTER_MS = 250;
/** A message that is later than this has waited out a pause or a backlog. */
const LATE_MS = 2 * SECOND;
/** A local queue keeps its order, and `--until-empty` waits for no longer. */
const MAX_GRACE_MS = { local: SECOND, cloud: MINUTE };
const TRUNCATED_LENGTH = 2000;
const ERROR_ROOM = " ".repeat(2048);
const TOO_LARGE = `the limit of ${formatSize(MAX_RUN_BYTES)} for a run`;

/** The runtime's own steps. They are passed in, because a copy in this bundle would have its own state. */
export interface RuntimeSteps {
  callHandler: typeof callHandler;
  settle: typeof settle;
  copyForRetry: typeof copyForRetry;
  FailureTracker: typeof FailureTracker;
  readContent(
    subscription: Subscription,
    host: Host,
    admitted: Pick<Admitted, "envelope" | "admission">,
  ): Promise<Content | Fate>;
  buildMessage(envelope: Envelope, content: Content, admission: Admission, choose: (choice: Choice) => void): Message;
}

type Admitted = ReceivedDelivery & { admission: Admission };

/** `takeTurn` resolves when a call may start under `:rate`, or else to the delay. It never rejects. */
export type WakeRun = (
  admitted: Admitted,
  limits: CallLimits | undefined,
  takeTurn: () => Promise<number | undefined>,
) => Promise<Verdict>;

interface Wake extends Admitted {
  subscription: Subscription;
  host: Host;
  runtime: RuntimeSteps;
  table: SharedState;
  log: RunLog;
  limits: CallLimits | undefined;
  /** The message's own, if it has just started the run. */
  content?: Content;
}

const flows = new WeakMap<object, Flow>();

/** It goes inside the middleware, which therefore sees a suspended run as a call that has returned. */
export function adaptDurable(handler: HandlerFunction): HandlerFunction {
  return (message: Message, context: Context) => (flows.get(message) as Flow).run(handler as never, message, context);
}

export function createRunWaker(subscription: Subscription, host: Host, runtime: RuntimeSteps): WakeRun {
  const shared = host.stores.state?.(deriveStateStore(host.identity as AppIdentity)) as SharedState;
  const table = wrapState((call) => withinTime(call(shared), TABLE_TIMEOUT_MS, "the app's table did not answer"));
  const locate = memoize(() => locateRuns(table, subscription, true));

  return async (admitted, limits, takeTurn) => {
    const { delivery, envelope, admission } = admitted;
    const { name: handler } = admission.spec;
    const { id } = envelope.header;
    const wake = { delivery, envelope, admission, subscription, host, runtime, table, limits } as Wake;
    const owner = crypto.randomUUID();
    try {
      wake.log = await new RunLog(table, { ...(await locate())(handler), id }).read();
      return await receive(wake, owner, takeTurn);
    } catch (error) {
      createLogger(host, { handler, messageId: id }).warn(`its run waits, because ${describeThrown(error)}`);
      await release(wake, owner).catch(() => {});
      return wait(wake, OUTAGE_WAIT_MS);
    }
  };
}

/** Adds what the message brings to the log, and claims the run if that has anything to do. */
async function receive(wake: Wake, owner: string, takeTurn: () => Promise<number | undefined>): Promise<Verdict> {
  const { host, log, envelope, admission } = wake;
  const { run, redrivenAt } = envelope.header;
  let hasTurn = false;
  for (;;) {
    const { status } = log;
    if (status?.kind === "purge") return wait(wake, OUTAGE_WAIT_MS);
    if (status?.kind === "end" && status.state !== "dead") return skip(wake);

    const isRedrive = run?.letter !== undefined && redrivenAt !== undefined && !log.redrives.has(redrivenAt);
    const news = await listNews(wake, isRedrive);
    if (!Array.isArray(news))
      return wake.runtime.settle(wake.subscription, host, { delivery: wake.delivery, envelope }, news);
    const [first] = news;
    if (first?.kind === "part") {
      for (const part of news) if (part.kind === "part" && !(await log.append([part]))) break;
      continue;
    }

    const now = Math.max(host.now(), log.claimedAt);
    const isCancelling = log.isCancelling || run?.cancel;
    const isIdle = status?.kind === "park" && (status.dueAt ?? Infinity) > now && !log.hasNews && news.length === 0;
    const isStarted = log.start !== undefined || first?.kind === "start";
    const hasWork = isCancelling || (isStarted && (isRedrive || (status?.kind !== "end" && !isIdle)));
    const rival = status?.kind === "claim" && status.until > now ? status : undefined;
    if (!hasWork || rival) {
      if (news.length > 0 && !isRedrive && !(await log.append(news))) continue;
      // The other owner may crash, and then this message is all that is left to wake the run.
      return rival ? wait(wake, Math.min(rival.until - now, Math.max(SECOND, now - rival.at))) : skip(wake);
    }

    if (status?.kind === "claim" && !isRedrive && !isCancelling && needsCrashMark(wake)) return markCrash(wake);
    if (!hasTurn && !isCancelling) {
      // Loading could outlast a claim. The call itself reports a failure to load.
      await host.load(admission.spec.id).catch(() => {});
      const delayMs = await takeTurn();
      if (delayMs !== undefined) return wait(wake, delayMs);
      hasTurn = true;
    }
    const at = Math.max(host.now(), now);
    const claim: Entry<"claim"> = { kind: "claim", at, owner, until: at + admission.spec.timeoutMs + CLAIM_MARGIN_MS };
    const redrive: Entry[] = isRedrive ? [{ kind: "redrive", at, redrivenAt }] : [];
    // Another message with this id may have started the run meanwhile.
    if (first?.kind !== "start") wake.content = undefined;
    if (await log.append([...news, ...redrive, claim])) return advance(wake, claim, status);
  }
}

/** Whether the claim that has run out leaves one attempt, which the message does not show and a copy of it could. */
function needsCrashMark(wake: Wake): boolean {
  const { log, admission, envelope } = wake;
  const isMarked = envelope.header.crashed && admission.lastAttempt;
  return log.nextAttempt() + 1 === admission.spec.attempts && !isMarked && fitsInCopy(wake, envelope);
}

/** A worker runs such a copy alone, so that another message's crash cannot kill the run. */
async function markCrash({ subscription, host, runtime, delivery, envelope, admission }: Wake): Promise<Verdict> {
  const failures = admission.spec.attempts - 1;
  const fate: Fate = { outcome: "waiting", delayMs: 0, failures, cause: CRASHED, crashed: true };
  return runtime.settle(subscription, host, { delivery, envelope }, fate);
}

function fitsInCopy({ subscription, host, runtime }: Wake, { header, body }: Envelope): boolean {
  return (
    runtime.copyForRetry(subscription, { header: { ...header, error: ERROR_ROOM }, body }, host.now()) !== undefined
  );
}

/** The entries that the message brings and the log lacks, or its fate if it may not bring them. */
async function listNews(wake: Wake, isRedrive: boolean): Promise<Entry[] | Fate> {
  const { host, log, envelope, subscription, runtime } = wake;
  const { run, expiresAt = Infinity, enqueuedAt, failures } = envelope.header;
  const at = host.now();
  const refuse = (cause: string): Fate => ({ outcome: "dead", failures, cause, rejected: true });
  if (run?.cancel) return log.isCancelling ? [] : [{ kind: "cancel", at }];
  if (run?.event !== undefined) {
    const json = String(envelope.body);
    if (log.events.has(run.event)) return [];
    if (log.bytes + Buffer.byteLength(json) > MAX_RUN_BYTES)
      return refuse(`the event "${run.event}" is past ${TOO_LARGE}`);
    if (!isJson(json)) return refuse(`the event "${run.event}" is not JSON`);
    // An operator may have edited it, and a row relies on JSON that has no raw tab or line break.
    const compact = json.replace(/[\t\n\r]/g, " ");
    return [
      { kind: "event", at, name: run.event, sentAt: enqueuedAt, json: compact, masked: maskValue(compact, host) },
    ];
  }

  const isEdited = isRedrive && run?.letter !== sha256(envelope.body);
  const startsRun = !log.start && (!run || (run.letter !== undefined && !run.truncated));
  if (!startsRun && !isEdited) return [];
  if (expiresAt <= at) return { outcome: "expired" };
  const content = wake.content ?? (await runtime.readContent(subscription, host, wake));
  if ("outcome" in content) return content;
  if (Buffer.byteLength(content.text) > MAX_RUN_BYTES) return refuse(`its body is past ${TOO_LARGE}`);
  wake.content = content;
  return encodeInput(envelope, content, host, at).filter(
    (entry) => entry.kind === "start" || !log.parts.has(entry.key),
  );
}

function isJson(text: string): boolean {
  try {
    return JSON.parse(text) !== undefined;
  } catch {
    return false;
  }
}

/** Takes the run as far as it goes under this claim. `previous` is its status before. */
async function advance(wake: Wake, claim: Entry<"claim">, previous: RunLog["status"]): Promise<Verdict> {
  const { subscription, host, runtime, log, delivery } = wake;
  const { spec } = wake.admission;
  const input = decodeInput(log) ?? wake.envelope;
  const trackFailures = () => new runtime.FailureTracker(() => {});
  const backlog = findBacklog(wake, claim.at, previous);
  const owner = new RunOwner({ subscription, spec, host, log, input, backlog, trackFailures }, claim);
  const attempt = log.nextAttempt();
  const admission: Admission = { outcome: "admitted", spec, attempt, lastAttempt: attempt >= spec.attempts };

  const lastFailure = [...log.failures.values()].find(({ retryAt }) => retryAt === undefined);
  const cause =
    lastFailure?.error ?? (attempt > spec.attempts ? CRASHED : log.bytes > MAX_RUN_BYTES && `it is past ${TOO_LARGE}`);
  if (cause) owner.setback = { outcome: "dead", failures: attempt - 1, cause };
  const retryAt = log.failures.get(OUTSIDE_STEPS)?.retryAt ?? 0;

  let listing: Promise<unknown> | undefined;
  const timer = setTimeout(() => {
    listing = log.writeIndex(claim, claim).catch(() => {});
  }, LISTED_AFTER_MS);
  const flow = owner.mustStop || retryAt > claim.at ? undefined : await replay(wake, owner, admission, previous);
  clearTimeout(timer);
  await listing;

  const { setback } = owner;
  const at = owner.now();
  const called = flow && admission;
  const verdict: Verdict = { outcome: "suspended", envelope: input, admission: called };
  let status: Entry<"park" | "end">;
  if (owner.interruption) return giveUp(wake, owner);
  if (log.isCancelling) {
    status = { kind: "end", at, state: "cancelled" };
    verdict.outcome = "cancelled";
  } else if (setback?.outcome === "dead") {
    const letter = { delivery, envelope: buildLetter(wake, input), admission: called };
    const settled = await runtime.settle(subscription, host, letter, setback);
    if (settled.holdMs !== undefined) throw new Error("its dead letter could not be stored");
    Object.assign(verdict, settled, { envelope: input });
    status = { kind: "end", at, state: "dead", error: describeFailure(setback.cause, host) };
  } else if (flow?.waiting.length === 0) {
    status = { kind: "end", at, state: "done" };
    verdict.outcome = "handled";
  } else {
    status = flow?.describePause(at) ?? { kind: "park", at, state: "running", dueAt: retryAt, waitingFor: [] };
    await sendTimer(wake, input, status);
    if (setback) verdict.outcome = setback.outcome;
    if (setback?.outcome === "failed")
      Object.assign(verdict, { cause: setback.cause, error: describeFailure(setback.cause, host) });
    if (status.dueAt !== undefined) verdict.dueInMs = Math.max(0, status.dueAt - at);
  }

  // The index goes first, while the claim still keeps other writers out. After a crash, the next owner writes it again.
  await log.writeIndex(status, claim);
  await owner.record([status.kind === "park" ? { ...status, indexVersion: log.indexVersion } : status]);
  return owner.interruption ? giveUp(wake, owner) : verdict;
}

function findBacklog({ subscription, envelope }: Wake, now: number, previous: RunLog["status"]): Backlog | undefined {
  const { run, enqueuedAt } = envelope.header;
  const lateMs = now - (run?.dueAt ?? enqueuedAt);
  if (lateMs <= LATE_MS) return undefined;
  return {
    // A timer comes after the events that were sent before it, so the one that ends a grace decides, however late.
    after: run?.dueAt === undefined ? 0 : enqueuedAt,
    before: now,
    graceMs: Math.min(lateMs, MAX_GRACE_MS[subscription.channel.service === "local" ? "local" : "cloud"]),
    lastPark: previous?.kind === "park" ? previous : undefined,
  };
}

/** Calls the handler. In the harness it does so again after each step. */
async function replay(wake: Wake, owner: RunOwner, admission: Admission, previous: RunLog["status"]): Promise<Flow> {
  const { subscription, host, runtime, log, limits } = wake;
  const { spec } = admission;
  const { input } = owner.options;
  const { id, attributes } = input.header;
  // After a failure or a crash in the handler's own code, what follows its last result is a new attempt.
  const isRetry = previous?.kind === "claim" || previous?.kind === "end" || log.failures.has(OUTSIDE_STEPS);
  let repeatsBefore = previous ? log.results.size - Number(isRetry) : -1;
  let started = wake.content;
  for (;;) {
    const flow = new Flow(owner, Math.min(spec.timeoutMs, (limits?.deadline ?? Infinity) - Date.now()), repeatsBefore);
    const content = started ?? (await runtime.readContent(subscription, host, { envelope: input, admission }));
    if ("outcome" in content) {
      await flow.finish({ ok: false, thrown: "cause" in content && content.cause });
      return flow;
    }
    const message = runtime.buildMessage(input, content, admission, (choice) => flow.choose(choice));
    Object.defineProperties(message, {
      attempt: { get: () => flow.attempt },
      lastAttempt: { get: () => flow.attempt >= spec.attempts },
    });
    flows.set(message, flow);
    const result = await runtime.callHandler(spec, host, {
      trigger: message,
      log: { handler: spec.name, messageId: id, attempt: log.nextAttempt() },
      trace: parseTrace(attributes.traceparent, attributes.tracestate),
      received: { subscription, batch: [{ envelope: input }] },
      deadline: limits?.deadline,
      interrupts: limits?.interrupts,
    });
    await flow.finish(result);
    if (!flow.wantsReplay || owner.mustStop) return flow;
    repeatsBefore = log.results.size;
    started = undefined;
    // The handler may have changed the payload that it was given.
    input.content = decodeInput(log)?.content;
  }
}

/** The timer goes before the park, so a parked run always has one on its way. */
async function sendTimer(wake: Wake, input: Envelope, { dueAt, at }: Entry<"park">): Promise<void> {
  const { subscription, host, runtime, log, delivery } = wake;
  if (dueAt === undefined || (dueAt === log.timerAt && dueAt > at)) return;
  const envelope = wakeEnvelope(log.address, at);
  Object.assign(envelope.header, { type: input.header.type, run: { handler: log.address.handler, dueAt } });
  const fate: Fate = { outcome: "waiting", delayMs: Math.max(0, dueAt - host.now()), failures: 0 };
  const { holdMs } = await runtime.settle(subscription, host, { delivery, envelope }, fate);
  if (holdMs !== undefined) throw new Error("its timer could not be sent");
}

/** The run's first message, or as much of it as a dead letter holds. */
function buildLetter(wake: Wake, input: Envelope): Envelope {
  const { handler } = wake.log.address;
  const withBody = (body: Envelope["body"], truncated?: true): Envelope => ({
    header: { ...input.header, run: { handler, letter: sha256(body), truncated } },
    body,
  });
  const whole = withBody(input.body);
  if (fitsInCopy(wake, whole)) return whole;
  return withBody(Buffer.from(readableText(input).slice(0, TRUNCATED_LENGTH)).toString(), true);
}

/** For a message that has nothing to do. */
async function skip(wake: Wake): Promise<Verdict> {
  await repairIndex(wake);
  return { outcome: wake.envelope.header.run ? "filtered" : "skipped", envelope: wake.envelope };
}

/** A run that has only events has no owner to list it, and an owner may have listed what it then failed to record. */
async function repairIndex({ log, table }: Wake): Promise<void> {
  if (log.createdAt === undefined) return;
  const listed = await table.read(log.indexKey);
  if (listed?.value === JSON.stringify(log.summarize())) return;
  // Read after the row, so that it is at least as new. An owner's row may be ahead of its log.
  await log.read();
  if (log.status?.kind !== "claim") await table.writeIf(log.indexKey, JSON.stringify(log.summarize()), listed?.version);
}

async function giveUp(wake: Wake, { interruption }: RunOwner): Promise<Verdict> {
  if (typeof interruption === "object") throw interruption.error;
  return wait(wake, SECOND);
}

/** Ends the claim, if the log has it, so that the run neither waits for it to run out nor counts a crash. */
async function release({ log, host }: Wake, owner: string): Promise<void> {
  await log?.read();
  while (log?.status?.kind === "claim" && log.status.owner === owner)
    await log.append([{ kind: "release", at: host.now() }]);
}

/** Has the message come again, without using an attempt. */
async function wait({ subscription, host, runtime, delivery, envelope }: Wake, delayMs: number): Promise<Verdict> {
  const fate: Fate = { outcome: "waiting", delayMs, failures: envelope.header.failures };
  return runtime.settle(subscription, host, { delivery, envelope }, fate);
}
