import { plain } from "../../common/terminal-text.ts";
import { findSources } from "../../operations/queues.ts";
import { WAITING_STATES, type WaitingState } from "../../operations/views.ts";
import { createMessagePrinter } from "../messages.ts";
import {
  command,
  connectionFlags,
  inSessionAnywhere,
  sessionFlags,
  subscriptionFlag,
  text,
  wholeNumber,
} from "../options.ts";
import { note } from "../output.ts";

export const peek = command({
  usage: "peek <queue>",
  describe: "Show waiting messages without consuming them",
  options: (yargs) =>
    yargs.positional("queue", { type: "string", demandOption: true }).options({
      ...subscriptionFlag,
      state: { ...text("Only those in this state"), choices: WAITING_STATES },
      limit: { ...wholeNumber("limit", "The most to show from each queue"), default: 32 },
      ...connectionFlags,
      ...sessionFlags,
    }),
  examples: [["hedge peek orders --subscription billing", "What billing has yet to handle"]],
  run: (args) =>
    inSessionAnywhere(args, async (current) => {
      const { withBodies } = await import("../../operations/message-view.ts");
      const { peekMessages } = await import("../../operations/waiting.ts");
      const { session, sources } = await findSources(current, args);
      const printer = createMessagePrinter({ json: args.json });
      for await (const waiting of peekMessages(session, sources, args.limit, args.state as WaitingState))
        for await (const batch of withBodies(session, waiting)) await printer.add(batch);
      if (printer.end() === 0 && !args.json) note(plain(`No message is waiting in ${args.queue}`));
    }),
});
