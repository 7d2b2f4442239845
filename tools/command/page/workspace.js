// Each temporary as a box: across, the launches from its first use to its last; upward, its bytes in the workspace.

class WorkspacePane {
  constructor(section) {
    this.caption = section.querySelector(".quiet");
    this.chart = section.querySelector(".chart");
    this.chart.onclick = event => {
      const {left, width} = this.chart.getBoundingClientRect();
      const step = this.times[Math.floor((event.clientX - left) / width * this.times.length)];
      if (step) choose({step});
    };
  }

  // A temporary that is used both inside a loop and outside lives through all of that loop.
  lives() {
    const spans = new Map();
    this.times.forEach((launch, time) => {
      for (const step of lineage(launch)) spans.set(step, [spans.get(step)?.[0] ?? time, time + 1]);
    });
    return view.program.buffers.flatMap(buffer => {
      const users = buffer.launches.filter(launch => launch.runs > 0);
      if (buffer.role !== "temporary" || users.length === 0) return [];
      const isLeft = step => step.kind === "loop" && users.some(user => !lineage(user).includes(step));
      const [first, last] = [users[0], users.at(-1)].map(user => spans.get(lineage(user).findLast(isLeft) ?? user));
      return {buffer, start: first[0], end: last[1], bytes: sizeOf(buffer, users[0]),
              offset: evaluate(buffer.offset, view.program.extents)};
    });
  }

  show() {
    const {program, related, choice} = view;
    this.times = program.launches.filter(launch => launch.runs > 0);
    const lives = this.lives();
    const inUse = this.times.map(() => 0);
    for (const {start, end, bytes} of lives) for (let time = start; time < end; ++time) inUse[time] += bytes;
    const size = program.total.workspace;
    this.caption.textContent = size === 0 ? "none: nothing is stored between launches" :
      `${amount(size, "B")} for ${counted(lives.length, "temporary", "temporaries")}, with at most ` +
      `${amount(greatest(inUse, bytes => bytes), "B")} in use at once. Time runs to the right, addresses upward.`;
    const across = (start, end) =>
      `left: ${percent(start / this.times.length)}; width: ${percent((end - start) / this.times.length)};`;
    const now = this.times.indexOf(view.launch);
    setChildren(this.chart, now >= 0 && h("div.now", {style: across(now, now + 1)}), lives.map(life => {
      const {buffer, start, end, bytes, offset} = life;
      const state = choice.buffer === buffer ? "chosen" : related.buffers.has(buffer) ? "marked" : "";
      const style = `${across(start, end)} bottom: ${percent(offset / size)}; height: ${percent(bytes / size)}`;
      const title = `${buffer.name} ${buffer.type}, ${amount(bytes, "B")}`;
      const fits = bytes / size > 0.1 && (end - start) / this.times.length > 0.015;
      return button(`temporary.${state}`, fits && title, () => choose({buffer}), {style, title, tabindex: -1});
    }));
  }

  reveal() {}
}
