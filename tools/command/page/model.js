// One function of the outline (lower/outline/outline.h), with objects in place of positions, linked both ways.

const outline = JSON.parse(document.getElementById("data").textContent);

const files = outline.files.map((file, number) => {
  const lines = file.text?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  return {...file, number, lines: lines.map((text, i) => ({file: number, line: i + 1, text}))};
});

// One object for each line, also of a file whose text is missing.
function lineAt({file, line}) {
  if (file < 0 || line < 1) return null;
  return files[file].lines[line - 1] ??= {file, line, text: ""};
}

const nameOfLine = line => line ? `${files[line.file].name}:${line.line}` : "";

// The item, then what it is inside of.
function lineage(item) {
  return item ? [item, ...lineage(item.parent)] : [];
}

class Program {
  constructor({name, ops, steps, buffers, extents, workspace}) {
    Object.assign(this, {name, ops, steps, buffers, workspace});
    this.bounds = new Map([...extents.join().matchAll(dynamicExtent)].map(([, name, bound]) => [name, Number(bound)]));
    this.extents = new Map(this.bounds);
    this.launches = steps.filter(step => step.kind === "launch");
    for (const items of [ops, steps]) {
      items.forEach((item, number) => {
        Object.assign(item, {number, line: lineAt(item.place), parent: items[item.parent]});
        item.depth = item.parent ? item.parent.depth + 1 : 0;
      });
    }
    for (const op of ops) {
      Object.assign(op, {operands: op.operands.map(i => ops[i]), launches: new Set(), isOpen: op.is_loop});
    }
    buffers.forEach((buffer, number) => Object.assign(buffer, {number, launches: []}));
    const named = new Map(buffers.map(buffer => [`${buffer.role} ${buffer.name}`, buffer]));
    for (const op of ops) op.buffer = named.get(`${op.name} ${op.detail}`);
    this.launches.forEach((launch, position) => {
      launch.position = position;
      launch.kernel = outline.kernels[launch.kernel];
      for (const key of ["buffers", "reads", "writes"]) launch[key] = launch[key].map(i => buffers[i]);
      for (const buffer of launch.buffers) buffer.launches.push(launch);
      launch.ops = launch.ops.map(i => ops[i]);
      for (const op of launch.ops.flatMap(lineage)) op.launches.add(launch);
    });
    for (const op of ops) for (const launch of op.buffer?.launches ?? []) op.launches.add(launch);
    this.measure();
  }

  // Gives each step its `runs` in one call at the current extents, and the work of all those.
  measure() {
    for (const step of this.steps) {
      const around = step.parent ?? {runs: 1, extents: this.extents};
      step.extents = around.extents;
      step.runs = around.runs * evaluate(step.rounds, step.extents);
      if (step.kind === "branch" && evaluate(step.formula, step.extents) === 0) step.runs = 0;
      if (step.variable) step.extents = new Map(step.extents).set(step.variable, evaluate(step.length, step.extents));
      step.total = {};
      for (const key of ["bytes", "operations"]) step.total[key] = step.runs * evaluate(step[key], step.extents);
    }
    this.total = {
      runs: sumOf(this.launches, launch => launch.runs),
      bytes: sumOf(this.launches, launch => launch.total.bytes),
      operations: sumOf(this.launches, launch => launch.total.operations),
      workspace: evaluate(this.workspace, this.extents),
    };
  }

  // What belongs to the reader's choice of a `line`, `op`, `step` or `buffer`, or of the words to `find`.
  related({line, op, step, buffer, find}) {
    const has = text => text.toLowerCase().includes(find.toLowerCase());
    let ops = [], steps = [];
    if (line) {
      ops = this.ops.filter(other => other.line === line);
      steps = this.launches.filter(launch => launch.line === line);
    } else if (op) {
      ops = [op];
    } else if (step) {
      steps = this.steps.filter(other => lineage(other).includes(step));
    } else if (buffer) {
      ops = this.ops.filter(other => other.buffer === buffer);
      steps = buffer.launches;
    } else if (find) {
      ops = this.ops.filter(other => has(`${other.name} ${other.detail}`));
      steps = this.launches.filter(launch => [launch.kernel, ...launch.buffers].some(({name}) => has(name)));
    }
    steps = [...steps, ...ops.flatMap(other => [...other.launches])].sort((a, b) => a.number - b.number);
    if (step) ops = steps.flatMap(other => other.kind === "launch" ? other.ops : []);
    const launches = [...new Set(steps)].filter(other => other.kind === "launch");
    const lines = line ? [line] : [...(op || find ? [] : steps), ...ops].map(item => item.line).filter(Boolean);
    const buffers = buffer ? [buffer] : launches.flatMap(launch => launch.buffers);
    return {launches, lines: new Set(lines), ops: new Set(ops.flatMap(lineage)), steps: new Set(steps),
            buffers: new Set(buffers)};
  }
}

const programs = outline.functions.map(description => new Program(description));

// What the reader has chosen. `launch` is the one whose kernel is shown.
const view = {program: programs[0], choice: {}, related: null, launch: null, tab: outline.tab};

const sizeOf = (buffer, launch) => evaluate(buffer.bytes, launch.extents);

// What a launch is for: the outermost ops in it, other than those that only give it operands.
function summary(launch) {
  const names = launch.ops.map(op => lineage(op).findLast(outer => !outer.is_loop)?.name ?? op.name);
  const telling = names.filter(name => !["input", "param", "state", "constant", "argument", "output"].includes(name));
  return [...new Set(telling.length ? telling : names)].join(", ");
}
