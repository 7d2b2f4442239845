// The model's source. Beside a line stands the number of launches that it leads to, on a bar for their share of work.

class SourcePane {
  constructor(section) {
    this.tabs = section.querySelector(".tabs");
    this.file = files[0];
    this.list = new List(section, "line", line => this.cells(line));
  }

  show() {
    const {program, related} = view;
    this.launches = Map.groupBy(program.launches.filter(launch => launch.runs > 0), launch => launch.line);
    this.traced = new Set(program.ops.map(op => op.line));
    const marked = new Set([...related.lines].map(line => files[line.file]));
    const labels = files.map(file => file.name + (marked.has(file) ? " •" : ""));
    setChildren(this.tabs, tabs(labels, this.file?.number, number => {
      this.file = files[number];
      this.show();
      this.list.reveal();
    }));
    this.list.show(this.file?.lines.filter(Boolean) ?? [], related.lines);
  }

  reveal() {
    const [line] = view.related.lines;
    const fallback = view.launch?.line;
    this.file = files[(line ?? fallback)?.file] ?? this.file;
    this.show();
    this.list.reveal(line ?? fallback);
  }

  cells(line) {
    const launches = this.launches.get(line) ?? [];
    const runs = sumOf(launches, launch => launch.runs);
    const total = key => sumOf(launches, launch => launch.total[key]);
    const share = greatest(["bytes", "operations"], key => total(key) / (view.program.total[key] || 1));
    const title = `${counted(runs, "launch", "launches")}, ${amount(total("bytes"), "B")}, ` +
                  amount(total("operations"), "op");
    return [
      h("span.meter.count", runs ? {style: `--share: ${percent(share)}`, title} : {}, runs ? `${runs}×` : ""),
      h(`span.gutter.${this.traced.has(line) ? "traced" : ""}`, {}, line.line),
      h("code", {}, this.file.text === null ? h("span.comment", {}, "(the file was not found)")
                                            : coloured(line.text, "source")),
    ];
  }
}
