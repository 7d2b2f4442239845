// The value of an extent or a condition, as the compiler spells it, for the dynamic extents that the reader sets.

const operators = [
  {"||": (a, b) => a || b, "&&": (a, b) => a && b},
  {"==": (a, b) => a === b, "!=": (a, b) => a !== b, "<": (a, b) => a < b, "<=": (a, b) => a <= b,
   ">": (a, b) => a > b, ">=": (a, b) => a >= b},
  {"+": (a, b) => a + b, "-": (a, b) => a - b},
  {"*": (a, b) => a * b, "/": (a, b) => Math.trunc(a / b), "%": (a, b) => a % b},
].map(level => new Map(Object.entries(level)));

const functions = new Map(Object.entries({
  min: Math.min, max: Math.max, minimum: Math.min, maximum: Math.max,
  ceil_div: (a, b) => Math.ceil(a / b),
  excess: (a, b) => Math.max(a - b, 0),
}));

// NaN if the formula depends on more than extents. One that `extents` lacks is at its bound.
function evaluate(formula, extents) {
  if (typeof formula === "number") return formula;
  const text = formula.replace(dynamicExtent, (_, name, bound) => Math.min(extents.get(name) ?? bound, bound));
  const tokens = text.match(/\w+|[<>=!]=|&&|\|\||\S/g).reverse();
  let isKnown = true;
  const list = () => {
    const values = [];
    do values.push(expression(0)); while (tokens.pop() === ",");
    return values;
  };
  const operand = () => {
    const token = tokens.pop();
    if (token === "(") return list()[0];
    if (token === "!") return Number(!operand());
    if (token === "-") return -operand();
    if (functions.has(token) && tokens.pop() === "(") return functions.get(token)(...list());
    isKnown &&= /^\d+$/.test(token);
    return Number(token);
  };
  const expression = level => {
    if (level === operators.length) return operand();
    let value = expression(level + 1);
    for (let apply; (apply = operators[level].get(tokens.at(-1)));) {
      tokens.pop();
      value = Number(apply(value, expression(level + 1)));
    }
    return value;
  };
  const value = expression(0);
  return isKnown ? value : NaN;
}
