// A model with an updated param and a cache that grows.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"key"> key;

AXLE_MODEL(counter, b) {
  auto count = b.param<i32>("count");
  auto seen = b.state<i32>("seen", key = up_to(5));
  auto longer = concat(key, seen, broadcast(count, key = 1));
  b.update(count, count + 1);
  b.update(seen, longer);
  b.output("seen", longer);
}
