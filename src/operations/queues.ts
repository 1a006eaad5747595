import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../common/duration.ts";
import { InputError } from "../common/errors.ts";
import { isFile } from "../config/files.ts";
import { sumDepth, unlessMissing } from "../runtime/broker.ts";
import { findCloud, targetRules } from "../targets/index.ts";
import { unknownName } from "../topology/lookup.ts";
import { listSources } from "../topology/queues.ts";
import { connectionOn, getRules } from "../topology/rules.ts";
import { getFacts } from "../topology/services.ts";
import type { Channel, Queue, Subscription, TargetName, Topology } from "../topology/types.ts";
import type { Session } from "./project.ts";
import { withStranded } from "./stranded.ts";

export interface QueueSelection extends Selection {
  queue: string;
}

/** One queue that holds a channel's messages. */
export interface SourceQueue {
  channel: Channel;
  queue: Queue;
  subscription?: string;
}

/** A queue that hedge.edn does not name, taken exactly as it is written. */
export function plainQueue(target: TargetName, selection: QueueSelection): SourceQueue {
  const { queue: name, connection } = selection;
  const endpoint = {
    ...(findCloud(target)?.plainQueue(name, { ...selection }) ?? { service: "local", ordered: false }),
    address: name,
    connection: connectionOn(targetRules(target), connection),
    deduplicate: false,
  };
  return {
    channel: {
      ...endpoint,
      name,
      topic: false,
      existing: true,
      listenOnly: false,
      encoding: "base64",
      envelope: "auto",
    },
    queue: { ...endpoint, private: false },
  };
}

async function existingPlainQueue({ topology, connection }: Session, selection: QueueSelection): Promise<SourceQueue> {
  const source = plainQueue(topology.target, selection);
  const names = await (await connection.brokers.of(source.queue)).list();
  if (names.includes(selection.queue)) return source;
  const known = topology.channels.map(({ name }) => name);
  throw unknownName("queue", selection.queue, known.length > 0 ? known : names);
}

export async function findChannel(session: Session, selection: QueueSelection): Promise<Channel> {
  const [channel, another] = channelsNamed(session.topology, selection);
  if (another)
    throw new InputError({
      message: `more than one channel is named "${selection.queue}"`,
      fix: "choose with --connection",
    });
  return channel ?? (await existingPlainQueue(session, selection)).channel;
}

/**
 * Where the messages of a channel wait, retries included. Stranded ones count only where they are asked for by name,
 * and their bodies are found only through the session that this gives.
 */
export async function findSources(
  current: Session,
  selection: QueueSelection,
): Promise<{ session: Session; sources: SourceQueue[] }> {
  const isNamed = selection.subscription !== undefined || channelsNamed(current.topology, selection).length === 0;
  const session = isNamed && isFile(current.app.file) ? await withStranded(current) : current;
  return { session, sources: await selectSources(session, selection) };
}

async function selectSources(session: Session, selection: QueueSelection): Promise<SourceQueue[]> {
  if (channelsNamed(session.topology, selection).length === 0) {
    const source = await existingPlainQueue(session, selection);
    if (selection.subscription === undefined) return [source];
    throw new InputError({
      message: `"${selection.queue}" is not in hedge.edn, so it has no subscriptions`,
      fix: "drop --subscription",
    });
  }
  return selectSubscriptions(session.topology, selection).flatMap((subscription) => {
    const others = subscription.feeds.filter(
      ({ channel }) => channel.name !== selection.queue && channel.address !== selection.queue,
    );
    const isPriorityOnly = others.some(({ channel }) => channel === subscription.channel);
    const queues = isPriorityOnly
      ? listSources(subscription).slice(0, 1)
      : listSources(subscription).slice(others.filter(({ queue }) => queue).length);
    return queues.map((queue) => ({ channel: subscription.channel, queue, subscription: subscription.name }));
  });
}

/** Creates a plain queue. Throws if it is a channel that only a deploy may create. */
export async function createQueue({ topology, connection }: Session, selection: QueueSelection): Promise<Queue> {
  const [channel] = channelsNamed(topology, selection);
  if (channel && !getFacts(channel).needsNoDeploy) {
    throw new InputError({
      message: `"${channel.name}" is in hedge.edn, so a deploy creates it`,
      fix: `run hedge deploy --target ${topology.target}`,
    });
  }
  const { queue } = plainQueue(
    topology.target,
    channel ? { queue: channel.address, connection: channel.connection } : selection,
  );
  const { pattern, allows } = getRules(targetRules(topology.target), queue).names;
  if (!pattern.test(queue.address)) {
    throw new InputError({
      message: `${getFacts(queue).title} does not allow the name "${queue.address}"`,
      fix: `use ${allows}`,
    });
  }
  await (await connection.brokers.of(queue)).create(queue);
  return queue;
}

/** Waits for a time later than every message sent so far, and returns it. Some services record only whole seconds. */
async function cutoffTime({ topology }: Session): Promise<number> {
  const step = topology.target === "local" ? 1 : SECOND;
  const cutoff = (Math.floor(Date.now() / step) + 1) * step;
  while (Date.now() < cutoff) await sleep(cutoff - Date.now());
  return cutoff;
}

interface QueuePurge {
  /** How many messages were waiting. */
  count: number;
  /** Deletes them, and none that was sent after they were counted. Resolves to how many it could reach. */
  run(): Promise<number>;
}

/** Counts a channel's waiting messages, so that the user can be asked before they are deleted. */
export async function prepareQueuePurge(session: Session, selection: QueueSelection): Promise<QueuePurge> {
  const [{ sources }, sentBefore] = await Promise.all([findSources(session, selection), cutoffTime(session)]);
  const counting = sources.map(async ({ queue }) => {
    const broker = await session.connection.brokers.of(queue);
    const depth = await (queue.private ? unlessMissing(broker.depth(queue, true), undefined) : broker.depth(queue));
    return depth ? [{ broker, queue, count: sumDepth(depth) }] : [];
  });
  const counted = (await Promise.all(counting)).flat();
  const sum = (amounts: number[]): number => amounts.reduce((total, amount) => total + amount, 0);
  return {
    count: sum(counted.map(({ count }) => count)),
    run: () => Promise.all(counted.map(({ broker, queue }) => broker.purge(queue, sentBefore))).then(sum),
  };
}

/** Narrows a command to one channel, and to one of its subscriptions. */
export interface Selection {
  queue?: string;
  subscription?: string;
  /** Chooses between channels of one name in different accounts. */
  connection?: string;
}

/** Finds channels by their name in hedge.edn, or else by their name in the service. */
function channelsNamed({ channels }: Topology, { queue, connection }: Selection): Channel[] {
  const placed = channels.filter((channel) => !connection || channel.connection === connection);
  const named = placed.filter(({ name }) => name === queue);
  return named.length > 0 ? named : placed.filter(({ address }) => address === queue);
}

export function selectSubscriptions(topology: Topology, selection: Selection): Subscription[] {
  const { queue, subscription } = selection;
  const channels = queue === undefined ? topology.channels : channelsNamed(topology, selection);
  if (queue !== undefined && channels.length === 0)
    throw unknownName(
      "queue",
      queue,
      topology.channels.map(({ name }) => name),
    );

  const wanted = new Set(channels);
  const all = topology.subscriptions.filter(({ feeds }) => feeds.some(({ channel }) => wanted.has(channel)));
  if (subscription === undefined) return all;
  const named = all.filter(({ name }) => name === subscription);
  if (named.length === 0)
    throw unknownName(
      "subscription",
      subscription,
      all.map(({ name }) => name),
    );
  return named;
}
