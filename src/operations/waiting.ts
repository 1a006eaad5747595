// Reading the messages that wait in a channel's queues.

import { MINUTE } from "../common/duration.ts";
import { BATCH_BYTES, type Lease, MissingQueueError } from "../runtime/broker.ts";
import { decodeEnvelope } from "../runtime/message/envelope.ts";
import type { Queue } from "../topology/types.ts";
import { toMessageView, toWaitingView, withBody } from "./message-view.ts";
import type { Session } from "./project.ts";
import type { SourceQueue } from "./queues.ts";
import type { MessageView, WaitingMessage, WaitingState } from "./views.ts";

/** No service can pick messages by their state, so this many of each queue are looked through. */
const MAX_SEARCHED = { local: Infinity, cloud: 10_000 };

/** Up to `limit` messages of each queue, in batches. It consumes none. */
export async function* peekMessages(
  { connection, topology }: Session,
  sources: SourceQueue[],
  limit: number,
  state?: WaitingState,
): AsyncGenerator<WaitingMessage[]> {
  const searched = state ? Math.max(limit, MAX_SEARCHED[topology.target === "local" ? "local" : "cloud"]) : limit;
  const isWanted = (view: WaitingMessage): boolean =>
    !state || state === (view.state === "blocked" ? "ready" : view.state);
  for (const { channel, queue, subscription } of sources) {
    try {
      let room = limit;
      for await (const batch of (await connection.brokers.of(queue)).browse(queue, searched)) {
        const views = batch.map((stored) => toWaitingView(stored, channel, subscription));
        const found = views.filter(isWanted).slice(0, room);
        yield found;
        room -= found.length;
        if (room === 0) break;
      }
    } catch (error) {
      ignoreUncreated(queue, error);
    }
  }
}

/**
 * Shows up to `count` messages to `save`. A batch is deleted only after `save` has resolved for it, and a message whose
 * body cannot be read is kept.
 */
export async function dequeueMessages(
  session: Session,
  sources: SourceQueue[],
  count: number,
  save: (messages: MessageView[]) => Promise<void>,
): Promise<{ shown: number; kept: number }> {
  const options = { maxBytes: BATCH_BYTES, leaseMs: MINUTE, wait: false, signal: new AbortController().signal };
  const kept: Lease[] = [];
  let shown = 0;
  for (const { channel, queue, subscription } of sources) {
    const broker = await session.connection.brokers.of(queue);
    while (shown < count) {
      const leases = await broker
        .receive(queue, { ...options, max: channel.bodies ? 1 : count - shown })
        .catch((error) => ignoreUncreated(queue, error));
      if (!leases?.length) break;
      const reading = leases.map(({ delivery }) =>
        withBody(session, toMessageView(decodeEnvelope(delivery, channel), channel, subscription)),
      );
      const views = await Promise.all(reading);
      await save(views);
      await Promise.all(
        leases.map((lease, index) => (views[index]?.stored?.unreadable ? kept.push(lease) : lease.acknowledge())),
      );
      shown += leases.length;
    }
  }
  await Promise.all(kept.map((lease) => lease.handBack?.() ?? lease.release(0)));
  return { shown, kept: kept.length };
}

/** Ignores a missing private queue, which is created on first use. */
function ignoreUncreated(queue: Queue, error: unknown): undefined {
  if (!(queue.private && error instanceof MissingQueueError)) throw error;
}
