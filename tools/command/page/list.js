// A scrolling list of which only the rows in sight exist, so that a model's size does not matter.

const rowHeight = 22;

class List {
  // `kind` is the key of its items in a choice, and `cells` makes the content of one's row.
  constructor(section, kind, cells) {
    Object.assign(this, {kind, cells, items: [], marked: new Set()});
    this.rows = h("div.rows");
    this.scroller = h("div.list", {tabindex: 0, onscroll: () => this.draw(), onkeydown: event => this.press(event)},
                      this.rows);
    this.stepper = h("span.stepper");
    section.querySelector(".bar").append(this.stepper);
    section.append(this.scroller);
    new ResizeObserver(() => this.draw()).observe(this.scroller);
  }

  show(items, marked) {
    Object.assign(this, {items, marked, cursor: -1});
    this.hits = items.flatMap((item, row) => marked.has(item) ? [row] : []);
    this.rows.style.height = `${items.length * rowHeight}px`;
    const step = by => {
      this.cursor = (Math.max(this.cursor, by < 0 ? 0 : -1) + by + this.hits.length) % this.hits.length;
      this.reveal(items[this.hits[this.cursor]]);
    };
    setChildren(this.stepper, this.hits.length > 1 && [
      `${this.hits.length} marked`,
      button("tab", "↑", () => step(-1), {title: "The previous"}),
      button("tab", "↓", () => step(1), {title: "The next"}),
    ]);
    this.draw();
  }

  draw() {
    const first = Math.max(Math.floor(this.scroller.scrollTop / rowHeight) - 8, 0);
    const count = Math.ceil(this.scroller.clientHeight / rowHeight) + 16;
    this.rows.style.paddingTop = `${first * rowHeight}px`;
    setChildren(this.rows, this.items.slice(first, first + count).map((item, i) => {
      const state = view.choice[this.kind] === item ? "chosen" : this.marked.has(item) ? "marked" : "";
      const onclick = () => getSelection().isCollapsed && choose({[this.kind]: item}, this);
      return h(`div.row.${state}`, {onclick}, this.cells(item, first + i));
    }));
  }

  // Scrolls to the item, or without one to the first that is marked, unless it is in sight.
  reveal(item) {
    const {scrollTop, clientHeight} = this.scroller;
    const isInSight = row => row * rowHeight >= scrollTop && (row + 1) * rowHeight <= scrollTop + clientHeight;
    const rows = this.items.includes(item) ? [this.items.indexOf(item)] : this.hits;
    if (rows.length === 0 || rows.some(isInSight)) return;
    this.cursor = this.hits.indexOf(rows[0]);
    this.scroller.scrollTop = rows[0] * rowHeight - clientHeight / 3;
    this.draw();
  }

  press(event) {
    const by = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (!by) return;
    event.preventDefault();
    const item = this.items[this.items.indexOf(view.choice[this.kind]) + by];
    if (item) choose({[this.kind]: item});
  }
}
