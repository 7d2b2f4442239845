// One launch: its loops, its work, its buffers, and its kernel at each stage.

const grammarOfStage = {formula: "formula", tiles: "ir", kernels: "ir", llvm: "ir", asm: "machine", ptx: "machine"};
// Colouring more lines than this takes longer than it is worth.
const mostColoured = 3000;

class DetailPane {
  constructor(section) {
    this.section = section;
  }

  show() {
    const {launch, choice} = view;
    if (!launch) {
      const reason = choice.op ? "This op has no code of its own: it only changes where elements are read, or it was " +
                                 "merged with another." : "No launch belongs to this choice.";
      setChildren(this.section, h("div.bar", {}, h("h2", {}, "Kernel")), h("p.quiet", {}, reason));
      return;
    }
    const texts = {formula: brief(launch.formula), ...launch.kernel.code};
    const stages = Object.keys(grammarOfStage).filter(stage => texts[stage]);
    const stage = stages.includes(view.tab) ? view.tab : "formula";
    const sharers = view.program.launches.filter(other => other.kernel === launch.kernel).length;
    const bar = h("div.bar", {},
      h("h2", {}, "Kernel"), h("code", {}, launch.kernel.name),
      launch.line && button("link", nameOfLine(launch.line), () => choose({line: launch.line})),
      sharers > 1 && h("span.quiet", {}, `shared by ${sharers} launches`),
      h("nav.tabs.end", {"aria-label": "Stages"}, tabs(stages, stages.indexOf(stage), i => {
        view.tab = stages[i];
        this.show();
        saveAddress();
      })));
    setChildren(this.section, bar, h("div.list", {}, this.facts(launch), this.code(launch, stage, texts[stage])));
  }

  reveal() {}

  bufferLink(buffer, launch) {
    const size = buffer.role === "temporary" ? `, ${amount(sizeOf(buffer, launch), "B")}` : "";
    return button(`link.${buffer.role}`, buffer.name, () => choose({buffer}),
                  {title: `${buffer.role} ${briefType(buffer.type)}${size}`});
  }

  facts(launch) {
    const value = formula => evaluate(formula, launch.extents);
    const loops = launch.loops.map(({name, extent, role}) =>
      h(`span.pill.${role}`, {title: `${role}, ${brief(extent)}`}, `${name} ${value(extent)}`,
        role !== "parallel" && ` ${role}`));
    const [bytes, operations, {threads}] = [value(launch.bytes), value(launch.operations), launch.kernel];
    const work = [
      amount(bytes, "B"), amount(operations, "op"),
      bytes > 0 && `${Number((operations / bytes).toPrecision(2))} op/B`,
      counted(value(launch.tasks), "task") + (threads > 1 ? ` of ${threads} threads` : ""),
      launch.runs !== 1 && (launch.runs ? `in each of ${launch.runs} rounds` : "not run at these extents"),
    ];
    const buffers = list => list.map(buffer =>
      h("span", {}, this.bufferLink(buffer, launch), " ", h("span.quiet", {}, briefType(buffer.type))));
    const facts = {loops, work: [work.filter(Boolean).join(" · ")], reads: buffers(launch.reads),
                   writes: buffers(launch.writes)};
    return h("dl", {}, Object.entries(facts).map(([label, parts]) =>
      parts.length > 0 && [h("dt", {}, label), h("dd", {}, parts)]));
  }

  code(launch, stage, text) {
    const token = (kind, word) => kind === "buffer" ? this.bufferLink(launch.buffers[word.slice(1)], launch) : null;
    const lines = text.split("\n");
    return h(`pre.${stage}`, {},
             lines.slice(0, mostColoured).map(line => [coloured(line, grammarOfStage[stage], token), "\n"]),
             lines.slice(mostColoured).join("\n"));
  }
}
