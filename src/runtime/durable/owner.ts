// What a delivery does while it holds a run's claim: it is the only one that may store results, park the run or end it.
import type { QueueHandlerSpec, Subscription } from "../../topology/types.ts";
import type { FailureTracker } from "../call/failure-tracker.ts";
import type { CallResult, Choice } from "../call/types.ts";
import type { Host } from "../host.ts";
import { describeWithCauses, logFailure, logPostponement } from "../logging/log.ts";
import { mask } from "../logging/mask.ts";
import type { Envelope } from "../message/envelope.ts";
import { type Fate, fateAfterCall } from "../receive/gate.ts";
import { type Entry, MAX_RESULT_BYTES, type RunLog } from "./log.ts";

const MAX_ERROR_LENGTH = 1000;
/** An entry's size apart from its value, at most. */
const ENTRY_BYTES = 400;

/** The waking message came late, so events that were sent between these times may still be in the queue. */
export interface Backlog {
  after: number;
  before: number;
  /** How long they get to arrive. */
  graceMs: number;
  lastPark: Entry<"park"> | undefined;
}

export interface OwnerOptions {
  subscription: Subscription;
  spec: QueueHandlerSpec;
  host: Host;
  log: RunLog;
  /** The run's first message. Once the log has one, it is that. */
  input: Envelope;
  backlog: Backlog | undefined;
  trackFailures(): FailureTracker;
}

export class RunOwner {
  readonly options: OwnerOptions;
  readonly host: Host;
  readonly log: RunLog;
  /** Results of this delivery that the handler has not been given. What it logs after one of them is new. */
  readonly unseen = new Set<string>();
  /** The last failure or postponement in this delivery. A death is never replaced. */
  setback: Extract<Fate, { failures: number }> | undefined;
  /** Why the log can no longer be written. */
  interruption: { error: unknown } | "superseded" | undefined;
  readonly #claim: Entry<"claim">;
  readonly #queued: Entry[] = [];
  #queuedBytes = 0;
  #writing: Promise<void> = Promise.resolve();

  constructor(options: OwnerOptions, claim: Entry<"claim">) {
    this.options = options;
    this.host = options.host;
    this.log = options.log;
    this.#claim = claim;
  }

  /** The log's size, with what is yet to be written. */
  get bytes(): number {
    return this.log.bytes + this.#queuedBytes;
  }

  get mustStop(): boolean {
    return this.setback?.outcome === "dead" || this.log.isCancelling || this.interruption !== undefined;
  }

  /** After a stall another delivery may own the run, and have stored the step that this one is about to start. */
  get isClaimOver(): boolean {
    return this.host.now() >= this.#claim.until;
  }

  now(): number {
    return Math.max(this.host.now(), this.#claim.at);
  }

  /** Has it written with the next entries. */
  recordLater(entry: Entry): void {
    this.#queued.push(entry);
    this.#queuedBytes += measure(entry);
  }

  /** Resolves once they are in the log, or `interruption` is set. Entries that come during a write share the next. */
  record(entries: Entry[]): Promise<void> {
    for (const entry of entries) this.recordLater(entry);
    this.#writing = this.#writing.then(() =>
      this.#writeQueued().catch((error) => {
        this.interruption = { error };
      }),
    );
    return this.#writing;
  }

  async #writeQueued(): Promise<void> {
    while (this.#queued.length > 0 && !this.interruption) {
      let bytes = 0;
      const end = this.#queued.findIndex((entry, index) => {
        if (index > 0 && bytes + measure(entry) > MAX_RESULT_BYTES) return true;
        bytes += measure(entry);
        return false;
      });
      const row = this.#queued.splice(0, end < 0 ? Infinity : end);
      // Any later claim is in the way of this write, and so fences this owner out.
      do {
        if (this.log.status !== this.#claim) this.interruption = "superseded";
      } while (!this.interruption && !(await this.log.append(row)));
      this.#queuedBytes -= bytes;
    }
  }

  /** Decides and records what follows from a failed attempt, by the rules of any message. */
  fail(name: string, result: CallResult, choice?: Choice): Promise<void> {
    const { subscription, spec, input, host, log } = this.options;
    const at = this.now();
    const attempt = log.nextAttempt(name);
    const postponedAt = log.failures.get(name)?.postponedAt ?? at;
    const fate = fateAfterCall(
      subscription,
      { ...input, header: { ...input.header, enqueuedAt: postponedAt, redrivenAt: undefined } },
      { outcome: "admitted", spec, attempt, lastAttempt: attempt >= spec.attempts },
      { choice, result, now: at, random: host.random },
    ) as Extract<Fate, { failures: number }>;
    if (this.setback?.outcome !== "dead") this.setback = fate;

    const scope = { handler: spec.name, messageId: input.header.id, attempt };
    const entry: Entry<"failure"> = { kind: "failure", at, name, attempts: fate.failures };
    if (fate.outcome !== "dead") entry.retryAt = at + fate.delayMs;
    if (fate.outcome === "failed") logFailure(host, scope, fate.cause, { outcome: "failed", retryInMs: fate.delayMs });
    if (fate.outcome === "postponed") {
      logPostponement(host, scope, fate.delayMs);
      entry.postponedAt = postponedAt;
    } else entry.error = describeFailure(fate.cause, host);
    return this.record([entry]);
  }
}

function measure(entry: Entry): number {
  const { json = "", masked = "", error = "" } = entry as Record<string, string | undefined>;
  return ENTRY_BYTES + Buffer.byteLength(json) + 6 * (masked.length + error.length);
}

export function describeFailure(cause: unknown, host: Host): string {
  return mask(describeWithCauses(cause), host.secrets()).slice(0, MAX_ERROR_LENGTH);
}
