/**
 * Azure on loopback, for the real SDKs: Entra ID, Resource Manager, the data planes and a Functions host.
 *
 *   const azure = await startAzure({ roles: ["Owner"], faults: {} });
 *
 * `roles` are the deployer's, on the subscription (names in roles.js). As on Azure, "Owner" and "Contributor" reach
 * no message or blob by token, and "Contributor" cannot assign roles. `cloud` is a name in clouds.js, and decides
 * which audiences tokens must have. With a `clock` from support/clock.js, the services, the functions, this process
 * and those that get `env` all follow it. A jump ends every lease and lock, so make it while none is held.
 *
 * With HEDGE_FUNCTIONS_HOST set, Microsoft's host runs the functions: see host/outside-host.js.
 *
 * Connecting
 *   env                  for a child process; `authFileEnv` is the same, signing in by AZURE_AUTH_LOCATION (`authFile`)
 *   endpoint, subscriptionId, principalId, credential     for SDK clients in this process, which trusts the rig
 *   Credentials need `disableInstanceDiscovery: true`, and Key Vault `disableChallengeResourceVerification: true`.
 *   Every host is `127.0.0.1:port`, so take addresses from ARM's replies. The scm host is the "Repository" entry of
 *   a site's `hostNameSslStates`.
 *
 * What a user already has (each takes `group`, `location`, `tags`, and `foreign` for another subscription)
 *   seed.storageAccount(name, { queues, containers, tables })      { id, connectionString, endpoints }
 *   seed.namespace(name, { sku, entities: { "topics/t": {}, "topics/t/subscriptions/s": {} } })
 *                                                                  { id, connectionString, host, bus }
 *   seed.functionApp(name, { hosting: "flex" | "windows" | "dedicated" | "linux-consumption", settings, zip, identity })
 *                                                                  { id, url, storage, connectionString }
 *   seed.keyVault(name, { secrets }), seed.cosmosAccount(name)
 *   seed.resource(id, body)                                        any PUT; also makes drift
 *   seed.role(name, { scope, principalId })                        for the deployer, unless told
 *   await applyModule(folder, variables)                           what an exported module describes; gives its outputs
 *
 * Looking
 *   calls, dataCalls     { plane, method, path, query, isWrite, status, startedAt, endedAt }: `calls` to ARM and scm
 *                        hosts; `dataCalls` to storage, Cosmos DB and Key Vault, without the host's own polling
 *   appCalls             { path, startedAt, endedAt } for each request to a function app
 *   platformCalls        { plane, method } for the host's own calls to storage
 *   denied               { principalId, action, scope } for each refusal for want of a role
 *   escapes              the hosts past loopback that an SDK with `env` asked for, and was refused
 *   logs                 { time, app, function, invocationId, level, message } from hosts and functions
 *   resources(type)      ARM's resources of a type, such as "Microsoft.Web/sites"
 *   app(name?)           { url, settings, config, functions, folder, zip, hostKeys, restarts, crash() }; `restarts`
 *                        counts those that ended a running host without draining it
 *   connectionString(name?), bus(name?)     of a storage account; a namespace's Service Bus rig (a promise)
 *   await snapshot()     all state by resource id, comparable between rigs
 *   A name may be left out when there is only one such resource.
 *
 * Running
 *   await pause(), resume()     queue and Service Bus triggers; pausing waits for running invocations
 *   await fireTimers(name?, due?)   runs timer functions once, and gives { function, error } for each. With the time
 *                               at which it was `due`, the call is the late one that follows an overrun
 *   evaluateAlerts()            runs the alert rules, five minutes on by their own clock; gives the names of those that
 *                               fire, and adds { to, rule, state, text } to `emails` for each change
 *   verifyAddress(address)      enters the one-time code, without which an address gets no mail
 *   await stop()                after a session trigger, an SDK timer may keep this process alive for a minute
 *
 * Faults: `setFaults({ … })` replaces them all, and `setFaults()` clears them.
 *   latencyMs                   on each of `calls` and `dataCalls`; Service Bus has its own faults, on `bus()`
 *   failRate, seed, failures    a share of `calls` fail: 429, 500, 503, "drop-before" or "drop-after" their effect
 *   dropDataRate                a share of `dataCalls` lose their connection, before or after their effect
 *   pageSize                    of ARM's lists
 *   operationMs                 how long a long-running creation takes; it refuses writes meanwhile
 *   roleDelayMs                 until a new role assignment counts
 *   forbiddenPublishes          each Flex app's first n publishes fail with a storage 403
 *   storageRefusal              the text of that 403, if not a missing role's
 *   recycledDeployments         a deployment answers 404 once it has ended
 *   nodeVersions                those that Flex has in the region; ARM accepts others, and the host then fails
 *   deniesSharedKeys            a policy refuses accounts and namespaces whose keys are not turned off
 *   partialPublishes            Flex installs each package, and does not sync its triggers
 *   hidesVerification           the API version that shows whether an address is verified does not exist
 *   staleRequests               after a rolling update, the old instance answers this many more requests
 *   unregistered                providers, such as "Microsoft.Web", that have to be registered, in `operationMs`
 *   cutAfterWrites              after n more writes to any plane, every call but those for the lock gets a 400
 *   intercept(call)             may give { status, headers, body }, "drop-before" or "drop-after"; may be async
 */

