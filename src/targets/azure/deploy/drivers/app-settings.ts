import pLimit from "p-limit";
import type { Operations } from "../../../../deploy/drivers.ts";
import { withFilterChanges } from "../../../../deploy/filter-changes.ts";
import type { Owned } from "../../../../deploy/removal.ts";
import type { Difference, Kept } from "../../../../deploy/resource.ts";
import { differences } from "../../../../deploy/resource.ts";
import { listFunctionUnits, listSpecs } from "../../../../topology/queues.ts";
import { dataPlane } from "../../access.ts";
import { isConsumption, isFlex } from "../../arm/sites.ts";
import { type LiveState, RECORD, recordIn, type SettingsRecord } from "../../live-state.ts";
import { listTriggers } from "../../package/functions.ts";
import { isDisabled, isPauseSetting, readPauseSetting, withPause } from "../../pauses.ts";
import { entityKey } from "../describe/entities.ts";
import type { AppSettings } from "../describe/types.ts";
import type { AzureSearch, LiveCloud } from "./cloud.ts";

type SettingValues = Record<string, string>;

export function appSettingsDriver(cloud: LiveCloud, wanted: AppSettings): Operations {
  const { settings } = cloud.state;
  return {
    read: async () => settings,
    compare: () => settingDifferences(settings, mergeSettings(cloud, settings, wanted), platformSettings(cloud.state)),
    kept: () => listStoppedByHand(cloud.state),
    create: async () => {},
    update: cloud.rollOut,
  };
}

function listStoppedByHand({ azure, settings }: LiveState): Kept[] {
  return listFunctionUnits(azure.topology)
    .filter((unit) => unit.kind !== "api" && isDisabled(settings, unit) && !readPauseSetting(settings, unit))
    .map((unit) => {
      const name = listSpecs(unit)[0]?.name;
      const reason = `it was stopped by hand, and stays stopped until hedge resume ${name}`;
      return { kind: "disabled function", name: `of ${name}`, reason };
    });
}

/** What an app outside Flex Consumption needs to run the package at all. These stay when hedge leaves. */
function platformSettings({ site, settings }: LiveState): SettingValues {
  if (!site || isFlex(site)) return {};
  const nodeVersion = Number(/\d+/.exec(settings.WEBSITE_NODE_DEFAULT_VERSION ?? "")?.[0]);
  return {
    FUNCTIONS_WORKER_RUNTIME: "node",
    ...(!/^~?4/.test(settings.FUNCTIONS_EXTENSION_VERSION ?? "") && { FUNCTIONS_EXTENSION_VERSION: "~4" }),
    ...(!site.reserved && !(nodeVersion >= 20) && { WEBSITE_NODE_DEFAULT_VERSION: "~22" }),
    // On Linux Consumption it is the package's address, which publishing sets.
    ...(!(site.reserved && isConsumption(site)) && { WEBSITE_RUN_FROM_PACKAGE: "1" }),
  };
}

const nameInLabel = (label: string): string => label.replace(/^\w+:/, "");
const belongsTo = (setting: string, label: string): boolean => setting.split("__")[0] === nameInLabel(label);

function withRecord(settings: SettingValues, { plain, hidden, connections }: SettingsRecord): SettingValues {
  const tidy = (names: string[]) => [...new Set(names)].sort();
  return {
    ...settings,
    [RECORD]: JSON.stringify({ plain: tidy(plain), hidden: tidy(hidden), connections: tidy(connections) }),
  };
}

/**
 * What someone else set stays, and what hedge set and no longer wants goes. A connection that has left hedge.edn stays
 * until its queues are gone, since it is the only way to them.
 */
export function mergeSettings({ state, retired }: LiveCloud, live: SettingValues, wanted: AppSettings): SettingValues {
  const record = recordIn(live);
  const earlier = new Set([...record.plain, ...record.hidden]);
  const isRetiredConnectionSetting = (name: string) =>
    retired.some((label) => belongsTo(name, label)) && !(name in wanted.plain || name in wanted.hidden);
  const kept = Object.entries(live).filter(([name]) => !earlier.has(name) || isRetiredConnectionSetting(name));
  // A setting that someone else had already set to this value is not recorded as hedge's.
  const claimed = (values: SettingValues) =>
    Object.keys(values).filter((name) => earlier.has(name) || live[name] !== values[name]);
  return withRecord(
    {
      ...Object.fromEntries(kept),
      ...withFilterChanges(wanted.plain, live),
      ...wanted.hidden,
      ...platformSettings(state),
    },
    {
      plain: [...claimed(wanted.plain), ...record.plain.filter(isRetiredConnectionSetting)],
      hidden: [...claimed(wanted.hidden), ...record.hidden.filter(isRetiredConnectionSetting)],
      connections: [...wanted.connections, ...retired],
    },
  );
}

