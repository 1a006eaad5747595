// Removes the stored bodies that no message refers to any more.
//
// A body was last used when it was written or claimed, and it is claimed whenever its message is copied (`sendCopies`).
// Each subscription has a record in the store, which says that it may need any body that was used since some time.
// That time advances only when its queues are inspected, so a subscription that is never swept keeps its bodies.
import pLimit from "p-limit";
import { DAY, HOUR } from "../common/duration.ts";
import type { BlobStores, ListedBlob } from "../runtime/blobs.ts";
import type { Brokers } from "../runtime/broker.ts";
import { sumDepth, unlessMissing } from "../runtime/broker.ts";
import { decodeEnvelope } from "../runtime/message/envelope.ts";
import { claimBodies } from "../runtime/message/stored-bodies.entry.ts";
import {
  BODIES,
  type BodySweep,
  CLAIMS,
  planSweeps,
  readRetainedClaim,
  type SweptSubscription,
} from "../topology/bodies.ts";
import { endpointKey } from "../topology/queues.ts";
import { getFacts } from "../topology/services.ts";
import type { Queue, Store, Subscription, Topology } from "../topology/types.ts";
import { repeatHourly } from "./hourly.ts";

/** The 14 days that a message can wait unseen, a day in which a new body needs no claim, and a day to spare. */
const KEEP_MS = 16 * DAY;
/** Longer than a day, so that workers leave the sweep to a daily timer where there is one. */
const DUE_AFTER_MS = 36 * HOUR;
/** Two daily sweeps that are further apart have missed one. */
const MISSED_AFTER_MS = 47 * HOUR;
/** A younger record is kept, since its subscription may be in a newer hedge.edn than this process has. */
const STALE_AFTER_MS = 3 * DAY;
const RECORDS = "subscriptions";
const WAITING_READ = 100;
const CALLS_AT_ONCE = 16;

interface SweepAccess {
  brokers: Brokers;
  stores: BlobStores;
}

interface SubscriptionRecord {
  app: string;
  queues: Queue[];
  /** Its messages may refer to any body that was used at this time or later. */
  from: number;
  /** Earlier versions keep only the bodies that were written by this time. */
  until: number;
  /** `from` does not advance before this time. */
  heldUntil?: number;
}

type StoredRecord = SubscriptionRecord & { writtenAt: number };

/** A record's key, or the id of a body or claim. Earlier versions put the claimant after a dot. */
const nameIn = ({ path }: ListedBlob): string => path.split(/[/.]/)[1] as string;

/** Returns how many bodies it removed. One store's failure does not keep the others from being swept. */
export async function sweepBodies(access: SweepAccess, sweeps: BodySweep[], now = Date.now()): Promise<number> {
  // One at a time, since two stores may share a dead-letter queue, and reading one can hide its letters.
  const limit = pLimit(1);
  const counts = sweeps.map((sweep) => limit(sweepStore, access, sweep, now));
  await Promise.allSettled(counts);
  return (await Promise.all(counts)).reduce((sum, count) => sum + count, 0);
}

/**
 * Where messages expire, a sweep does not look at the waiting ones, and counts on their renewal to claim their bodies.
 * So it leaves out a subscription whose queues its timer no longer renews, as after a take-over.
 */
export function limitToRenewed(sweeps: BodySweep[], renewed: { queue: Queue }[]): BodySweep[] {
  const addresses = new Set(renewed.map(({ queue }) => queue.address));
  const isLookedAfter = ({ waiting }: SweptSubscription): boolean =>
    waiting.some((queue) => !getFacts(queue).expires || addresses.has(queue.address));
  return sweeps.map((sweep) => ({ ...sweep, subscriptions: sweep.subscriptions.filter(isLookedAfter) }));
}

/** For a process that polls: sweeps the stores that nothing else does. The function that it returns stops it. */
export function keepSweeping(access: SweepAccess, sweeps: BodySweep[], onError: (error: unknown) => void) {
  const sweepIfDue = async (sweep: BodySweep): Promise<void> => {
    const records = await access.stores.listBlobs(sweep.store, RECORDS);
    const fresh = records.filter(({ writtenAt }) => Date.now() - writtenAt < DUE_AFTER_MS).map(nameIn);
    const isSwept = sweep.subscriptions.length > 0 && sweep.subscriptions.every(({ key }) => fresh.includes(key));
    if (!isSwept) await sweepStore(access, sweep, Date.now());
  };
  return repeatHourly(async () => {
    for (const sweep of sweeps) await sweepIfDue(sweep).catch(onError);
  }, onError);
}

