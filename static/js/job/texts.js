// What the job generated, as a table by step.
import { read } from "../shared/api.js";
import { byId, element } from "../shared/elements.js";
import { whole } from "../shared/numbers.js";

const PAGE = 10;

export function showTexts(run) {
  let [pages, turns] = [1, 0];
  async function refresh() {
    const turn = ++turns;
    const texts = [];
    let cursor;
    do {
      const answer = await read(`jobs/${run.id}/texts/`, { limit: Math.min(1000, pages * PAGE - texts.length), cursor });
      if (!answer || turn !== turns) return;
      texts.push(...answer.results);
      cursor = answer.next && new URL(answer.next).searchParams.get("cursor");
    } while (cursor && texts.length < pages * PAGE);
    const rows = texts.map(({ step, name, text }) =>
      element("tr", {}, element("td", { className: "number" }, whole(step)), element("td", { className: "muted wrap" }, name), element("td", { className: "written" }, text)),
    );
    byId("texts").querySelector("tbody").replaceChildren(...rows);
    byId("texts").hidden = !rows.length;
    byId("more-texts").hidden = !cursor;
  }
  byId("more-texts").onclick = () => {
    pages *= 4;
    refresh();
  };
  run.on("changed", ({ what }) => what.includes("texts") && refresh());
}
