import { getMaxDelay } from "../../topology/services.ts";
import type { Queue, Store } from "../../topology/types.ts";
import type { BlobStores } from "../blobs.ts";
import type { Outgoing, Sender } from "../broker.ts";
import type { Notice } from "../durable/notice.entry.ts";
import type { TableAccess } from "../host.ts";
import type { Header } from "../message/header.ts";

export interface MessageCopy {
  message: Outgoing;
  header: Pick<Header, "stored" | "enqueuedAt">;
}

/**
 * Every retry, dead letter, redrive, move and renewal is sent through here. The bodies that the copies have in
 * `bodyStores` are claimed first, so no copy exists whose body a sweep could take. A copy that waits in the app's
 * table instead has no id among those that this resolves to.
 */
export async function sendCopies(
  { sender, stores }: { sender: Sender; stores: BlobStores & TableAccess },
  to: Queue,
  copies: MessageCopy[],
  bodyStores: Store[],
  now = Date.now(),
): Promise<string[]> {
  // The code that writes to a store is only in the packages of channels that have one.
  if (bodyStores.length > 0 && copies.some(({ header }) => header.stored)) {
    const headers = copies.map(({ header }) => header);
    await (await import("../message/stored-bodies.entry.ts")).claimBodies(stores, bodyStores, headers, now);
  }
  if (to.waits && copies.some(({ message }) => message.delayMs === getMaxDelay(to))) {
    copies = await (await import("../state/waits.entry.ts")).storeWaits(stores, to, copies, now);
    if (copies.length === 0) return [];
  }
  // One from an unordered channel has no group, which an ordered queue requires.
  const messages = copies.map(({ message }) =>
    to.ordered && message.group === undefined ? { ...message, group: message.id } : message,
  );
  return sender.send(to, messages);
}

/** Sends a durable run an event or its cancellation, by the retry queue of its subscription. */
export async function sendNotice(
  { sender }: { sender: Sender },
  to: Queue,
  notice: Notice,
  now: number,
): Promise<void> {
  const { encodeNotice } = await import("../durable/notice.entry.ts");
  await sender.send(to, [encodeNotice(notice, to, now)]);
}