async function sweepStore(access: SweepAccess, sweep: BodySweep, now: number): Promise<number> {
  const { stores } = access;
  const { store } = sweep;
  const records = await updateRecords(access, sweep, now);
  const bodies = (await stores.listBlobs(store, BODIES)).filter(({ writtenAt }) => writtenAt < now - KEEP_MS);
  // The last sweep's times count too, since one look can miss a message that is being handled.
  const times = [now - KEEP_MS, ...[...records.values()].map(({ from }) => from)];
  for (const subscription of sweep.subscriptions) {
    const since = bodies.length > 0 ? await inspectQueues(access, sweep, subscription, now) : now;
    const last = records.get(subscription.key) as StoredRecord;
    const heldUntil = await findHold(access.brokers, subscription, last, now);
    const queuedFrom = since === undefined || heldUntil ? last.from : since - KEEP_MS;
    // A retained body's own claim does not know of a `:retain` that has been made longer since.
    const from = Math.min(queuedFrom, now - (subscription.retainMs ?? 0));
    await writeRecord(stores, sweep, subscription, { from, heldUntil });
    times.push(from);
  }

  // Claims are listed last, so a message that moved between two queues during the look has its claim by now.
  const claims = await stores.listBlobs(store, CLAIMS);
  const horizon = Math.min(...times);
  const isOld = ({ writtenAt, path }: ListedBlob): boolean =>
    writtenAt < horizon && readRetainedClaim(path).until < now;
  const claimed = new Set(claims.filter((claim) => !isOld(claim)).map(nameIn));
  const unused = bodies.filter((body) => isOld(body) && !claimed.has(nameIn(body)));
  await pLimit(CALLS_AT_ONCE).map([...unused, ...claims.filter(isOld)], ({ path }) => stores.deleteBlob(store, path));
  return unused.length;
}

/**
 * Renewals claim no body while its channel, or its `:max-size`, is out of hedge.edn. So after a gap in the sweeps, a
 * backlog keeps every body until each of its messages has been renewed again.
 */
async function findHold(brokers: Brokers, { waiting }: SweptSubscription, last: StoredRecord, now: number) {
  const heldUntil = now - last.writtenAt > MISSED_AFTER_MS ? now + KEEP_MS : (last.heldUntil ?? 0);
  const renewed = heldUntil > now ? waiting.filter((queue) => getFacts(queue).expires) : [];
  const counts = await Promise.all(renewed.map((queue) => countMessages(brokers, queue)));
  return counts.some(Boolean) ? heldUntil : undefined;
}

/**
 * Claims the bodies of its dead letters, and returns when its oldest waiting message was queued. Undefined if a letter
 * could not be read.
 */
async function inspectQueues(
  { brokers, stores }: SweepAccess,
  { store }: BodySweep,
  { channel, waiting, dead }: SweptSubscription,
  now: number,
): Promise<number | undefined> {
  const times = [now];
  const noteWaiting = async (queue: Queue): Promise<void> => {
    for await (const batch of (await brokers.of(queue)).browse(queue, WAITING_READ))
      times.push(...batch.map(({ enqueuedAt }) => enqueuedAt));
  };
  const claimsAll = async (queue: Queue): Promise<boolean> => {
    const broker = await brokers.of(queue);
    let unread = sumDepth(await broker.depth(queue));
    for await (const batch of broker.browse(queue, Infinity)) {
      unread -= batch.length;
      const headers = batch.map((each) => decodeEnvelope(each, channel).header);
      await claimBodies(stores, [store], headers, now);
    }
    return unread <= 0;
  };
  // Waiting messages come first, since the platform may dead-letter one meanwhile, and claims nothing.
  for (const queue of waiting) if (!getFacts(queue).expires) await unlessMissing(noteWaiting(queue), undefined);
  for (const queue of dead) if (!(await unlessMissing(claimsAll(queue), true))) return undefined;
  return Math.min(...times);
}

