// An heir is a subscription that takes over a retired queue's messages.
import { sha256 } from "../../common/digest.ts";
import type { App } from "../../config/app.ts";
import { findHandlers } from "../../topology/process.ts";
import type { Channel, Queue, Subscription } from "../../topology/types.ts";
import {
  escapeMark,
  type QueueMarks,
  type RetiredChannel,
  type RetiredQueue,
  type RetiredSubscription,
  readPrivateName,
  subscriptionKey,
} from "./retired-subscriptions.ts";

/** Records that a queue has no heir, so that a subscription added later is not mistaken for one. */
const NO_HEIR = "-";

export interface Inheritance {
  /** The channel whose messages the queue has. */
  channel: RetiredChannel;
  heirs: Subscription[];
  /** What to record on the queue before anything changes, since a later deploy can no longer tell what was renamed. */
  mark: string;
}

/** Two digests: of the handlers' names, and of the functions that they call. Either one identifies them. */
export function markHandlers(app: App, subscription: Subscription): string | undefined {
  const handlers = findHandlers(app, [subscription]);
  if (handlers.length === 0) return undefined;
  // A stored release lacks the file's extension and exact spelling, so both are normalized.
  const functions = handlers.map(({ source: { file, exports } }) =>
    `${file.replace(/\.\w+$/, "")}#${exports[0]}`.replace(/[-_]/g, "").toLowerCase(),
  );
  const names = handlers.map(({ name }) => name);
  return [names, functions].map((each) => sha256(JSON.stringify(each.sort())).slice(0, 10)).join("-");
}

/** What a target records on one of a subscription's queues. A channel's own queue has no such marks. */
export function markQueue(app: App, subscription: Subscription, queue: Queue): QueueMarks {
  const handlers = markHandlers(app, subscription);
  if (!queue.private) return queue.subscription && handlers ? { handlers } : {};
  const { feeds, retry, name } = subscription;
  const { address } = queue;
  const feed = feeds.findLast((each) =>
    [each.queue?.address, each.queue?.platformDeadLetter?.address].includes(address),
  );
  const isWaiting = address === retry?.address || address === feed?.queue?.address;
  return {
    serves: (address === subscription.dead?.address ? subscription : (feed ?? subscription)).channel.address,
    subscription: escapeMark(name),
    role: isWaiting ? "waiting" : "dead",
    ...(handlers && { handlers }),
  };
}

/** A subscription's two keys: the one used in marks, and the one parsed from its queues' names. */
function listKeys({ channel, name, dead }: Subscription): (string | undefined)[] {
  return [subscriptionKey(channel.address, name), dead && readPrivateName(dead)?.key];
}

const currentChannel = (channel: RetiredChannel): Channel => channel.movedTo ?? channel;

/** The subscriptions that could inherit from a retired one of this channel. */
export function successorsOn(retired: RetiredChannel, subscriptions: Subscription[]): Subscription[] {
  const channel = currentChannel(retired);
  return subscriptions.filter(
    ({ run, dead, feeds }) => run !== "none" && dead && feeds.some((feed) => feed.channel === channel),
  );
}

/**
 * Who takes over each retired queue's messages. What a channel kept for want of a handler goes to all of its handlers.
 * A subscription's heir is the one that arrives on its channel with the same handlers, if they pair off one to one. A
 * subscription that was there before inherits nothing, since it got its own copies. `arriving` has the handlers' mark
 * of each subscription that is not deployed yet.
 */
export function findHeirs<Retired extends RetiredQueue>(
  retired: RetiredSubscription<Retired>[],
  subscriptions: Subscription[],
  arriving = new Map<Subscription, string | undefined>(),
): Map<Retired, Inheritance> {
  const markOn = ({ queues }: RetiredSubscription): string | undefined => queues.find(({ heir }) => heir)?.heir;
  const withKey = ({ channel }: RetiredSubscription, key: string | undefined): Subscription | undefined =>
    successorsOn(channel, subscriptions).find((each) => key && listKeys(each).includes(key));
  const isLeaving = (each: RetiredSubscription): boolean =>
    !markOn(each) && !withKey(each, each.key) && each.queues.some(({ keeps }) => !keeps);
  const hasSameHandlers = ({ queues }: RetiredSubscription, next: Subscription): boolean => {
    const digests = arriving.get(next)?.split("-") ?? [];
    return queues.some(({ marks }) => marks?.handlers?.split("-").some((digest, index) => digest === digests[index]));
  };

  const findRenamed = (old: RetiredSubscription): Subscription | undefined => {
    const [next, other] = successorsOn(old.channel, subscriptions).filter((each) => hasSameHandlers(old, each));
    if (!next || other) return undefined;
    const rivals = retired.filter((each) => each !== old && each.channel === old.channel && isLeaving(each));
    return rivals.some((each) => hasSameHandlers(each, next)) ? undefined : next;
  };
  const findHeir = (old: RetiredSubscription, seen = [old]): Subscription | undefined => {
    // The same subscription may still exist, with queues of another kind.
    const named = withKey(old, old.key) ?? withKey(old, markOn(old));
    if (named) return named;
    if (isLeaving(old)) return findRenamed(old);
    // The heir that was chosen may have left in its turn, and may have queues in several systems.
    return retired
      .filter((each) => each.key === markOn(old) && !seen.includes(each))
      .filter(({ channel }) => currentChannel(channel) === currentChannel(old.channel))
      .map((each) => findHeir(each, [...seen, each]))
      .find(Boolean);
  };

  const inheritances = new Map<Retired, Inheritance>();
  for (const old of retired) {
    const heir = findHeir(old);
    const { channel } = old;
    // An heir that has gone, as in a destroy, stays on record, since it may come back.
    const own = { channel, heirs: heir ? [heir] : [], mark: (heir && listKeys(heir)[0]) ?? markOn(old) ?? NO_HEIR };
    // A channel that has moved, and has no handler in this app, goes on keeping its messages in the new place.
    const holding = subscriptions.filter((each) => each.run === "none" && each.channel === channel.movedTo);
    const held = { channel, heirs: [...successorsOn(channel, subscriptions), ...holding], mark: NO_HEIR };
    for (const each of old.queues) inheritances.set(each, each.keeps || (each.channel && channel.movedTo) ? held : own);
  }
  return inheritances;
}
