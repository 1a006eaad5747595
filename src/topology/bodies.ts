// Where a channel with `:max-size` keeps the bodies that are too large for its service.
import { deriveName } from "./names.ts";
import { bodyStoresUsedBy, listDeadQueues, listSources } from "./queues.ts";
import { getFacts } from "./services.ts";
import { longestRetention } from "./shared-state.ts";
import type { Channel, Queue, Store, Subscription, Topology } from "./types.ts";

/** Leaves room for a suffix that a cloud adds. */
const MAX_STORE_NAME = 50;

export const BODIES = "bodies";
export const CLAIMS = "claims";

export const bodyPath = (id: string): string => `${BODIES}/${id}`;
export const claimPath = (id: string): string => `${CLAIMS}/${id}`;
/** A claim that holds until that time, whenever it was written. */
export const retainedClaimPath = (id: string, until: number): string => `${claimPath(id)}.until-${until}`;

/** `until` is 0 for an ordinary claim. */
export function readRetainedClaim(path: string): { id: string; until: number } {
  const [id = "", until = 0] = path.slice(claimPath("").length).split(".until-");
  return { id, until: Number(until) };
}

/** Its name depends on the channel alone, so that every app and library that uses the channel finds it. */
export function deriveBodyStore(channel: Pick<Channel, "service" | "address">, connection: string | undefined): Store {
  const address = deriveName([channel.address, "bodies", getFacts(channel).family], {
    max: MAX_STORE_NAME,
    strict: true,
  });
  return bodyStoreAt(address, connection);
}

export function bodyStoreAt(address: string, connection: string | undefined): Store {
  return { type: "blob", address, ...(connection && { connection }), existing: false, forBodies: true };
}

/** Whether the store was this channel's on another service, or with another order, before it was destroyed. */
export function isEarlierStore(address: string, { bodies }: Channel): boolean {
  const channelPart = (name: string): string => name.replace(/(-fifo)?-bodies-.*/, "");
  return bodies !== undefined && address !== bodies.address && channelPart(address) === channelPart(bodies.address);
}

export function isBodyId(id: unknown): boolean {
  return typeof id === "string" && /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id);
}

/** Whether `deriveBodyStore` could have given this name, which always ends in a hash. */
export function isBodyStoreName(address: unknown): boolean {
  return typeof address === "string" && address.length <= MAX_STORE_NAME && /^[a-z\d-]+-[\da-f]{8}$/.test(address);
}

/** Names its record in a store of bodies, alike in every consumer. It has no dot, which ends a name there. */
function subscriptionKey({ id, channel, name, feeds, stranded }: Subscription): string {
  return stranded ? id : deriveName([channel.address, feeds.at(-1)?.subscription ?? name], { max: 100 });
}

/** The queues in which one subscription can have a message that refers to a body. */
export interface SweptSubscription {
  key: string;
  channel: Channel;
  waiting: Queue[];
  dead: Queue[];
  retainMs?: number;
}

/** One store, and this app's subscriptions that need it. It ships in packages. */
export interface BodySweep {
  app: string;
  store: Store;
  /** That of the store's channel. */
  connection?: string;
  subscriptions: SweptSubscription[];
  stranded: SweptSubscription[];
}

export function planSweeps(
  app: { name: string },
  { channels, subscriptions }: Pick<Topology, "channels" | "subscriptions">,
): BodySweep[] {
  return channels.flatMap(({ bodies: store, connection }) => {
    if (!store) return [];
    const fed = subscriptions.filter(({ feeds }) =>
      feeds.some(({ channel }) => channel.bodies?.address === store.address),
    );
    const describe = (subscription: Subscription): SweptSubscription => ({
      key: subscriptionKey(subscription),
      channel: subscription.channel,
      waiting: listSources(subscription),
      dead: listDeadQueues(subscription),
      retainMs: longestRetention(subscription) || undefined,
    });
    return {
      app: app.name,
      store,
      connection,
      subscriptions: fed.filter(({ stranded }) => !stranded).map(describe),
      stranded: fed.filter(({ stranded }) => stranded).map(describe),
    };
  });
}

/** For a worker, whose credentials may reach only the stores that its own subscriptions use. */
export function planWorkerSweeps(app: { name: string }, topology: Topology, consumed: Subscription[]): BodySweep[] {
  const used = consumed.flatMap((unit) => Object.values(bodyStoresUsedBy(unit)).flat());
  return planSweeps(app, topology).filter(({ store }) => used.some(({ address }) => address === store.address));
}