/**
 * Resolves to a step that extends the pauses in the settings to the triggers that this deploy adds. Their subscription
 * may have been paused or resumed while a worker ran it, so its retry queue's note decides.
 */
export async function readNewPauses({ state, functions, contentsIn }: LiveCloud) {
  const listed = (await functions()) ?? {};
  const changed = listFunctionUnits(state.azure.topology).filter(
    (unit) => unit.kind !== "api" && listTriggers(unit).some(({ name }) => !(name in listed)),
  );
  const notes = await Promise.all(
    changed.map(async (unit) => {
      const retry = unit.kind === "queue" && unit.retry;
      if (!retry) return readPauseSetting(state.settings, unit);
      const contents = await contentsIn(state.connectionFor(dataPlane(retry), retry.connection));
      return contents?.entities.get(entityKey({ kind: "queue", path: retry.address }))?.pauseNote;
    }),
  );
  return (settings: SettingValues): SettingValues =>
    changed.reduce(
      (all, unit, index) =>
        notes[index] || readPauseSetting(state.settings, unit) ? withPause(all, unit, notes[index]) : all,
      settings,
    );
}

/** `stillWanted` are settings that something else in the app needs. */
function withoutConnection(live: SettingValues, label: string, stillWanted: string[]): SettingValues {
  const { plain, hidden, connections } = recordIn(live);
  const others = connections.filter((each) => each !== label);
  const stays = (name: string) =>
    !belongsTo(name, label) ||
    ![...plain, ...hidden].includes(name) ||
    stillWanted.includes(name) ||
    others.some((each) => belongsTo(name, each));
  const settings = Object.fromEntries(Object.entries(live).filter(([name]) => stays(name)));
  return withRecord(settings, { plain: plain.filter(stays), hidden: hidden.filter(stays), connections: others });
}

/** The settings of connections that have left hedge.edn, which are the only way to the queues behind them. */
export async function listConnections({ state, retired }: LiveCloud, { described }: AzureSearch): Promise<Owned[]> {
  const { sites } = state.azure;
  const app = described.get("function app");
  const { plain, hidden } = (app?.type === "function app" && app.properties.settings) || {};
  const inTurn = pLimit(1);
  return retired.map((label) => ({
    kind: "connection",
    name: nameInLabel(label),
    id: `connection ${label}`,
    uses: ["function app"],
    remove: () =>
      inTurn(async () => {
        const live = await sites.settings(state.siteName);
        await sites.putSettings(state.siteName, withoutConnection(live, label, Object.keys({ ...plain, ...hidden })));
      }),
  }));
}

export function withoutHedge(live: SettingValues): SettingValues {
  const { plain, hidden } = recordIn(live);
  const isOwn = (name: string) => [RECORD, ...plain, ...hidden].includes(name) || isPauseSetting(live, name);
  return Object.fromEntries(Object.entries(live).filter(([name]) => !isOwn(name)));
}

/** A value is shown only if hedge knows it to be plain text, before and after. */
function settingDifferences(live: SettingValues, merged: SettingValues, platform: SettingValues): Difference[] {
  const absent = Object.fromEntries(Object.keys(live).map((name) => [name, undefined]));
  const found = differences<Record<string, unknown>>(live, { ...absent, ...merged });
  const plainIn = (settings: SettingValues) =>
    new Set([RECORD, ...recordIn(settings).plain, ...Object.keys(platform).filter((name) => !/PACKAGE/.test(name))]);
  const [before, after] = [plainIn(live), plainIn(merged)];
  return (found.length > 1 ? found.filter(({ field }) => field !== RECORD) : found).map((each) => {
    const isPlain =
      (each.from === undefined || before.has(each.field)) && (each.to === undefined || after.has(each.field));
    return isPlain ? each : { field: each.field, secret: true };
  });
}
