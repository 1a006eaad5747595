import { renameSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { createProject } from "./project.js";
import shiftDate from "./shift-date.cjs";

const PRELOAD = `
const { readFileSync } = require("node:fs");
const shiftDate = require(${JSON.stringify(fileURLToPath(new URL("shift-date.cjs", import.meta.url)))});
shiftDate(() => Number(readFileSync(__dirname + "/ahead", "utf8")));`;

/** A clock that can be put ahead of the real one. Each Node process that starts with `env` follows it. */
export function createClock() {
  const folder = createProject({ "preload.cjs": PRELOAD, ahead: "0" });
  let aheadMs = 0;
  const setAhead = (ms) => {
    aheadMs = ms;
    // A reader must never find the file half written.
    folder.write({ next: String(ms) });
    renameSync(`${folder.dir}/next`, `${folder.dir}/ahead`);
  };
  return {
    env: { NODE_OPTIONS: `--require ${JSON.stringify(`${folder.dir}/preload.cjs`)}` },
    setAhead,
    advance: (ms) => setAhead(aheadMs + ms),
    /** This process follows it too, until the function that it returns is called. */
    followHere: () => shiftDate(() => aheadMs),
  };
}
