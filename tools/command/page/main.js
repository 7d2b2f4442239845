// The header, and the reader's choice, which all panes follow and the address keeps.

const byId = id => document.getElementById(id);
const panes = [new SourcePane(byId("source")), new GraphPane(byId("graph")), new LaunchPane(byId("launches")),
               new DetailPane(byId("detail")), new WorkspacePane(byId("workspace"))];

function showAll() {
  const {runs, bytes, operations} = view.program.total;
  byId("totals").textContent =
    [counted(runs, "launch", "launches"), amount(bytes, "B"), amount(operations, "op")].join(" · ");
  for (const pane of panes) pane.show();
}

// The list that was clicked, if any, stays where it is.
function choose(choice, clicked) {
  view.choice = choice;
  view.related = view.program.related(choice);
  const isOpen = Object.values(choice).every(item => !item);
  const candidates = isOpen ? view.program.launches : view.related.launches;
  const work = launch => launch.total.bytes + launch.total.operations;
  const most = greatest(candidates, work);
  view.launch = candidates.find(launch => work(launch) === most);
  byId("find").value = choice.find ?? "";
  showAll();
  for (const pane of panes) if (!clicked || pane.list !== clicked) pane.reveal();
  saveAddress();
}

function extentControl([name, bound]) {
  const {program} = view;
  const oninput = event => {
    if (!event.target.validity.valid) return;
    for (const input of inputs) input.value = event.target.value;
    program.extents.set(name, event.target.valueAsNumber);
    program.measure();
    showAll();
  };
  const inputs = ["range", "number"].map(type => h("input", {
    type, min: 0, max: bound, value: program.extents.get(name), required: "", "aria-label": name, oninput,
    onchange: saveAddress,
  }));
  return h("span", {title: `up to ${bound}`}, h("code.extent", {}, `|${name}|`), inputs);
}

function openProgram(program, choice = {}) {
  view.program = program;
  setChildren(byId("functions"), tabs(programs.map(({name}) => name), programs.indexOf(program),
                                      i => openProgram(programs[i])));
  setChildren(byId("extents"), [...program.bounds].map(extentControl));
  choose(choice);
}

function saveAddress() {
  const {program, choice: {line, op, step, buffer, find}} = view;
  const extents = [...program.extents].filter(([name, value]) => value !== program.bounds.get(name));
  const fields = {function: program.name, line: line && `${line.file}.${line.line}`, op: op?.number,
                  step: step?.number, buffer: buffer?.number, find, tab: view.tab};
  const entries = [...Object.entries(fields), ...extents.map(([name, value]) => [`extent.${name}`, value])];
  history.replaceState(null, "", `#${new URLSearchParams(entries.filter(([, value]) => value !== undefined))}`);
}

function loadAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const program = programs.find(({name}) => name === fields.get("function")) ?? programs[0];
  const integer = key => parseInt(fields.get(key));
  for (const [name, bound] of program.bounds) {
    const value = integer(`extent.${name}`);
    program.extents.set(name, value >= 0 && value <= bound ? value : bound);
  }
  program.measure();
  view.tab = fields.get("tab") ?? outline.tab;
  const [file, line] = (fields.get("line") ?? "").split(".").map(Number);
  openProgram(program, {
    line: files[file]?.lines[line - 1], op: program.ops[integer("op")], step: program.steps[integer("step")],
    buffer: program.buffers[integer("buffer")], find: fields.get("find") ?? undefined,
  });
}

document.title = `${outline.model} · Axle`;
byId("model").textContent = outline.model;
byId("target").textContent = [...new Set([outline.target, outline.variant, outline.precision])].join(" · ");
byId("find").oninput = event => choose({find: event.target.value});
onkeydown = event => {
  if (event.key === "Escape") choose({});
};
onhashchange = loadAddress;
loadAddress();
