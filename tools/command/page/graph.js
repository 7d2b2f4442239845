// The ops from top to bottom. A result runs down a track of its own to the ops that use it.

const trackWidth = 11;
// A result whose next use is more rows away gives up its track. That use then has a stub, and names its operand.
// The outer tracks stay free for short edges.
const reachOf = track => track < 7 ? 48 : track < 12 ? 10 : 0;

const lookOf = op => op.has_body ? "body" :
  {input: "argument", output: "argument", param: "weight", state: "weight", update: "weight"}[op.name] ?? "plain";

class GraphPane {
  constructor(section) {
    this.tabs = section.querySelector(".tabs");
    this.list = new List(section, "op", (op, row) => this.cells(op, this.layout[row]));
  }

  // The op itself, or the closed body that hides it.
  shown(op) {
    return lineage(op.parent).findLast(outer => !outer.isOpen) ?? op;
  }

  lay() {
    const {ops} = view.program;
    this.program = view.program;
    this.ops = ops.filter(op => this.shown(op) === op);
    const rows = new Map(this.ops.map((op, row) => [op, {row, operands: new Set(), uses: []}]));
    for (const op of ops) {
      const user = this.shown(op);
      for (const operand of op.operands.map(other => this.shown(other))) {
        if (operand === user || rows.get(user).operands.has(operand)) continue;
        rows.get(user).operands.add(operand);
        rows.get(operand).uses.push(rows.get(user).row);
      }
    }
    const tracks = [];
    this.layout = this.ops.map((op, row) => {
      const {operands} = rows.get(op);
      const goesOn = (other, track) => rows.get(other).uses.some(use => use > row && use <= row + reachOf(track));
      const joins = [...operands].map(operand => ({op: operand, track: tracks.indexOf(operand)}));
      for (const {op: operand, track} of joins) if (track >= 0 && !goesOn(operand, track)) tracks[track] = null;
      const passing = [...tracks];
      let own = 0;
      while (tracks[own]) ++own;
      const leaves = goesOn(op, own);
      if (leaves) tracks[own] = op;
      return {joins, passing, own, leaves};
    });
    this.width = (greatest(this.layout, ({own}) => own) + 1) * trackWidth + 12;
  }

  show() {
    if (this.program !== view.program) this.lay();
    const bodies = view.program.ops.filter(op => op.has_body && !op.is_loop);
    const isOpen = bodies.some(op => op.isOpen);
    setChildren(this.tabs, bodies.length > 0 &&
                button("tab", isOpen ? "close layers" : "open layers", () => this.open(bodies, !isOpen)));
    this.list.show(this.ops, view.related.ops);
  }

  open(bodies, isOpen) {
    for (const op of bodies) op.isOpen = isOpen;
    this.lay();
    this.show();
  }

  reveal() {
    const {op} = view.choice;
    if (op && this.shown(op) !== op) this.open(lineage(op.parent), true);
    this.list.reveal(op ?? [...view.related.ops].find(other => !other.parent && other.line === view.launch?.line));
  }

  drawTracks(op, {joins, passing, own, leaves}) {
    const x = track => 12 + track * trackWidth;
    const middle = rowHeight / 2;
    const path = (from, d) => svg("path", {d, class: from === view.choice.op ? "lit" : lookOf(from)});
    return svg("svg", {width: this.width, height: rowHeight},
      passing.map((other, track) => other && path(other, `M${x(track)} 0V${rowHeight}`)),
      joins.map(({op: operand, track}) => path(operand, track < 0 ? `M${x(own) - 9} 3L${x(own)} ${middle}`
        : `M${x(track)} 0Q${x(track)} ${middle} ${x(own)} ${middle}`)),
      leaves && path(op, `M${x(own)} ${middle}V${rowHeight}`),
      !op.isOpen && svg("circle", {cx: x(own), cy: middle, r: 3.5, class: lookOf(op)}));
  }

  cells(op, layout) {
    const reference = ({op: other}) => button("link", `%${other.number}`, () => choose({op: other}),
                                              {title: `${other.name} ${other.detail}`});
    const name = op.has_body
      ? button("pill.body", `${op.isOpen ? "▾" : "▸"} ${op.name}`, () => this.open([op], !op.isOpen))
      : h(`span.pill.${lookOf(op)}`, {}, op.name);
    return [
      this.drawTracks(op, layout),
      h("span.gutter", {style: `margin-right: ${op.depth * 14}px`}, `%${op.number}`),
      name,
      layout.joins.slice(0, 6).map(reference),
      layout.joins.length > 6 && h("span.quiet", {}, `and ${layout.joins.length - 6} more`),
      op.detail && h("span", {}, brief(op.detail)),
      h("span.quiet", {title: op.type}, briefType(op.type).slice(0, 200)),
    ];
  }
}
