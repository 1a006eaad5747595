// Delivers again what a subscription has retained, as copies in a retry queue.
import { sha256 } from "../common/digest.ts";
import { DURATION_FORMS, parseDuration } from "../common/duration.ts";
import { InputError } from "../common/errors.ts";
import { moveBody } from "../deploy/lifecycle/move-messages.ts";
import { BATCH_BYTES, type Sender } from "../runtime/broker.ts";
import type { Stores } from "../runtime/host.ts";
import { decodeContent } from "../runtime/message/content.ts";
import { type Envelope, encodeCopy } from "../runtime/message/envelope.ts";
import { passesAnyFilter } from "../runtime/message/filter.ts";
import { type MessageCopy, sendCopies } from "../runtime/send/copies.ts";
import * as retained from "../runtime/state/retained.ts";
import { isMissingTable, type SharedState } from "../runtime/state/store.ts";
import { identifyApp } from "../topology/extensions.ts";
import { unknownName } from "../topology/lookup.ts";
import { bodyStoresUsedBy, listFilters } from "../topology/queues.ts";
import { deriveStateStore, longestRetention } from "../topology/shared-state.ts";
import type { Queue, Subscription } from "../topology/types.ts";
import { matching } from "./dead-letter-filter.ts";
import { toMessageView } from "./message-view.ts";
import type { Session } from "./project.ts";
import { selectSubscriptions } from "./queues.ts";
import type { Replayed, ReplayRequest } from "./views.ts";

/** An interrupted replay sends at most this many twice. */
const BATCH_SIZE = 500;
const MAX_NAMED = 10;
const ISO_TIME = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;

type ReplaySession = Pick<Session, "app" | "topology"> & { connection: { brokers: Sender; stores: Stores } };

/** The rows that a replay has yet to send. */
interface Checkpoint {
  from: string;
  before: string;
  writtenAt: number;
}

export interface Replay {
  /** As `channel/subscription`. */
  receiver: string;
  /** The same request was interrupted, and this is the rest of it. */
  isContinued: boolean;
  /** How many messages it would deliver. It reads them all. */
  count(): Promise<number>;
  run(onProgress?: (replayed: number) => void): Promise<Replayed>;
}

/** Fixes the span of time, so that what is counted is what is sent. It changes nothing. */
export async function prepareReplay(session: ReplaySession, request: ReplayRequest, now = Date.now()): Promise<Replay> {
  const { app, topology, connection } = session;
  const since = parseMoment("since", request.since, now);
  const until = request.until === undefined ? now + 1 : parseMoment("until", request.until, now);
  if (since >= until) throw new InputError({ message: "--since has to be earlier than --until, and than now" });

  const state = connection.stores.state?.(deriveStateStore(identifyApp(app))) as SharedState;
  const { source, name, archive, retainMs } = await findArchive(session, state, request);
  const receiver = findReceiver(topology.subscriptions, source, name, request.to);
  const filters = listFilters(receiver);
  // Another subscription has yet to retain them.
  const replayed = (receiver === source && receiver.name === name) || undefined;

  const identity = [archive, receiver.id, request.since, request.until, request.match];
  const key = `${retained.REPLAYS}/${sha256(JSON.stringify(identity)).slice(0, 32)}`;
  const saved: Checkpoint | undefined = JSON.parse((await state.read(key))?.value ?? "null") ?? undefined;
  // What has expired may not have been removed yet.
  const from = retained.timePrefix(Math.max(since, now - retainMs));
  // Hours later, the same words may mean a span that the interrupted one does not reach.
  const isContinued = saved !== undefined && now - saved.writtenAt < retained.REPLAY_MEMORY_MS && from < saved.before;
  const range = isContinued ? saved : { from, before: retained.timePrefix(Math.min(until, now + 1)) };

  async function* select(): AsyncGenerator<{ wanted: Envelope[]; filtered: number; end: string }> {
    for await (const batch of inBatches(retained.readRetained(state, archive, range))) {
      const all = batch.map(({ envelope }) => envelope);
      const found = request.match === undefined ? all : await search(session, source, all, request.match);
      const wanted = found.filter(({ header }) => passesAnyFilter(header, filters));
      yield { wanted, filtered: found.length - wanted.length, end: (batch.at(-1) as retained.RetainedMessage).end };
    }
  }

  const run: Replay["run"] = async (onProgress) => {
    const result: Replayed = { replayed: 0, filtered: 0, tooLarge: { count: 0, ids: [] } };
    const save = (from: string) => state.write(key, JSON.stringify({ ...range, from, writtenAt: now }));
    await save(range.from);
    for await (const { wanted, filtered, end } of select()) {
      const copies: MessageCopy[] = [];
      for (const each of wanted) {
        const { header, body } = await moveBody(connection.stores, each, source.channel, receiver);
        const fresh = Object.assign(header, { redrivenAt: now, replayed });
        const message = encodeCopy({ header: fresh, body }, receiver.retry, now);
        if (message) copies.push({ message, header });
        else if (++result.tooLarge.count <= MAX_NAMED) result.tooLarge.ids.push(header.id);
      }
      const access = { sender: connection.brokers, stores: connection.stores };
      if (copies.length > 0) await sendCopies(access, receiver.retry, copies, bodyStoresUsedBy(receiver).received, now);
      await save(end);
      result.replayed += copies.length;
      result.filtered += filtered;
      onProgress?.(result.replayed);
    }
    await state.remove(key);
    return result;
  };
  const count = async (): Promise<number> => {
    let total = 0;
    for await (const { wanted } of select()) total += wanted.length;
    return total;
  };
  return { receiver: `${receiver.channel.name}/${receiver.name}`, isContinued, count, run };
}

