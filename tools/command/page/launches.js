// The launch program, in the order of a call or with the most work first.

const orders = [["in order", null], ["by bytes", "bytes"], ["by operations", "operations"]];

class LaunchPane {
  constructor(section) {
    this.tabs = section.querySelector(".tabs");
    this.order = 0;
    this.list = new List(section, "step", step => this.cells(step));
  }

  show() {
    const {steps, launches} = view.program;
    const key = orders[this.order][1];
    this.most = {};
    for (const key of ["bytes", "operations"]) this.most[key] = greatest(launches, launch => launch.total[key]) || 1;
    setChildren(this.tabs, tabs(orders.map(([label]) => label), this.order, order => {
      this.order = order;
      this.show();
      this.list.scroller.scrollTop = 0;
    }));
    this.list.show(key ? launches.toSorted((a, b) => b.total[key] - a.total[key]) : steps, view.related.steps);
  }

  reveal() {
    this.list.reveal(view.choice.step ?? view.launch);
  }

  cells(step) {
    const skipped = step.runs === 0 ? "skipped" : "";
    const title = skipped ? "Not run at these extents" : "";
    const indent = {style: `padding-left: ${this.order ? 0 : step.depth * 14}px`, title};
    if (step.kind !== "launch") {
      const text = `${step.kind === "loop" ? "for" : "if"} ${brief(step.formula)}`;
      return [h("span.gutter"), h(`code.grow.${skipped}`, indent, coloured(text, "formula"))];
    }
    const meter = (key, unit) => h(`span.meter.${key}`, {style: `--share: ${percent(step.total[key] / this.most[key])}`},
                                   skipped ? "" : amount(step.total[key], unit));
    return [
      h(`span.gutter.${step === view.launch ? "traced" : ""}`, {}, step.position),
      h(`span.grow.${skipped}`, indent, h("code", {}, step.kernel.name), step.runs > 1 && ` ×${step.runs}`, "  ",
        h("span.quiet", {}, summary(step))),
      h(`span.${skipped}`, {}, nameOfLine(step.line)),
      meter("bytes", "B"),
      meter("operations", "op"),
    ];
  }
}
