// A job's curves and checkpoints, kept current from its socket.
import { read } from "../shared/api.js";
import { keepConnected } from "../shared/socket.js";
import { Curve } from "./curve.js";

const FINAL_STATES = ["succeeded", "failed", "killed"];
const TOKENS = /(^|\/)(total_|num_|n_|consumed_|trained_|num_input_)?tokens(_seen|_total|_trained|_consumed)?$/i;

// Each message is an event of its type. "names" says that `curves` has other members, "points" gives the
// name of one that has changed, and "redraw" means all of them.
export class Run extends EventTarget {
  curves = new Map();
  checkpoints = [];
  // The curve that counts the tokens trained on, if there is one.
  tokens = null;
  #listings = 0;

  constructor(id, label, startedAt) {
    super();
    Object.assign(this, { id, label, startedAt: Date.parse(startedAt) / 1000 });
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  // A client that falls behind is told to fetch again, so it never has a backlog to work through.
  connect(options = {}) {
    let cursor = "now";
    keepConnected(
      () => `/ws/jobs/${this.id}/?${new URLSearchParams({ cursor, skip: true, ...options })}`,
      (message) => {
        cursor = message.cursor ?? cursor;
        this.#take(message);
        this.#tell(message.type, message);
      },
    );
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #take({ type, what, metrics, job }) {
    if (type === "changed" && what.includes("curves")) this.#list();
    if (type === "changed" && what.includes("checkpoints")) this.#listCheckpoints();
    if (type === "series") this.#add(metrics);
    if (type === "state") {
      const wasLive = this.ended === false;
      this.ended = FINAL_STATES.includes(job.state);
      this.startedAt = Date.parse(job.started_at) / 1000;
      if (wasLive && this.ended) this.#list();
    }
  }

  #curve(name, last) {
    if (!this.curves.has(name)) this.curves.set(name, new Curve(this.id, name, last, () => this.#changed(name)));
    return this.curves.get(name);
  }

  #changed(name) {
    this.#tell("points", name);
  }

  #namesChanged() {
    this.tokens = [...this.curves.values()].find((curve) => TOKENS.test(curve.name)) ?? null;
    this.#tell("names");
  }

  #add(updates) {
    const known = this.curves.size;
    for (const update of updates) {
      this.#curve(update.name).add(update);
      this.updated?.add(update.name);
    }
    if (this.curves.size > known) this.#namesChanged();
    for (const { name } of updates) this.#changed(name);
  }

  async #list() {
    const turn = ++this.#listings;
    // For these, what the socket has said meanwhile may be newer than the answer.
    const updated = (this.updated = new Set());
    this.curves.forEach((curve) => curve.invalidate());
    const answer = await read(`jobs/${this.id}/metrics/`, { latest: true });
    if (!answer || turn !== this.#listings) return;
    const listed = new Set(answer.names);
    for (const name of this.curves.keys()) if (!listed.has(name) && !updated.has(name)) this.curves.delete(name);
    for (const last of answer.latest) if (!updated.has(last.name)) this.#curve(last.name).last = last;
    this.#namesChanged();
    this.#tell("redraw");
  }

  async #listCheckpoints() {
    this.checkpoints = (await read(`jobs/${this.id}/checkpoints/`))?.results ?? [];
    this.#tell("redraw");
  }
}
