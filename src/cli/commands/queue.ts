import type { Argv } from "yargs";
import { InputError } from "../../common/errors.ts";
import { plain } from "../../common/terminal-text.ts";
import { createQueue, findSources, plainQueue, prepareQueuePurge } from "../../operations/queues.ts";
import { createMessagePrinter } from "../messages.ts";
import {
  command,
  commandGroup,
  connectionFlags,
  inSessionAnywhere,
  sessionFlags,
  subscriptionFlag,
  wholeNumber,
  yesFlag,
} from "../options.ts";
import { count, note, print, printJson, saveOutput } from "../output.ts";
import { obtainConsent } from "../prompt.ts";
import { printProblems } from "../report.ts";

const named = (yargs: Argv) =>
  yargs.positional("queue", { type: "string", demandOption: true }).options({ ...connectionFlags, ...sessionFlags });

const create = command({
  usage: "create <queue>",
  describe: "Create a plain queue, unless it exists",
  options: named,
  examples: [["hedge queue create imports --target azure --connection STORAGE", "A Storage Queue in that account"]],
  run: (args) =>
    inSessionAnywhere(args, async (session) => {
      const { address } = await createQueue(session, args);
      if (args.json) printJson({ queue: address });
      else print(plain(`${address} is ready`));
    }),
});

const list = command({
  usage: "list",
  describe: "List the queues, in hedge.edn or not",
  options: (yargs) => yargs.options({ ...connectionFlags, ...sessionFlags }),
  examples: [["hedge queue list --target aws", "Every SQS queue in the region"]],
  run: (args) =>
    inSessionAnywhere(args, async ({ connection }) => {
      const { queue } = plainQueue(args.target, { ...args, queue: "" });
      const names = await (await connection.brokers.of(queue)).list();
      if (args.json) printJson(names);
      else for (const name of names) print(plain(name));
    }),
});

const dequeue = command({
  usage: "dequeue <queue>",
  describe: "Print messages and delete them",
  options: (yargs) =>
    named(yargs).options({
      ...subscriptionFlag,
      count: { ...wholeNumber("count", "The most to take", 1, 1000), default: 1 },
    }),
  examples: [["hedge queue dequeue imports --count 10 --json", "Take up to ten"]],
  run: (args) =>
    inSessionAnywhere(args, async (current) => {
      const { session, sources } = await findSources(current, args);
      if (new Set(sources.map(({ subscription }) => subscription)).size > 1) {
        throw new InputError({
          message: `"${args.queue}" has several subscriptions`,
          fix: "choose one with --subscription",
        });
      }
      const { dequeueMessages } = await import("../../operations/waiting.ts");
      const printer = createMessagePrinter({ json: args.json, maxShown: Infinity });
      const { shown, kept } = await dequeueMessages(session, sources, args.count, async (messages) => {
        await printer.add(messages);
        await saveOutput();
      });
      printer.end();
      if (shown === 0) note(plain(`No message is ready in ${args.queue}`));
      if (kept === 0) return;
      const problem = {
        message: `${count(kept, "message")} stayed in ${args.queue}, since a stored body could not be read`,
        fix: "undo the cause that is shown with it, or delete it with hedge queue purge",
      };
      printProblems([problem]);
      process.exitCode = 1;
    }),
});

const purge = command({
  usage: "purge <queue>",
  describe: "Delete every waiting message",
  options: (yargs) => named(yargs).options({ ...subscriptionFlag, ...yesFlag }),
  examples: [["hedge queue purge orders --yes", "Empty every subscription of orders; dead letters stay"]],
  run: (args) =>
    inSessionAnywhere(args, async (session) => {
      const pending = await prepareQueuePurge(session, args);
      await obtainConsent(`this deletes ${count(pending.count, "message")} from ${args.queue} for good`, args.yes);
      const purged = await pending.run();
      if (purged < pending.count) {
        const missed = count(pending.count - purged, "message");
        note(`${missed} could not be reached: the service hides those that are delayed or being handled`);
      }
      if (args.json) printJson({ purged });
      else print(`${count(purged, "message")} purged`);
    }),
});

export const queue = commandGroup(
  "queue",
  "Create, list, dequeue from or purge any queue",
  [create, list, dequeue, purge],
  "hedge queue list",
);