/** So long ago, or a date or time of ISO 8601. */
function parseMoment(flag: string, text: string, now: number): number {
  const ago = parseDuration(text);
  const time = ago === undefined ? (ISO_TIME.test(text) ? Date.parse(text) : Number.NaN) : now - ago;
  if (!Number.isNaN(time)) return time;
  throw new InputError({
    message: `--${flag} "${text}" is neither a duration nor a time`,
    fix: `${DURATION_FORMS}; or a time with its zone, such as 2027-01-31T08:00Z`,
  });
}

/** A subscription that has left hedge.edn is found by its name. `source` is then another one of its channel. */
async function findArchive({ topology }: ReplaySession, state: SharedState, { queue, subscription }: ReplayRequest) {
  const onChannel = selectSubscriptions(topology, { queue });
  const retaining = onChannel.filter((each) => longestRetention(each) > 0);
  if (subscription === undefined && retaining.length > 1) {
    const fix = `choose with --subscription ${retaining.map(({ name }) => name).join(" or ")}`;
    throw new InputError({ message: `several subscriptions of "${queue}" have :retain`, fix });
  }
  const name = subscription ?? (retaining[0] ?? onChannel[0])?.name ?? queue;
  const own = onChannel.find((each) => each.name === name);
  const source = own ?? onChannel[0];
  const archive = retained.archiveName(source?.channel.name ?? queue, name);
  const configured = own && longestRetention(own);
  const row = await state.read(`${retained.ARCHIVES}/${archive}`).catch((error) => {
    if (configured || !isMissingTable(error)) throw error;
  });
  const retainMs = configured || (row && (JSON.parse(row.value) as retained.Archive).retainMs);
  if (source && retainMs) return { source, name, archive, retainMs };
  if (!own)
    throw unknownName(
      "subscription",
      name,
      onChannel.map((each) => each.name),
    );
  throw new InputError({
    message: `"${name}" of "${queue}" has retained nothing`,
    fix: 'give its handler :retain "7d", to keep what it handles from then on',
  });
}

function findReceiver(all: Subscription[], source: Subscription, name: string, to: string | undefined) {
  const receivers = all.filter((each): each is Subscription & { retry: Queue } => each.run !== "none" && !!each.retry);
  const named = receivers.filter((each) =>
    to === undefined
      ? each === source && each.name === name
      : [each.name, each.channel.name, `${each.channel.name}/${each.name}`].includes(to),
  );
  const [receiver, another] = named.length > 1 ? named.filter(({ channel }) => channel === source.channel) : named;
  if (receiver && !another) return receiver;
  if (to === undefined)
    throw new InputError({
      message: `"${name}" no longer has a handler`,
      fix: "choose who gets its messages with --to",
    });
  if (named.length === 0)
    throw unknownName(
      "subscription",
      to,
      receivers.map((each) => each.name),
    );
  throw new InputError({ message: `--to "${to}" fits several subscriptions`, fix: "write --to CHANNEL/SUBSCRIPTION" });
}

async function* inBatches(
  messages: AsyncIterable<retained.RetainedMessage>,
): AsyncGenerator<retained.RetainedMessage[]> {
  let batch: retained.RetainedMessage[] = [];
  let bytes = 0;
  for await (const message of messages) {
    bytes += message.envelope.body.length;
    if (batch.push(message) < BATCH_SIZE && bytes < BATCH_BYTES) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

async function search(session: ReplaySession, { channel, name }: Subscription, all: Envelope[], match: string) {
  const opened = all.map((envelope) => ({
    envelope,
    letter: toMessageView({ ...envelope, content: decodeContent(envelope.body) }, channel, name),
  }));
  return (await matching(opened, match, { bodies: session })).map(({ envelope }) => envelope);
}
