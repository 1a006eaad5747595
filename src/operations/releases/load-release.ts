import { dirname } from "node:path";
import { HedgeError } from "../../common/errors.ts";
import { groupBy } from "../../common/lists.ts";
import { memoize } from "../../common/memoize.ts";
import type { Env, HandlerConfig } from "../../config/app.ts";
import type { SavedConfig } from "../../config/saved.ts";
import { camelCase } from "../../config/values.ts";
import { getCloud } from "../../targets/index.ts";
import type { ReleaseSupport } from "../../targets/releases.ts";
import type { Artifact, Project } from "../../targets/target.ts";
import { findHandlers, handlerId, mergeSettings } from "../../topology/process.ts";
import { listFunctionUnits } from "../../topology/queues.ts";
import type { Unit } from "../../topology/types.ts";
import { loadProject } from "../project.ts";
import { noReleases, readReleases } from "./app-releases.ts";
import { readConfig, readPackages } from "./files.ts";
import { lastDeployed, type Release } from "./history.ts";

/** A stored release, ready to be deployed again. */
interface LoadedRelease {
  project: Project;
  config: SavedConfig;
  artifacts: Artifact[];
  /** The project of the release that is being replaced. */
  replaced: Project;
}

/**
 * Loads `release` to go in place of `last`, with the `#env` values that are deployed. `here` says where the app is, and
 * its environment has any value that is not deployed. `isResumed` is set if a rollback to it was cut off.
 */
export async function loadRelease(
  here: Project,
  support: ReleaseSupport,
  release: Release,
  last: Release,
  isResumed = false,
): Promise<LoadedRelease> {
  const { store } = support;
  const [config, lastConfig, artifacts] = await Promise.all([
    readConfig(store, release),
    // A damaged current release must not prevent rolling back from it.
    readConfig(store, last).catch(() => undefined),
    readPackages(store, release),
  ]);
  // The package may have been renamed since, and the app is still the same project's.
  const packageName = here.app.packageName ?? (lastConfig ?? config).packageName;
  const project = loadReleaseProject(here, release, { ...config, packageName });
  const replaced = lastConfig ? loadReleaseProject(here, last, lastConfig) : project;

  const [held, needed] = [findVariables(replaced, lastConfig ?? config), findVariables(project, config)];
  const deployed = await readDeployedValues(support, held);
  // The first try may have deleted the function that had a value, which by then it had handed on.
  const gone = new Set(held.flatMap(({ origins }) => origins).filter((origin) => !deployed.has(origin)));
  const handedOn = await readDeployedValues(
    support,
    needed.filter(({ origins }) => isResumed && origins.some((origin) => gone.has(origin))),
  );
  const environment = { ...here.environment };
  const envs = new Map<HandlerConfig, Env>();
  const unset = new Set<string>();
  for (const wanted of needed) {
    const value = chooseValue(wanted, deployed) ?? chooseValue(wanted, handedOn) ?? here.environment[wanted.reads];
    if (value === undefined) unset.add(`#env "${wanted.reads}" is not set`);
    // Two functions may hold different values for one `#env`, so each reads a name of its own.
    const name = `${wanted.unit.id} ${wanted.name}`;
    Object.assign(environment, { [name]: value, [wanted.reads]: value });
    for (const handler of findHandlers(project.app, [wanted.unit]))
      envs.set(handler, { ...(envs.get(handler) ?? handler.env), [wanted.name]: { env: name } });
  }
  if (unset.size > 0) {
    throw new HedgeError(
      `release ${release.id} needs a value that is not deployed: ${[...unset].join("; ")}`,
      "export it, or add it to .env, and roll back again",
    );
  }
  const handlers = project.app.handlers.map((handler) => ({ ...handler, env: envs.get(handler) ?? handler.env }));
  const signIn = here.signIn ?? here.environment;
  return {
    project: { ...project, app: { ...project.app, handlers }, environment, signIn },
    config,
    artifacts,
    replaced,
  };
}

/** The project of the release that was deployed last, without its source. */
export async function deployedProject(here: Project): Promise<Project> {
  const { deployer, history } = await readReleases(here);
  const release = lastDeployed(history);
  if (!release) throw noReleases(here, deployer);
  return loadReleaseProject(here, release, await readConfig(deployer.releases.store, release));
}

export function loadReleaseProject(here: Project, { id, app, stage }: Release, config: SavedConfig): Project {
  const { target } = here.topology;
  const saved = { ...config, shownAs: `the hedge.edn of release ${id}` };
  const project = loadProject({ cwd: dirname(here.app.file), target, saved, app, stage, ask: here.ask });
  // Deploy to the location where the release was found, whatever its own config says.
  const getSettings = (each: Project) => (each.app as unknown as Record<string, Record<string, unknown>>)[target] ?? {};
  for (const setting of Object.keys(getCloud(target).flags).map(camelCase))
    getSettings(project)[setting] = getSettings(here)[setting];
  return { ...project, takeOver: here.takeOver, onWait: here.onWait };
}

/** A function's variable that comes from `#env`. */
interface Variable {
  unit: Unit;
  name: string;
  /** The name that `#env` reads. */
  reads: string;
  /** Variables of two releases stand for the same value if they share one of these. */
  origins: string[];
  value?: string;
}

/**
 * A literal credential has no `#env` name, so its origin is where it is set: the app, or a handler. A renamed handler
 * is known by its function and its code, since an unrelated one may have taken over that function.
 */
function findVariables({ app, topology }: Project, { withheld }: SavedConfig): Variable[] {
  return listFunctionUnits(topology).flatMap((unit) => {
    const { env, handlers } = mergeSettings(app, [unit]);
    return Object.entries(env).flatMap(([name, value]) => {
      if (typeof value !== "object" || !("env" in value)) return [];
      const mayBeCredential = withheld?.includes(value.env) ?? value.env === name;
      const setters = handlers
        .filter((handler) => name in handler.env)
        .flatMap((handler) => [handlerId(handler), `unit ${unit.id} ${handler.source.file} ${handler.source.exports}`]);
      const places = (setters.length > 0 ? setters : ["app"]).map((place) => `${place} ${name}`);
      const origins = [
        ...(mayBeCredential || value.env === name ? places : []),
        ...(mayBeCredential ? [] : [value.env]),
      ];
      return { unit, name, reads: value.env, origins };
    });
  });
}

/** Reads the variables' deployed values, and groups them by origin. */
async function readDeployedValues(support: ReleaseSupport, variables: Variable[]): Promise<Map<string, Variable[]>> {
  const read = memoize(support.variables, ({ id }) => id);
  const all = await Promise.all(
    variables.map(async (each) => ({ ...each, value: (await read(each.unit))[each.name] })),
  );
  const found = all.flatMap((each) =>
    each.value === undefined ? [] : each.origins.map((origin) => ({ ...each, origin })),
  );
  return groupBy(found, ({ origin }) => origin);
}

/** The function's own value. Without one, that of the other functions with the same origin, if they agree. */
function chooseValue({ unit, name, origins }: Variable, deployed: Map<string, Variable[]>): string | undefined {
  const related = origins.flatMap((origin) => deployed.get(origin) ?? []);
  const own = related.find((each) => each.unit.id === unit.id && each.name === name);
  const values = new Set((own ? [own] : related).map(({ value }) => value));
  return values.size === 1 ? [...values][0] : undefined;
}
