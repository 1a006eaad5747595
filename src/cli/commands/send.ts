import { errorText, type HedgeError, InputError } from "../../common/errors.ts";
import { plain } from "../../common/terminal-text.ts";
import { findChannel } from "../../operations/queues.ts";
import { sendMessages } from "../../operations/send.ts";
import { checkJson } from "../../operations/written-bodies.ts";
import { checkOptions } from "../../runtime/send/options.ts";
import { bodyFlags, JSON_FIX, readLines, readMessageBody } from "../bodies.ts";
import {
  bodyArgument,
  command,
  connectionFlags,
  duration,
  inSessionAnywhere,
  parseAttributes,
  sessionFlags,
  text,
  texts,
} from "../options.ts";
import { count, note, print, printJson, progressLine } from "../output.ts";

export const send = command({
  usage: "send <queue> [body]",
  describe: "Send a message to a queue or topic",
  options: (yargs) =>
    yargs
      .positional("queue", { type: "string", demandOption: true })
      .positional("body", {
        type: "string",
        describe: "Sent exactly as written. Without it, standard input is, less a final line break",
      })
      .options({
        type: text("The message's type"),
        id: text("The message's id"),
        group: text("Its group, on an :ordered channel"),
        delay: duration("delay", "Deliver it after this long"),
        ttl: duration("ttl", "Drop it if it is not handled within this long"),
        attribute: texts("name=value; may be repeated"),
        lines: { type: "boolean", describe: "Send each line of standard input" },
        subscription: text("Send it to this subscription alone"),
        ...bodyFlags,
        ...connectionFlags,
        ...sessionFlags,
      }),
  examples: [
    [`hedge send orders '{"id":1}' --type order.placed`, "One message, locally"],
    ["hedge send orders --lines --target aws < orders.jsonl", "One for each line"],
  ],
  run: (args) =>
    inSessionAnywhere(args, async (session) => {
      const body = bodyArgument(args);
      if (args.lines && (body !== undefined || args.id !== undefined)) {
        throw new InputError({
          message: "--lines takes its messages from standard input, each with its own id",
          fix: "drop the body and --id",
        });
      }
      const channel = await findChannel(session, args);
      const milliseconds = (value: number | undefined): `${number}ms` | undefined =>
        value === undefined ? undefined : `${value}ms`;
      const { type, id, group } = args;
      const options = {
        type,
        id,
        group,
        delay: milliseconds(args.delay),
        ttl: milliseconds(args.ttl),
        attributes: parseAttributes(args.attribute),
      };
      try {
        checkOptions(options, channel);
      } catch (error) {
        throw new InputError({
          message: errorText(error),
          fix: (error as HedgeError).fix ?? "see hedge send --help",
        });
      }

      if (body !== undefined && !args.text) await checkJson(body, "the body", JSON_FIX);
      const bodies = args.lines ? readLines(args) : [body ?? (await readMessageBody("-", channel, args))];
      const { unchecked, subscription } = args;
      const ids: string[] = [];
      let sent = 0;
      const progress = progressLine();
      const { untaken } = await sendMessages(
        session,
        channel,
        bodies,
        { ...options, unchecked, subscription },
        (more, total) => {
          sent += more.length;
          if (args.json || total === 1) ids.push(...more);
          if (sent < total) progress.update(`sent ${sent} of ${total}`);
        },
      )
        .finally(progress.end)
        .catch((error) => {
          if (sent > 0) note(`The first ${count(sent, "message")} were sent; some after them may have been.`);
          throw error;
        });
      if (args.json) return printJson({ queue: channel.name, subscription, sent, ids, untaken: untaken || undefined });
      const to = subscription === undefined ? channel.name : `${channel.name}/${subscription}`;
      const which = sent === 1 ? "it" : `${untaken} of them`;
      const remark = untaken > 0 ? `, but no subscription of this app takes ${which}: check :filter and :type` : "";
      print(plain(`Sent ${sent === 1 ? ids[0] : count(sent, "message")} to ${to}${remark}`));
    }),
});
