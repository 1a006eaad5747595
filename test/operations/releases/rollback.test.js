import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { describeOn } from "../../support/full.js";
import { eventually } from "../../support/project.js";
import {
  appOn,
  countWrites,
  elsewhere,
  handlerOf,
  idsOf,
  on,
  POLICY_TARGETS,
  produce,
  sharedRig,
  snapshotOf,
  storedFiles,
} from "./support.js";

const FAIL = 'appendFileSync(process.env.PROJECT + "/failed.jsonl", "1\\n"); throw new Error("wrong");';
const LITERAL = "postgres://shop:hunter2hunter2@db.example.com/shop";

for (const target of ["in-memory", "aws", "azure"]) {
  describeOn(target, `releases on ${target}`, function () {
    this.timeout(600_000);
    const rig = sharedRig(target);

    async function refuses(runner, command, pattern) {
      const before = countWrites(rig);
      const { status, stderr } = await runner.hedge(command);
      assert.match(stderr, pattern);
      assert.doesNotMatch(stderr, /\n\s+at /);
      assert.deepEqual({ status, writes: countWrites(rig) }, { status: 1, writes: before });
    }

    if (POLICY_TARGETS.includes(target)) {
      it("give their config to commands that are run without a hedge.edn [full]", async () => {
        const machine = elsewhere(rig, "remote");
        await refuses(machine, "status", /"remote" has no releases/);
        const app = appOn(rig, "remote", `:queue {${on("chores", ":run :worker")}}`, handlerOf("one"));
        await app.deploy();
        await app.send("chores", ["waiting"]);
        const { subscriptions } = await machine.json("status");
        assert.deepEqual(
          subscriptions.map(({ queue, ready }) => [queue, ready]),
          [["chores", 1]],
        );
        assert.deepEqual(await machine.json("dlq list"), []);
      });

      it("hold no secret, refuse a bad rollback with nothing changed, and go with the app [full]", async () => {
        const env = (more) => `:env {"DB" "${LITERAL}" ${more}}`;
        const app = appOn(rig, "strict", `; ${LITERAL}\n:queue {${on("jobs", env('"OLD" #env "OLD"'))}}`, {
          ...handlerOf("one"),
          ".env": "OLD=an-old-value",
        });
        const machine = elsewhere(rig, "strict");
        await refuses(machine, "rollback", /"strict" has no releases/);
        await app.deploy();
        await refuses(machine, "rollback", /no release came before release 1/);
        app.write(handlerOf("two"));
        await app.deploy(`:queue {${on("jobs", env(""))} ${on("extra", ":run :worker")}}`);
        await app.send("extra", ["waiting"]);

        const files = await storedFiles(rig, "strict");
        const contents = await Promise.all(files.map((file) => file.read()));
        for (const bytes of contents) assert.doesNotMatch(String(bytes), /hunter2|an-old-value/);

        await refuses(machine, "rollback 7", /there is no release "7"[\s\S]*2, 1/);
        await refuses(machine, "rollback", /release 1 needs a value that is not deployed: #env "OLD"/);
        const withValue = elsewhere(rig, "strict", { OLD: "an-old-value" });
        await refuses(withValue, "rollback --yes", /would strand them: 1 in extra/);

        const history = JSON.parse(contents[files.findIndex(({ name }) => name.endsWith("history.json"))]);
        const index = files.findIndex(({ name }) => name.endsWith(Object.values(history.releases[1].packages)[0]));
        await files[index].write(Buffer.from(contents[index]).fill(0, 100, 110));
        await refuses(withValue, "rollback --strand-messages", /the package \S+ of release 1 is damaged/);
        await files[index].write(contents[index]);

        const { kept } = await withValue.json("rollback --strand-messages");
        assert.ok(kept.some(({ name, reason }) => name === "extra" && /1 message/.test(reason)));
        assert.match(JSON.stringify(await snapshotOf(rig)), /hunter2/, "the credential did not stay deployed");
        // The message keeps the app's storage in place.
        await app.ok("destroy --yes");
        assert.deepEqual([await storedFiles(rig, "strict"), await machine.json("releases")], [[], []]);
      });

      it("give each function its own credentials back, and never another's [full]", async () => {
        const app = appOn(rig, "own", "", { ...handlerOf("one"), ".env": "READER=reader-key\nADMIN=admin-key" });
        // On Azure, an app's handlers share their variables.
        const variable = (name, handler) => (rig.azure ? `${name}_${handler}` : name);
        const api = (name, key) =>
          `"${name}" {:handler h/first :env {"${variable("DB", name)}" "postgres://u:${name}-password@db" "${variable("KEY", name)}" #env "${key}"}}`;
        await app.deploy(`:api {${api("open", "READER")} ${api("staff", "ADMIN")} ${api("other", "READER")}}`);
        const first = await snapshotOf(rig);
        const machine = elsewhere(rig, "own");

        app.write(handlerOf("broken", { top: "throw new Error();" }));
        assert.match((await app.hedge("deploy")).stderr, /release 1 is running again/);
        assert.deepEqual(await snapshotOf(rig), first);

        app.write(handlerOf("two"));
        await app.deploy(`:api {${api("open", "ADMIN")} ${api("staff", "ADMIN")} ${api("other", "READER")}}`);
        await machine.ok("rollback");
        assert.deepEqual(await snapshotOf(rig), first);

        await app.deploy(`:api {${api("staff", "ADMIN")} ${api("other", "READER")}}`);
        const name = rig.azure ? "DB_open" : "API_OPEN_ENV_DB";
        await refuses(machine, "rollback 1", new RegExp(`not deployed: #env "${name}" is not set\n`));
        await elsewhere(rig, "own", { DB: "wrong", [name]: "postgres://u:open-password@db" }).ok("rollback 1");
        assert.deepEqual(await snapshotOf(rig), first);
      });

      it("pass a credential on from a renamed handler, and not from another that took its queue [full]", async () => {
        const app = appOn(rig, "heirs", "", { "src/h.js": "export const first = () => {}, second = () => {};" });
        const deploy = (name, code) =>
          app.deploy(
            `:queue {"${name}" {:handler h/${code} :queue "jobs" :env {"DB" "postgres://u:${code}-password@db"}}}`,
          );
        await deploy("old", "first");
        const first = await snapshotOf(rig);
        const machine = elsewhere(rig, "heirs");

        await deploy("renamed", "first");
        await machine.ok("rollback 1");
        assert.deepEqual(await snapshotOf(rig), first);

        await deploy("other", "second");
        await refuses(machine, "rollback 1", /not deployed: #env "DB" is not set/);
      });
    }
    if (target === "in-memory") {
      it("finish a rollback that was cut off after the function with the credential had gone", async () => {
        const keys = (queue) => `:queue {"a" {:handler h/first :queue "${queue}" :env {"DB" "${LITERAL}"}}}`;
        const app = appOn(rig, "halfway", "", handlerOf("one"));
        await app.deploy(keys("before"));
        await app.deploy(keys("after"));
        const machine = elsewhere(rig, "halfway");
        // Each try gets three writes further.
        for (
          let tries = 0;
          (await rig.memory.cutAfter(3, () => machine.hedge("rollback 1 --yes"))).status !== 0;
          tries++
        )
          assert.ok(tries < 40, "it never finishes");
        assert.match(JSON.stringify(await snapshotOf(rig)), /hunter2/);
      });
      return;
    }

    it("lose no message to one that does not load, or to one that is rolled back", async () => {
      const config = (keys = "") => `:queue {${on("orders", `:env {"TOKEN" #env "TOKEN"} ${keys}`)}}`;
      const app = appOn(rig, "shop", config(), { ...handlerOf("good"), ".env": "TOKEN=first-token" });
      const git = (...args) =>
        execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.com", ...args], { cwd: app.dir });
      git("init", "-q");
      git("commit", "-q", "--allow-empty", "-m", "First");
      assert.doesNotMatch((await app.deploy()).stderr, /warning/);
      assert.deepEqual(app.handled(), [], "the check called a handler");
      const first = await snapshotOf(rig);

      const sent = [];
      let isSending = true;
      const traffic = (async () => {
        for (; isSending; await sleep(1500)) {
          sent.push(`m${sent.length}`);
          await produce(rig, "shop", "orders", sent.at(-1));
        }
      })();
      const machine = elsewhere(rig, "shop", { TOKEN: "not-the-deployed-one" });
      try {
        const top = 'throw new Error("no database at " + process.env.TOKEN);';
        app.write({ ...handlerOf("broken", { top }), ".env": "TOKEN=second-token" });
        app.edit(config(':timeout "40s"'));
        const { status, stderr } = await app.hedge("deploy");
        assert.match(
          stderr,
          /did not load: no database at \*\*\*\s+at .*src\/h\.js:2[\s\S]*release 1 is running again/,
        );
        assert.equal(status, 1);
        assert.deepEqual(await snapshotOf(rig), first);
        assert.deepEqual(idsOf(await machine.json("releases")), ["1*"]);

        app.write({ ...handlerOf("failing", { first: FAIL }), ".env": "TOKEN=first-token" });
        app.edit(`${config(':timeout "50s" :memory 4096')} :timer {"new" {:handler h/first :cron "0 3 * * *"}}`);
        assert.equal((await app.json("deploy")).release, "2");
        await eventually(() => app.lines("failed.jsonl").length > 0);
        await machine.ok("rollback");
      } finally {
        isSending = false;
        await traffic;
      }

      const releases = await machine.json("releases");
      assert.deepEqual(idsOf(releases), ["2", "1*"]);
      assert.equal(releases[1].commit, String(git("rev-parse", "HEAD")).trim());
      assert.ok(releases[1].deployer && Date.parse(releases[1].time) < Date.parse(releases[0].time));
      assert.deepEqual(await snapshotOf(rig), first);

      app.write(handlerOf("good"));
      app.edit(config());
      // A message that an instance held when it was replaced comes back after its visibility timeout.
      const isHandled = async () => new Set(app.handled("good")).size === sent.length || !(await app.ok("dlq redrive"));
      await eventually(isHandled, { everyMs: 1500, timeoutMs: 300_000, explain: () => `${sent} in ${app.handled()}` });
      assert.equal((await app.json("status")).release, "1");

      const writes = countWrites(rig);
      assert.deepEqual((await app.json("deploy")).changes, []);
      assert.equal(countWrites(rig), writes, "an unchanged deploy wrote");
    });

    it("refresh warm functions after a secret is rotated, and store an unchanged package once", async () => {
      const rotate = await secretOn(rig);
      await rotate("first-secret");
      const app = appOn(rig, "vault", "", handlerOf("one"));
      const body = `:queue {${on("keys", ':env {"TOKEN" #secret "token"}')}}`;
      app.write({
        "hedge.edn": `{:app "vault" :azure {:location "northeurope" :key-vault "secrets"} :env {"PROJECT" #env "PROJECT"} ${body}}`,
      });
      const tokenSeen = async (text) => {
        await produce(rig, "vault", "keys", text);
        return (await eventually(() => app.lines("handled.jsonl").find((call) => call.text === text))).token;
      };
      await app.deploy();
      assert.equal(await tokenSeen("before"), "first-secret");
      const stored = (await storedFiles(rig, "vault")).length;

      await rotate("second-secret");
      assert.equal(await tokenSeen("warm"), "first-secret");
      const [planned, deployed] = [await app.ok("plan"), await app.deploy()];
      assert.match(planned.stdout, /HEDGE_SECRET_VERSIONS/);
      assert.doesNotMatch(planned.stdout + deployed.stdout + deployed.stderr, /-secret/);
      assert.equal(await tokenSeen("after"), "second-secret");
      assert.deepEqual([(await storedFiles(rig, "vault")).length, (await app.json("plan")).changes], [stored, []]);
    });
  });
}

/** Gives a function that sets the secret "token". */
async function secretOn({ aws, azure }) {
  if (aws) {
    const ssm = new (await import("@aws-sdk/client-ssm")).SSM(aws.adminConfig);
    return (Value) => ssm.putParameter({ Name: "token", Value, Type: "SecureString", Overwrite: true });
  }
  return (token) => azure.seed.keyVault("secrets", { secrets: { token } });
}
