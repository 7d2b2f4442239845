// The smallest useful program: a multiplication table, and the sum of each of its rows.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"row"> row;
constexpr Axis<"column"> column;

AXLE_MODEL(table, b) {
  auto rows = b.iota(row = 3) + 1;
  auto columns = b.iota(column = b.option<int>("width", 4)) + 1;
  auto products = dot(rows, columns);
  b.output("products", products);
  b.output("totals", sum(products, column));
}