/** For a deploy: gives every subscription its record, since one may be stranded before any sweep has seen it. */
export async function recordSubscriptions(
  access: SweepAccess & { stranded(): Promise<Subscription[]> },
  app: { name: string },
  { channels, subscriptions }: Topology,
): Promise<void> {
  const all = [...subscriptions, ...(await access.stranded())];
  for (const sweep of planSweeps(app, { channels, subscriptions: all })) await updateRecords(access, sweep, Date.now());
}

/** Writes the records that are missing, and deletes those that no message can need. Returns the store's records. */
async function updateRecords({ brokers, stores }: SweepAccess, sweep: BodySweep, now: number) {
  const covered = sweep.subscriptions.flatMap(({ waiting, dead }) => [...waiting, ...dead]).map(endpointKey);
  /** Another app's queue counts as used even when empty. It is reached through this app's name for the connection. */
  const isUnused = async ({ app, queues }: Pick<SubscriptionRecord, "app" | "queues">): Promise<boolean> => {
    const checks = queues.map(async (recorded) => {
      const queue = app === sweep.app ? recorded : { ...recorded, connection: sweep.connection };
      if (covered.includes(endpointKey(queue))) return true;
      const count = await countMessages(brokers, queue);
      return count === undefined || (app === sweep.app && count === 0);
    });
    return (await Promise.allSettled(checks)).every((each) => each.status === "fulfilled" && each.value);
  };

  const records = new Map<string, StoredRecord>();
  await pLimit(CALLS_AT_ONCE).map(await stores.listBlobs(sweep.store, RECORDS), async (listed) => {
    const record = await readRecord(stores, sweep.store, listed);
    if (!record) return;
    const hasLeft =
      now - listed.writtenAt > STALE_AFTER_MS && !sweep.subscriptions.some(({ key }) => key === nameIn(listed));
    if (hasLeft && (await isUnused(record))) await stores.deleteBlob(sweep.store, listed.path);
    else records.set(nameIn(listed), { ...record, writtenAt: listed.writtenAt });
  });
  for (const each of [...sweep.subscriptions, ...sweep.stranded].filter(({ key }) => !records.has(key))) {
    const queues = [...each.waiting, ...each.dead];
    if (sweep.stranded.includes(each) && (await isUnused({ app: sweep.app, queues }))) continue;
    records.set(each.key, { ...(await writeRecord(stores, sweep, each, { from: 0 })), writtenAt: now });
  }
  return records;
}

/** The queues in the store's records that have a message, or cannot be read. */
export async function listHoldingQueues({ brokers, stores }: SweepAccess, store: Store): Promise<Queue[]> {
  const limit = pLimit(CALLS_AT_ONCE);
  const hasMessages = async (queue: Queue): Promise<boolean> => Boolean(await countMessages(brokers, queue));
  const records = await limit.map(await stores.listBlobs(store, RECORDS), (each) => readRecord(stores, store, each));
  const queues = records.flatMap((record) => record?.queues ?? []);
  const holding = await limit.map(queues, (queue) => hasMessages(queue).catch(() => true));
  return queues.filter((_, index) => holding[index]);
}

/** Undefined if the queue does not exist. */
async function countMessages(brokers: Brokers, queue: Queue): Promise<number | undefined> {
  return unlessMissing((await brokers.of(queue)).depth(queue).then(sumDepth), undefined);
}

async function readRecord(stores: BlobStores, store: Store, { path }: ListedBlob) {
  const blob = await stores.readBlob(store, path);
  return blob && (JSON.parse(Buffer.from(blob.bytes).toString()) as SubscriptionRecord);
}

async function writeRecord(
  stores: BlobStores,
  { app, store }: BodySweep,
  { key, waiting, dead }: SweptSubscription,
  times: Pick<SubscriptionRecord, "from" | "heldUntil">,
): Promise<SubscriptionRecord> {
  const record = { app, queues: [...waiting, ...dead], ...times, until: Number.MAX_SAFE_INTEGER };
  const bytes = Buffer.from(JSON.stringify(record));
  await stores.writeBlob(store, { path: `${RECORDS}/${key}`, bytes, contentType: "application/json" });
  return record;
}