import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { needs } from "../../support/needs.js";
import { evaluateAlerts } from "./arm/alerts.js";
import { ofType, same, serviceOf } from "./arm/ids.js";
import { arm } from "./arm/router.js";
import { NAMESPACE } from "./arm/service-bus.js";
import { certificate } from "./certificate.js";
import { AUDIENCES } from "./clouds.js";
import { connectionString, STORAGE_ACCOUNT, startStorage } from "./data/storage.js";
import { DEPLOYER, SUBSCRIPTION, TENANT } from "./derive.js";
import { credentialFor, entra } from "./entra.js";
import { observed, setFaults } from "./faults.js";
import { appView, fireTimers } from "./host/controls.js";
import { listen, replying } from "./http.js";
import { startDeadEndProxy } from "./proxy.js";
import { seeders } from "./seed.js";
import { snapshot } from "./snapshot.js";
import { applyModule } from "./terraform.js";

async function startRig(faults, cloud, clock) {
  const { key, cert, file } = await certificate();
  const rig = {
    tls: { key, cert },
    audiences: AUDIENCES[cloud],
    folder: realpathSync(mkdtempSync(join(tmpdir(), "azure-rig-"))),
    ...{ resources: new Map(), services: new Map(), operations: new Map(), effectiveAt: new Map(), apps: new Set() },
    ...{
      calls: [],
      dataCalls: [],
      appCalls: [],
      platformCalls: [],
      denied: [],
      escapes: [],
      logs: [],
      emails: [],
      verifiedAddresses: new Set(),
      grants: [],
      errors: [],
      cleanups: [],
    },
  };
  setFaults(rig, faults);
  rig.authority = `https://${await listen(rig, replying(entra(rig)))}`;
  rig.endpoint = `https://${await listen(rig, observed(rig, "arm", replying(arm(rig))))}`;
  rig.storage = await startStorage(rig);
  rig.loopbackEnv = { NODE_EXTRA_CA_CERTS: file, ...(await startDeadEndProxy(rig)), ...clock?.env };
  if (clock) rig.cleanups.push(clock.followHere());
  return rig;
}

function signIn(rig) {
  const authFile = join(rig.folder, "sdk-auth.json");
  const auth = {
    clientId: DEPLOYER.clientId,
    clientSecret: DEPLOYER.secret,
    subscriptionId: SUBSCRIPTION,
    tenantId: TENANT,
    activeDirectoryEndpointUrl: rig.authority,
    resourceManagerEndpointUrl: `${rig.endpoint}/`,
  };
  writeFileSync(authFile, JSON.stringify(auth, null, 2));
  const shared = {
    ...rig.loopbackEnv,
    HEDGE_AZURE_ENDPOINT: rig.endpoint,
    AZURE_AUTHORITY_HOST: rig.authority,
    HEDGE_AZURE_ROLE_WAIT: "0s",
    AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential",
  };
  const env = {
    ...shared,
    AZURE_SUBSCRIPTION_ID: SUBSCRIPTION,
    AZURE_TENANT_ID: TENANT,
    AZURE_CLIENT_ID: DEPLOYER.clientId,
    AZURE_CLIENT_SECRET: DEPLOYER.secret,
  };
  return { env, authFile, authFileEnv: { ...shared, AZURE_AUTH_LOCATION: authFile } };
}

function theOne(rig, type, name) {
  const found = ofType(rig, type).filter((resource) => !name || same(resource.name, name));
  if (found.length !== 1) throw new Error(`Expected one ${type} ${name ?? ""}, and found ${found.length}.`);
  return found[0];
}

async function stop(rig) {
  await Promise.all([...rig.apps].map((app) => app.close()));
  rig.stopped = true;
  await Promise.all(rig.cleanups.splice(0).map((cleanup) => cleanup()));
  rmSync(rig.folder, { recursive: true, force: true });
  if (rig.errors.length) throw rig.errors[0];
}

export async function startAzure({ roles = ["Owner"], faults, cloud = "AzureCloud", clock } = {}) {
  needs("emulator");
  const rig = await startRig(faults, cloud, clock);
  const seed = seeders(rig);
  for (const role of roles) seed.role(role);
  const { endpoint, calls, dataCalls, appCalls, platformCalls, denied, escapes, logs } = rig;
  return {
    ...signIn(rig),
    ...{ endpoint, calls, dataCalls, appCalls, platformCalls, denied, escapes, logs, seed },
    subscriptionId: SUBSCRIPTION,
    principalId: DEPLOYER.principalId,
    credential: credentialFor(DEPLOYER),
    resources: (type) => ofType(rig, type),
    app: (name) => appView(rig, theOne(rig, "Microsoft.Web/sites", name)),
    connectionString: (name) => connectionString(rig, theOne(rig, STORAGE_ACCOUNT, name).name),
    bus: async (name) => (await serviceOf(rig, theOne(rig, NAMESPACE, name).id)).bus,
    applyModule: (folder, variables) => applyModule(rig, folder, variables),
    snapshot: () => snapshot(rig),
    setFaults: (next) => setFaults(rig, next),
    emails: rig.emails,
    verifyAddress: (address) => void rig.verifiedAddresses.add(address),
    evaluateAlerts: () => evaluateAlerts(rig),
    fireTimers: (name, due) => fireTimers(rig, name, due),
    async pause() {
      rig.isPaused = true;
      await Promise.all(
        [...rig.apps].map((app) =>
          app.settled().then(() => Promise.all([app.host?.pause(), ...app.draining.values()])),
        ),
      );
    },
    resume() {
      rig.isPaused = false;
      for (const app of rig.apps) app.settled().then(() => rig.isPaused || app.host?.resume());
    },
    stop: () => stop(rig),
  };
}
