import assert from "node:assert/strict";
import { DAY, MINUTE } from "../../../src/common/duration.ts";
import { createClock } from "../../support/clock.js";
import { eventually } from "../../support/project.js";
import { FULL, startCloud } from "./support.js";

const WAITING = `
export function later(message) {
  if (Date.now() < message.enqueuedAt.getTime() + ${6 * DAY}) return message.postpone("7d");
  console.log("saw " + JSON.stringify({ by: "later", text: message.text, attempt: message.attempt }));
}`;
const RATED = '"rated" {:handler h/ok :queue "rated" :aws {:service :sqs} :rate "10/h"}';
const app = (subscription, others = RATED) =>
  `:queue {"later" {:handler w/later :queue "orders" :subscription "${subscription}"} ${others}}`;

(FULL ? describe : describe.skip)("long waits in the table on AWS [full]", () => {
  let [aws, project] = [];
  // Only the functions follow it. The services keep the real time, so a delay on SQS is a real one.
  const clock = createClock();
  before(async () => {
    aws = await startCloud({ functionEnv: clock.env });
    project = aws.project(app("first"), { files: { "src/w.js": WAITING } });
    await project.deploy();
  });
  after(() => aws?.stop());

  const delayed = async () =>
    Object.fromEntries(
      (await project.json("status")).subscriptions.map(({ subscription, delayed }) => [subscription, delayed]),
    );
  const inQueue = async (name) => {
    const request = { QueueUrl: aws.queueUrl(name), AttributeNames: ["ApproximateNumberOfMessagesDelayed"] };
    return Number((await aws.sqs.getQueueAttributes(request)).Attributes.ApproximateNumberOfMessagesDelayed);
  };
  const endWaits = () => aws.fireSchedules({ only: ({ Name }) => Name.includes("long-waits") });

  it("keeps a :rate backlog out of the queue, counts it and purges it", async () => {
    const Entries = Array.from({ length: 10 }, (_, n) => ({ Id: `m${n}`, MessageBody: `m${n}` }));
    await aws.sqs.sendMessageBatch({ QueueUrl: aws.queueUrl("rated"), Entries });
    await aws.idle();
    // One has started, and two are due within the 15 minutes that SQS can delay them.
    assert.deepEqual([await inQueue("rated__retry"), (await delayed())["rated-subscription"]], [2, 9]);
    await project.ok("queue purge rated --yes");
    assert.equal((await delayed())["rated-subscription"], 2);
  });

  it("takes a postponed message along through a rename, and delivers it on time", async () => {
    await aws.publish("orders", "a week");
    await aws.idle();
    await endWaits();
    assert.deepEqual([await inQueue("orders_first__inbox"), (await delayed()).first], [0, 1]);

    await project.deploy(app("second"));
    assert.deepEqual([await inQueue("orders_second__inbox"), (await delayed()).second], [0, 1]);
    clock.setAhead(7 * DAY - 20 * MINUTE);
    await endWaits();
    assert.equal(await inQueue("orders_second__inbox"), 0);
    clock.setAhead(7 * DAY);
    await endWaits();
    await eventually(() => aws.seen("later").length > 0);
    assert.deepEqual(aws.seen("later"), [{ by: "later", text: "a week", attempt: 1 }]);
    assert.deepEqual([(await delayed()).second, aws.denied], [0, []]);
  });

  it("keeps the queue and the table through a destroy, and gives the wait to the queue when the table goes", async () => {
    clock.setAhead(0);
    await aws.publish("orders", "another week");
    await aws.idle();
    const { kept } = await project.json("destroy --yes --delete-data");
    const reasons = Object.fromEntries(
      kept.map(({ name, reason }) => [name.replace(/^hedgeState.*/, "table"), reason]),
    );
    assert.match(reasons.orders_second__inbox, /holds 1 message/);
    assert.match(reasons.table, /waiting messages/);

    await project.deploy(app("second", ""));
    assert.equal(await inQueue("orders_second__inbox"), 1);
  });
});
