// No default argument can follow a pack, so a function that takes any number of axes, and its caller's line, has a slot
// for each one that a tensor can have. A second overload takes them in braces or in a container.
#pragma once

#include <axle/detail/arguments.h>

// clang-format off
#define AXLE_SLOTS(F, Item) \
  F(Item, 0), F(Item, 1), F(Item, 2),  F(Item, 3),  F(Item, 4),  F(Item, 5),  F(Item, 6),  F(Item, 7), \
  F(Item, 8), F(Item, 9), F(Item, 10), F(Item, 11), F(Item, 12), F(Item, 13), F(Item, 14), F(Item, 15)
// clang-format on
#define AXLE_SLOT_TYPE(Item, i) detail::ItemOrAbsent<Item> Slot##i = detail::Absent
#define AXLE_SLOT_PARAMETER(Item, i) const Slot##i& slot##i = {}
#define AXLE_SLOT(Item, i) slot##i
