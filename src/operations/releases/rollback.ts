import { HedgeError } from "../../common/errors.ts";
import type { Blueprint } from "../../deploy/resource.ts";
import { getCloud } from "../../targets/index.ts";
import type { Project } from "../../targets/target.ts";
import { endpointKey, listDeadQueues, listSources } from "../../topology/queues.ts";
import { type AppReleases, noReleases } from "./app-releases.ts";
import type { Deployment } from "./deploy.ts";
import { lastDeployed, type Release, rollbackTarget } from "./history.ts";
import { loadRelease } from "./load-release.ts";

interface RollbackOptions {
  release?: string;
  strandMessages?: boolean;
}

/** Chooses the release and fetches it. It writes nothing. */
export async function prepareRollback(
  { here, deployer, history, lock }: AppReleases,
  options: RollbackOptions,
): Promise<Deployment & { release: Release }> {
  const last = lastDeployed(history);
  if (!last) throw noReleases(here, deployer);
  const release = rollbackTarget(history, lock, options.release);
  const isResumed = history.unfinished?.rollbackTo === release.id;
  const { replaced, ...loaded } = await loadRelease(here, deployer.releases, release, last, isResumed);
  // A rollback that has begun has to be able to finish.
  const mayStrand = options.strandMessages || isResumed;
  return {
    ...loaded,
    artifacts: Promise.resolve(loaded.artifacts),
    release,
    deployer: await getCloud(here.topology.target).deployer(loaded.project),
    review: mayStrand ? undefined : (blueprint) => refusingToStrand(blueprint, replaced, release),
  };
}

/** Messages that were stranded before are no reason to refuse, so only the replaced release's queues count. */
function refusingToStrand(blueprint: Blueprint, { topology }: Project, { id }: Release): Blueprint {
  const queues = topology.subscriptions.flatMap((each) => [...listSources(each), ...listDeadQueues(each)]);
  const inService = new Set(queues.map((queue) => endpointKey(queue).toLowerCase()));
  return {
    ...blueprint,
    async leftovers() {
      const leftovers = await blueprint.leftovers();
      const backlogs = leftovers.map(async ({ name, orphan }) => {
        const count = orphan && inService.has(endpointKey(orphan.queue).toLowerCase()) ? await orphan.count() : 0;
        return count > 0 ? `${count} in ${name}` : [];
      });
      const stranded = (await Promise.all(backlogs)).flat();
      if (stranded.length === 0) return leftovers;
      throw new HedgeError(
        `release ${id} has no subscription for these messages, so the rollback would strand them: ${stranded.join(", ")}`,
        "handle or purge them first, or add --strand-messages, which keeps them in their queues for a later release",
      );
    },
  };
}
